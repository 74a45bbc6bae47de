"""Graphs as adjacency matrices: entry (i, j) is the edge i → j, and its value the weight.

A sparse matrix's stored zeros are edges of weight 0; a dense matrix's zeros are no edges. Functions
run at once, take vertices by position, and give dask arrays by position.
"""

from .counting import degrees, neighbors, triangles
from .laplacians import laplacian
from .ranking import pagerank
from .reading import Graph, read_edges
from .traversal import bfs, components, shortest_paths

__all__ = [
    "Graph",
    "bfs",
    "components",
    "degrees",
    "laplacian",
    "neighbors",
    "pagerank",
    "read_edges",
    "shortest_paths",
    "triangles",
]
