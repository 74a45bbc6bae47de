import numpy as np
import pytest
from scipy.sparse import csgraph

import hama_dask as hd


@pytest.mark.parametrize("none", [np.inf, -np.inf, np.nan])
def test_a_dense_graph_has_no_edge_where_scipy_has_none(rng, none):
    G = np.where(rng.random((12, 12)) < 0.1, rng.random((12, 12)), none)
    edges = csgraph.csgraph_from_dense(G)
    np.testing.assert_array_equal(hd.graph.components(G), csgraph.connected_components(edges)[1])
    np.testing.assert_array_equal(hd.graph.degrees(G), np.diff(edges.indptr))
    if np.isinf(none):
        np.testing.assert_allclose(
            hd.graph.shortest_paths(G, 0), csgraph.dijkstra(edges, indices=0)
        )
