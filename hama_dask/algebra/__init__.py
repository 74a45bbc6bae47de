"""Block algebra as explicit map/reduce task graphs, in a folder for each kind of operation."""
