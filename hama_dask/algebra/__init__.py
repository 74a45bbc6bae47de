"""Block algebra as explicit map/reduce task graphs, one file an operation."""
