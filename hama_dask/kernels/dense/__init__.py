"""Dense blocks: products, factorisations and distances."""
