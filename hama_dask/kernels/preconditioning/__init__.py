"""The loops of multigrid and of factorisations."""
