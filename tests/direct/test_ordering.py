import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial import Delaunay

from hama_dask.direct import dissection
from hama_dask.direct import ordering as ordering_module
from hama_dask.direct.graph import graph_of
from hama_dask.direct.ordering import Limit, TooMuchFill, estimate, ordered, working_bytes
from hama_dask.kernels.team import team


def grid(*sides):
    A = sp.csr_array((1, 1))
    for side in sides:
        A = sp.kronsum(A, sp.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side)))
    return sp.csr_array(A)


def shuffled(A, seed=0):
    order = np.random.default_rng(seed).permutation(A.shape[0])
    return sp.csr_array(A)[order][:, order]


def bordered(A, rows, density):
    border = sp.random_array((rows, A.shape[0]), density=density, rng=1)
    return sp.block_array([[None, border], [border.T, A]])


def random_tree(size):
    parents = (np.random.default_rng(0).random(size - 1) * np.arange(1, size)).astype(int)
    return sp.coo_array((np.ones(size - 1), (np.arange(1, size), parents)), (size, size))


def power_law(size, links):
    heads = np.repeat(np.arange(size), links)
    tails = (heads * np.random.default_rng(0).random(len(heads)) ** 2.2).astype(int)
    return sp.coo_array((np.ones(len(heads)), (heads, tails)), (size, size))


def graph(A):
    A = sp.csr_array(A)
    A.sum_duplicates()
    return graph_of(A.indptr, A.indices, symmetric=False)


def symbolic(A, order):
    """The rows below the diagonal in each column of L, by the textbook's recurrence."""
    A = sp.csr_array(abs(A) + abs(A.T))[order][:, order]
    columns = [{int(i) for i in row if i > j} for j, row in enumerate(A.tolil().rows)]
    for column in columns:
        if column:
            columns[min(column)] |= column - {min(column)}
    return columns


def check(A, ordering):
    order, starts, parents, heights = ordering
    assert all(array.dtype == np.int32 for array in ordering)
    assert np.array_equal(np.sort(order), np.arange(A.shape[0]))
    assert (starts[0], starts[-1]) == (0, A.shape[0])
    columns = symbolic(A, order) if len(order) else []
    supernode_of = np.repeat(np.arange(len(parents)), np.diff(starts))
    descendants = np.zeros(len(parents) + 1, int)
    for s, (first, end) in enumerate(pairwise(starts)):
        below = columns[end - 1]
        assert columns[first] == below | set(range(first + 1, end))
        assert heights[s] == len(columns[first]) + 1
        assert parents[s] == (supernode_of[min(below)] if below else -1)
        descendants[parents[s]] += descendants[s] + 1
    lowest = np.arange(len(parents)) - descendants[:-1]
    assert (lowest >= lowest[parents])[parents >= 0].all()  # So each subtree is contiguous.
    counts = np.array([len(column) + 1 for column in columns])
    assert ordering.entries == counts.sum()
    assert ordering.flops == pytest.approx((counts**2).sum())


PATTERNS = {
    "empty": lambda: sp.csr_array((0, 0)),
    "one": lambda: sp.eye_array(1),
    "diagonal": lambda: sp.eye_array(50),
    "no entries": lambda: sp.csr_array((50, 50)),
    "full": lambda: sp.csr_array(np.ones((40, 40))),
    "band": lambda: grid(2, 400),
    "square": lambda: grid(60, 60),
    "shuffled square": lambda: shuffled(grid(50, 70)),
    "cube": lambda: grid(12, 13, 14),
    "three to a node": lambda: sp.kron(grid(30, 30), np.ones((3, 3))),
    "three fields": lambda: shuffled(sp.kron(np.ones((3, 3)), grid(30, 30))),
    "pieces": lambda: shuffled(sp.block_diag([grid(40, 40), sp.eye_array(99), grid(9, 9, 9)])),
    "dense rows": lambda: bordered(grid(40, 40), 3, 0.5),
    "hubs": lambda: bordered(sp.kron(sp.eye_array(200), grid(3, 3)), 20, 0.1),
    "power law": lambda: power_law(2500, 2),
    "star": lambda: bordered(sp.eye_array(500), 1, 1.0),
    "tree": lambda: random_tree(3000),
    "random": lambda: sp.random_array((900, 900), density=0.003, rng=0),
    "one triangle": lambda: sp.triu(shuffled(grid(40, 40)), 1),
}


@pytest.fixture(params=["as it is", "dissected finely"])
def any_leaves(request, monkeypatch):
    if request.param == "dissected finely":
        for module in dissection, ordering_module:
            monkeypatch.setattr(module, "LEAF_VERTICES", 20)


@pytest.mark.parametrize("name", PATTERNS)
def test_the_tree_and_counts_are_those_of_the_order(name, any_leaves):
    A = PATTERNS[name]()
    with team(3):
        check(A, ordered(graph(A)))


@pytest.mark.parametrize("seed", range(20))
def test_random_patterns(seed, any_leaves):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 400)
    A = sp.random_array((size, size), density=min(1, rng.exponential(3) / size), rng=rng)
    copies = sp.eye_array(size, format="csr")[rng.integers(size, size=size)]
    A = copies @ (A + sp.eye_array(size)) @ copies.T if seed % 2 else A
    check(A, ordered(graph(A)))


def test_the_order_is_the_same_on_any_number_of_threads():
    A = graph(shuffled(grid(30, 30, 30)))
    alone = ordered(A)
    for threads in 2, 7:
        with team(threads):
            assert all(map(np.array_equal, ordered(A), alone))


def triangles(size, dimensions):
    points = np.random.default_rng(0).random((size, dimensions))
    cells = Delaunay(points).simplices
    rows = np.repeat(np.arange(len(cells)), dimensions + 1)
    corners = sp.csr_array((np.ones(cells.size), (rows, cells.ravel())))
    return corners.T @ corners


# The flops are those of METIS 5's order, as pymetis gives it.
RECORDED = {
    "square": (lambda: grid(250, 250), 1.97e8),
    "cube": (lambda: grid(30, 30, 30), 2.55e9),
    "slab": (lambda: grid(120, 60, 5), 6.95e8),
    "triangles": (lambda: triangles(40_000, 2), 6.74e7),
    "tetrahedra": (lambda: triangles(12_000, 3), 9.13e8),
    "random": (lambda: sp.random_array((4000, 4000), density=0.0006, rng=0), 6.03e8),
}


@pytest.mark.parametrize("name", RECORDED)
def test_the_flops_are_near_those_of_metis(name):
    pattern, flops = RECORDED[name]
    assert ordered(graph(pattern())).flops < 1.3 * flops


@pytest.mark.parametrize("name", ["band", "square", "three to a node", "dense rows", "random"])
def test_partners_are_adjacent_in_one_supernode(name):
    A = sp.csr_array(PATTERNS[name]())
    size = A.shape[0]
    ones, others = np.random.default_rng(0).permutation(size)[:200].reshape(2, -1)
    partners = np.full(size, -1, np.int32)
    partners[ones], partners[others] = others, ones
    ordering = ordered(graph(A), partners=partners)
    places = np.argsort(ordering.order)
    assert (abs(places[ones] - places[others]) == 1).all()
    assert not np.isin(np.maximum(places[ones], places[others]), ordering.starts).any()
    pairs = sp.coo_array((np.ones(200), (np.r_[ones, others], np.r_[others, ones])), A.shape)
    together = pairs + sp.eye_array(size)
    check(together @ (abs(A) + sp.eye_array(size)) @ together, ordering)


@pytest.mark.parametrize("name", PATTERNS)
def test_the_graph_is_that_of_the_matrix_and_its_transpose(name):
    A = sp.csr_array(PATTERNS[name]())
    A.sum_duplicates()
    A.data[:] = 1
    with team(3):
        starts, neighbours = graph(A)
    both = (A + A.T).sorted_indices()
    assert np.array_equal(starts, both.indptr) and np.array_equal(neighbours, both.indices)


def test_a_band_keeps_its_order():
    A = sp.diags_array([1.0] * 5, offsets=range(-2, 3), shape=(500, 500))
    assert np.array_equal(ordered(graph(A)).order, np.arange(500))


@pytest.mark.parametrize(
    ("tree", "size"), [(random_tree, 5000), (random_tree, 50_000), (grid, 50_000)]
)
def test_a_tree_has_no_fill(tree, size):
    assert ordered(graph(shuffled(tree(size)))).entries == 2 * size - 1


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize("name", ["square", "cube", "triangles", "three to a node", "power law"])
def test_the_working_bytes_are_true(name, threads):
    A = graph(LARGE[name]())
    with team(threads):
        ordered(A)  # Loads the kernels.
        tracemalloc.start()
        try:
            ordered(A)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert 0.4 < peak / working_bytes(A, symmetric=True) < 1.1


def test_too_tall_a_column_is_refused():
    A = graph(grid(30, 30, 30))
    tallest = ordered(A).heights.max()
    assert ordered(A, Limit(height=tallest)).heights.max() == tallest
    for share in 0.2, 0.99:
        with pytest.raises(TooMuchFill) as refusal:
            ordered(A, Limit(height=share * tallest))
        assert share * tallest < refusal.value.height < 1.5 * tallest


def test_too_much_fill_is_refused():
    A = graph(sp.random_array((5000, 5000), density=0.001, rng=0))
    entries = ordered(A).entries
    assert ordered(A, Limit(entries)).entries == entries
    with pytest.raises(TooMuchFill) as refusal:
        ordered(A, Limit(entries / 10))
    assert entries / 10 < refusal.value.entries < 2 * entries


LARGE = {
    "square": lambda: shuffled(grid(300, 300)),
    "cube": lambda: grid(35, 35, 35),
    "three to a node": lambda: sp.kron(grid(130, 130), np.ones((3, 3))),
    "triangles": lambda: triangles(60_000, 2),
    "band": lambda: grid(3, 20_000),
    "diagonal": lambda: sp.eye_array(50_000),
    "many small pieces": lambda: sp.kron(sp.eye_array(400), grid(5, 5, 5)),
    "tree": lambda: random_tree(50_000),
    "with lone rows": lambda: shuffled(sp.block_diag([grid(200, 200), sp.eye_array(100_000)])),
    "random": lambda: sp.random_array((16_000, 16_000), density=2.5e-4, rng=0),
    "power law": lambda: power_law(20_000, 2),
    "small": lambda: grid(9, 9),
}


@pytest.mark.parametrize("name", LARGE)
def test_the_estimate_is_near(name):
    A = graph(LARGE[name]())
    (entries, flops), ordering = estimate(A), ordered(A)
    assert 1 / 2 < entries / ordering.entries < 2
    assert 1 / 3 < flops / ordering.flops < 3
