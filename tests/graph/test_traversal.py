from contextlib import ExitStack
from functools import partial

import dask
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import csgraph

import hama_dask as hd
from hama_dask.bsp.csr_parts import lay_out_as_csr
from hama_dask.bsp.peer import Peer
from tests.solvers.problems import LAYOUTS, interrupt
from tests.support import random_sparse


def levels(A, source):
    ones = sp.csr_array((np.ones(A.nnz), A.indices, A.indptr), A.shape)
    return np.nan_to_num(csgraph.dijkstra(ones, indices=source), posinf=-1)


def _lazy_unless_zeros(A):
    """A sum would drop stored zeros."""
    return (
        hd.asmatrix(A, chunks=A.shape[0] // 4) + 0 * hd.asmatrix(A)
        if A.data.all()
        else hd.asmatrix(A)
    )


def _with_no_room_for_csr(settings, A):
    """The budget holds only a search's own vectors, so each superstep reads all the pieces."""
    settings.close()
    graph = hd.partition(A, **LAYOUTS[1])
    settings.enter_context(dask.config.set({"hama.memory": 45 * A.shape[0]}))
    return graph


@pytest.fixture(params=["csr", "rows", "2D", "transposed", "swept"])
def arrange(request):
    """Gives a matrix in one of the forms that a traversal meets, in several parts."""
    if request.param == "swept":
        request.addfinalizer((settings := ExitStack()).close)
        return partial(_with_no_room_for_csr, settings)
    if request.param == "transposed":
        return lambda A: hd.partition(A.T, **LAYOUTS[0]).T
    if request.param == "csr":
        return lambda A: hd.PartitionedMatrix(lay_out_as_csr(_lazy_unless_zeros(A).blocks, 3))
    return lambda A: hd.partition(A, **LAYOUTS[request.param != "rows"])


def test_matches_scipy(arrange, anywhere, rng):
    A = abs(random_sparse(rng, (300, 300), 0.007))
    A.data[::7] = 0  # These are still edges.
    source, graph = int(np.argmax(np.diff(A.indptr))), arrange(A)
    np.testing.assert_array_equal(hd.graph.bfs(graph, source), levels(A, source))
    distances = hd.graph.shortest_paths(graph, source)
    np.testing.assert_array_equal(distances, csgraph.dijkstra(A, indices=source))
    np.testing.assert_array_equal(hd.graph.components(graph), csgraph.connected_components(A)[1])


def test_a_search_in_one_task(anywhere, rng):
    A = random_sparse(rng, (3000, 3000), 0.001)
    for graph in (A, hd.asmatrix(A.T, chunks=700).T):
        source = hd.graph.degrees(graph).argmax()
        np.testing.assert_array_equal(hd.graph.bfs(graph, source), levels(A, int(source)))
    expected = csgraph.dijkstra(abs(A), indices=[int(source), 7])
    np.testing.assert_array_equal(hd.graph.shortest_paths(abs(graph), [int(source), 7]), expected)
    with pytest.raises(hd.InputError, match="negative cycle"):
        hd.graph.shortest_paths([[0, 1, 0], [0, 0, 1], [0, -2, 0]], 0)


def test_negative_weights_and_cycles(arrange, rng):
    A = abs(random_sparse(rng, (200, 200), 0.03)).tocoo()
    height = 5 * rng.random(200)
    A.data += height[A.row] - height[A.col]
    assert A.data.min() < 0
    expected = csgraph.bellman_ford(A, indices=0)
    np.testing.assert_allclose(hd.graph.shortest_paths(arrange(A.tocsr()), 0), expected)
    far = int(np.argmax(np.nan_to_num(expected, posinf=0)))
    for back, weight in ((0, -expected[far] - 1e-3), (far, -1e-3)):
        cyclic = A.tolil()
        cyclic[far, back] = weight
        with pytest.raises(hd.InputError, match="negative cycle"):
            hd.graph.shortest_paths(arrange(sp.csr_array(cyclic)), 0)


def test_idle_threads_take_none_of_the_budget_for_components():
    pairs = sp.kron(sp.eye_array(100_000), [[0, 1], [0, 0]], "csr")
    with dask.config.set({"num_workers": 64, "hama.memory": "50MB"}):
        np.testing.assert_array_equal(hd.graph.components(pairs), np.arange(200_000) // 2)


def test_a_negative_cycle_out_of_reach_does_no_harm():
    A = [[0, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, -1], [0, 0, -1, 0]]
    assert hd.graph.shortest_paths(A, 0).compute().tolist() == [0, 1, np.inf, np.inf]


def test_hubs_with_more_edges_than_one_batch_of_offers(rng):
    A = hd.gallery.rmat(12).compute()
    A = sp.csr_array((rng.random(A.nnz), A.indices, A.indptr), A.shape)
    hub = int(np.argmax(np.diff(A.indptr)))
    np.testing.assert_array_equal(hd.graph.bfs(hd.partition(A), hub), levels(A, hub))
    np.testing.assert_array_equal(hd.graph.shortest_paths(A, hub), csgraph.dijkstra(A, indices=hub))


def test_a_long_path_takes_few_supersteps(monkeypatch):
    steps = []
    monkeypatch.setattr(Peer, "step", lambda peer, *a, **state: steps.append(peer.comm.rank))
    path = sp.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(100_000, 100_000))
    for graph in (path, hd.partition(path, parts=4)):
        for search in (hd.graph.bfs, hd.graph.shortest_paths):
            steps.clear()
            np.testing.assert_array_equal(search(graph, 0), np.arange(100_000))
            assert steps.count(0) < 20


def test_a_path_that_keeps_crossing_between_parts(anywhere, rng):
    n, order = 240_000, rng.permutation(240_000)
    band = sp.diags_array([1.0] * 9, offsets=range(1, 10), shape=(n, n)).tocoo()
    A = sp.csr_array((band.data, (order[band.row], order[band.col])), (n, n))
    with dask.config.set(num_workers=2):
        distances = hd.graph.shortest_paths(A, order[0])
    np.testing.assert_array_equal(distances, np.ceil(np.argsort(order) / 9))
    assert distances.numblocks == (1,)  # It ended in one task, and not after 27,000 supersteps.


def test_parts_that_exchange_before_their_work_is_done(arrange, rng):
    A, height = abs(random_sparse(rng, (3000, 3000), 0.04)), 5 * rng.random(3000)
    np.testing.assert_array_equal(hd.graph.bfs(arrange(A), 0), levels(A, 0))
    expected = csgraph.dijkstra(A, indices=0)
    np.testing.assert_array_equal(hd.graph.shortest_paths(arrange(A), 0), expected)
    A.data += height[A.tocoo().row] - height[A.indices]
    expected += height[0] - height
    np.testing.assert_allclose(hd.graph.shortest_paths(arrange(A), 0), expected, atol=1e-12)


def test_a_graph_larger_than_the_budget():
    lazy = hd.gallery.rmat(14, edge_factor=32)
    A = lazy.compute()
    hub = int(np.argmax(np.diff(A.indptr)))
    with dask.config.set({"hama.memory": "3MB"}):
        np.testing.assert_array_equal(hd.graph.bfs(lazy, hub), levels(A, hub))
        np.testing.assert_array_equal(hd.graph.components(lazy), csgraph.connected_components(A)[1])
    with dask.config.set({"hama.memory": "100kB"}), pytest.raises(hd.BudgetError):
        hd.graph.bfs(lazy, hub)


@pytest.mark.parametrize("search", [hd.graph.bfs, hd.graph.shortest_paths])
def test_goes_on_from_its_saved_state(search, monkeypatch):
    path = sp.diags_array([1.0], offsets=[1], shape=(60, 60))
    op = hd.partition(path, owners=np.arange(60) % 2)
    second = interrupt(monkeypatch, at=40)
    np.testing.assert_array_equal(search(op, 0), np.arange(60))
    assert second[0] < 25


def test_bad_input():
    for source in (-1, 3, 1.5, "a", True):
        with pytest.raises(hd.InputError, match="source"):
            hd.graph.bfs(np.eye(3), source)
    with pytest.raises(hd.ShapeError):
        hd.graph.components(np.ones((2, 3)))
    with pytest.raises(hd.InputError, match="nan"):
        hd.graph.shortest_paths([[0, np.nan], [0, 0]], 0)
    with pytest.raises(hd.InputError, match="complex"):
        hd.graph.shortest_paths(1j * np.eye(2), 0)


def test_rows_and_columns_must_be_the_same_vertices():
    def labelled(rows, columns):
        return hd.asmatrix(np.eye(3, k=1), row_labels=list(rows), column_labels=list(columns))

    for columns in ("xyz", "bcd"):
        with pytest.raises(hd.InputError, match="rows and its columns"):
            hd.graph.bfs(labelled("abc", columns), 0)
    assert hd.graph.bfs(labelled("abc", "acb"), 0).compute().tolist() == [0, -1, 1]
    for rows, columns in ("abc", "abc"), ([1, 2, 3], "123"):
        assert hd.graph.bfs(labelled(rows, columns), 0).compute().tolist() == [0, 1, 2]
    with pytest.raises(hd.InputError, match="rows and its columns"):
        hd.graph.bfs(hd.partition(labelled("abc", "acb").to_sparse()), 0)
    ids = np.arange(150_000)
    A = hd.asmatrix(hd.eye(len(ids)), row_labels=ids, column_labels=ids[::-1])
    assert hd.graph.neighbors(A, 0).compute().tolist() == [ids[-1]]


def test_an_infinite_weight_gives_no_predecessor():
    A = [[0, 1, np.inf], [np.inf, 0, np.inf], [1, 1, 0]]
    lengths, before = dask.compute(*hd.graph.shortest_paths(A, 0, True))
    assert lengths.tolist() == [0, 1, np.inf] and before.tolist() == [-1, 0, -1]


def test_graphs_with_no_edges():
    assert hd.graph.bfs(np.zeros((3, 3)), 1).compute().tolist() == [-1, 0, -1]
    assert hd.graph.components(np.zeros((3, 3))).compute().tolist() == [0, 1, 2]
    assert hd.graph.components(np.zeros((0, 0))).shape == (0,)


@pytest.mark.parametrize("weighted", [False, True])
def test_several_sources_and_predecessors(anywhere, rng, weighted):
    A = abs(random_sparse(rng, (150, 150), 0.02))
    A.data[::2] = 0  # These form cycles of weight 0.
    search, sources = hd.graph.shortest_paths if weighted else hd.graph.bfs, [3, 77, 3, 20]
    expected = csgraph.dijkstra(A, indices=sources, unweighted=not weighted)
    for graph, min_only in (A, False), (hd.asmatrix(A.T, 40).T, True):
        lengths, before = map(
            np.atleast_2d, dask.compute(*search(graph, sources, True, min_only=min_only))
        )
        wanted = expected.min(axis=0, keepdims=True) if min_only else expected
        np.testing.assert_array_equal(np.where(lengths < 0, np.inf, lengths), wanted)
        for row, (own, steps) in enumerate(zip(wanted, before, strict=True)):
            assert (steps[own == np.inf] == -1).all()
            for end in np.flatnonzero(own < np.inf):
                at, total = end, 0
                for _ in range(150):
                    if steps[at] >= 0:
                        assert at in A[[steps[at]]].indices
                        at, total = steps[at], total + (A[steps[at], at] if weighted else 1)
                assert at in (sources if min_only else [sources[row]])
                assert total == pytest.approx(own[end])


def test_strong_components(anywhere, rng):
    A = random_sparse(rng, (400, 400), 0.004)
    A.data[::3] = 0
    groups = nx.strongly_connected_components(
        nx.from_scipy_sparse_array(A, create_using=nx.DiGraph)
    )
    expected = np.empty(400, int)
    for number, group in enumerate(sorted(groups, key=min)):
        expected[list(group)] = number
    for graph in A, 2 * hd.asmatrix(A.T, 90).T, hd.partition(A, 2):
        np.testing.assert_array_equal(hd.graph.components(graph, "strong"), expected)
    with dask.config.set({"hama.memory": "20MB"}), pytest.raises(hd.BudgetError):
        hd.graph.components(hd.eye(10**7), "strong")


@pytest.mark.parametrize("normed", [False, True])
def test_laplacian(anywhere, rng, normed):
    A = abs(random_sparse(rng, (60, 60), 0.03, np.uint8)) * 20
    for graph in A, A + A.T, A.astype(np.float32):
        found = hd.graph.laplacian(hd.asmatrix(graph, 25), normed)
        expected = csgraph.laplacian(graph.astype(float), normed)
        np.testing.assert_allclose(found.toarray(), expected.toarray(), 1e-6)
