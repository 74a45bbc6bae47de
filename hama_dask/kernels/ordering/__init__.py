"""Orders of elimination that keep a sparse factorisation's fill low, and their trees.

A graph is passed as ``starts`` (int64) and ``neighbours`` (uint32). It is symmetric, has no
duplicates, and a vertex may list itself. A vertex's weight is the unknowns that it stands for.
Vertices are stored unsigned, which spares Numba's test for negative indices.
"""
