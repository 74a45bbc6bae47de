"""Matrix products. ``product.py`` chooses among the dense, the sparse and the mixed one."""
