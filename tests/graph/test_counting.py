import dask
import numpy as np

import hama_dask as hd
from tests.support import random_sparse


def test_matches_dense_counts(anywhere, rng):
    A = random_sparse(rng, (90, 90), 0.08)
    edges = A.toarray() != 0
    A.data[::5] = 0  # These are still edges.
    both = ((edges | edges.T) & ~np.eye(90, dtype=bool)).astype(int)
    for graph in (
        hd.asmatrix(A, chunks=40),
        hd.asmatrix(A, (9, -1)).persist(),
        hd.asmatrix(A.T).T,
        hd.partition(A, parts=3),
        edges,
    ):
        assert hd.graph.triangles(graph) == np.trace(both @ both @ both) // 6
        for direction, seen in (("out", edges), ("in", edges.T)):
            np.testing.assert_array_equal(hd.graph.degrees(graph, direction), seen.sum(axis=1))
            found = hd.graph.neighbors(graph, 57, direction)
            np.testing.assert_array_equal(found, np.flatnonzero(seen[57]))


def test_triangles_with_hubs_and_beyond_the_budget():
    lazy = hd.gallery.rmat(13, edge_factor=24)
    both = ((A := lazy.compute()) + A.T).astype(bool).astype(int)
    both.setdiag(0)
    expected = ((both @ both) * both).sum() // 6
    assert hd.graph.triangles(A) == expected
    with dask.config.set({"hama.memory": "4MB"}):
        assert hd.graph.triangles(lazy) == expected


def test_counts_do_not_overflow():
    assert hd.graph.triangles(np.ones((300, 300), np.int8)) == 300 * 299 * 298 // 6
    assert hd.graph.degrees(np.ones((300, 300), np.int8)).compute().min() == 300


def test_no_edges():
    assert hd.graph.triangles(np.zeros((3, 3))) == hd.graph.triangles(np.zeros((0, 0))) == 0
    assert hd.graph.neighbors(np.zeros((3, 3)), 1).compute().size == 0
