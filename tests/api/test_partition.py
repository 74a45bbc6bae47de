import dask
import dask.array as da
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import cg, lsqr

import hama_dask as hd
from tests.partitioning.counting import cost_by_hand
from tests.support import random_sparse, random_values, shared, shared_names

SCHEMES = "rows", "columns", "cartesian", "auto"


def assert_close(found, expected):
    found = found.compute()
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    single = expected.dtype in (np.float32, np.complex64)
    scale = np.abs(expected).max(initial=0) * (1e-5 if single else 1e-13)
    np.testing.assert_allclose(found, expected, rtol=0, atol=scale * (expected.dtype.kind in "fc"))


def assert_multiplies(op, a, rng, dtype=None, several=()):
    x, y = (random_values(rng, (size, *several), dtype or a.dtype) for size in a.shape[::-1])
    assert_close(op @ x, a @ x)
    assert_close(op.H @ y, a.conj().T @ y)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_hamas_example(anywhere, scheme):
    a = sp.csr_array([[1, 0, 6, 0], [0, 4, 0, 0], [0, 2, 3, 0], [3, 0, 0, 5]])
    assert (hd.partition(a, 4, scheme) @ [2, 3, 6, 1]).compute().tolist() == [38, 12, 24, 11]


@pytest.mark.parametrize("name", shared_names("matrices"))
def test_real_matrices_multiply_as_in_scipy(anywhere, name, rng):
    a = sp.csr_array(scipy.io.mmread(shared(name)))
    for scheme in SCHEMES:
        op = hd.partition(a, 4 if scheme == "cartesian" else 3, scheme)
        assert_multiplies(op, a, rng, np.result_type(a.dtype, float))


@given(
    shape=st.tuples(st.integers(0, 30), st.integers(0, 30))
    | st.integers(1, 30).map(lambda n: (n, n)),
    density=st.sampled_from([0, 0.02, 0.15, 0.7]),
    parts=st.sampled_from([1, 2, 3, 6, 7, 37]),
    scheme=st.sampled_from([*SCHEMES, "cyclic", "by row", "by entry"]),
    vectors=st.sampled_from(["auto", "free"]),
    dense=st.booleans(),
    chunks=st.sampled_from([None, (7, -1), (4, 9)]),
    seed=st.integers(0, 99),
)
def test_any_layout_multiplies_and_costs_what_it_says(
    shape, density, parts, scheme, vectors, dense, chunks, seed
):
    rng = np.random.default_rng(seed)
    a = random_sparse(rng, shape, density) if min(shape) else sp.csr_array(shape)
    marks = sp.csr_array((rng.integers(1, parts + 1, a.nnz), a.indices, a.indptr), shape)
    options = {
        "cyclic": {"scheme": "cartesian", "block_size": 1 + seed % 3},
        "by row": {"owners": rng.integers(parts, size=shape[0])},
        "by entry": {"owners": marks},
    }.get(scheme, {"scheme": scheme})
    dense = dense and scheme != "by entry"
    a = a.toarray() if dense else a
    op = hd.partition(
        hd.asmatrix(a, chunks if min(shape) else None), parts, vectors=vectors, **options
    )
    assert (op.shape, op.parts) == (shape, parts)
    assert_multiplies(op, a, rng, several=(2,) * (seed % 2))

    owners = op.owners()
    entries = sp.coo_array(owners.entries.compute())
    assert entries.nnz == op.nnz == (a.size if dense else a.nnz)
    assert cost_by_hand(entries, owners.u, owners.v, parts).items() <= vars(op.cost).items()
    if vectors == "auto" and shape[0] == shape[1]:
        np.testing.assert_array_equal(owners.u, owners.v)
    if scheme == "by entry":
        assert (entries != marks).nnz == 0
    if scheme == "by row":
        np.testing.assert_array_equal(entries.data - 1, options["owners"][entries.row])


@pytest.mark.parametrize(
    ("values", "vector"),
    [
        ("f4", "f4"),
        ("c16", "c16"),
        ("c8", "f4"),
        ("f8", "c16"),
        ("i8", "i8"),
        ("i1", "i1"),
        ("i8", "f8"),
        ("?", "?"),
    ],
)
@pytest.mark.parametrize("dense", [False, True])
def test_result_types_are_numpys(values, vector, dense, rng):
    a = random_sparse(rng, (41, 53), 0.3, values)
    op = hd.partition(a.toarray() if dense else a, 4, "cartesian")
    x, y = random_values(rng, 53, vector), random_values(rng, 41, vector)
    assert_close(op @ x, a.toarray() @ x)
    assert_close(op.T @ y, a.toarray().T @ y)
    assert_close(op.H @ y, a.toarray().conj().T @ y)
    assert_close(op.H.T @ x, a.toarray().conj() @ x)


@pytest.mark.parametrize("spread", [3000, 200_000])
def test_parts_take_no_more_memory_than_csr_and_still_know_their_diagonal(spread, rng):
    size = 200_000
    rows = np.repeat(np.arange(size), 2)
    columns = (rows + rng.integers(spread, size=len(rows))) % size
    a = sp.csr_array((1e-9 * rng.random(len(rows)), (rows, columns)), (size, size))
    a = a + sp.diags_array(rng.uniform(1, 1e3, size))
    op = hd.partition(a, 2, "rows")
    assert op.nbytes <= 12 * a.nnz + 4 * size
    assert hd.solve(op, np.ones(size), "cg", "jacobi", rtol=1e-6).iterations == 1


def test_large_integers_are_exact():
    a = sp.csr_array(np.array([[2**40 + 1, 1], [0, 3]]))
    assert (hd.partition(a, 2, "columns") @ [2**20, 1]).compute().tolist() == [2**60 + 2**20 + 1, 3]


@pytest.mark.parametrize("options", [{"scheme": "rows"}, {"block_size": 2}])
def test_operands_of_every_kind(anywhere, options, rng):
    a = random_sparse(rng, (60, 60), 0.2)
    op, x = hd.partition(a, 4, **options), rng.standard_normal((60, 5))
    assert_close(op @ da.from_array(x, (17, 2)), a @ x)
    assert_close(op @ (op @ x[:, 0]), a @ (a @ x[:, 0]))
    assert_close(op @ hd.asmatrix(sp.csr_array(x)), a @ x)
    assert_close(op @ x[:, :0], a @ x[:, :0])
    assert_close(x.T @ op, x.T @ a)
    assert_close(da.from_array(x[:, 0], 25) @ op, x[:, 0] @ a)


def test_a_product_is_lazy_and_named_for_its_supersteps(rng):
    a, x = random_sparse(rng, (30, 30), 0.3), rng.standard_normal(30)
    expected, y = a @ x, hd.partition(a, 4, "cartesian") @ x
    assert {"fan-out", "multiply", "fan-in"} <= {
        dask.utils.key_split(name) for name in y.dask.layers
    }
    x[:] = a.data[:] = 0  # The caller's to reuse.
    assert_close(y, expected)


def test_a_matrix_partitioned_on_threads_moves_to_a_later_cluster(request, rng):
    a, b = hd.gallery.poisson((9, 9)).compute(), rng.standard_normal(81)
    op = hd.partition(a, 4, block_size=3)
    expected = hd.solve(op, b, "cg").x.compute()
    client = request.getfixturevalue("cluster")
    assert_close(op.T @ b, a @ b)
    x = hd.solve(op, b, "cg").x
    assert client.futures_of(x)
    np.testing.assert_array_equal(x.compute(), expected)


def test_scipys_solvers_take_it(anywhere, rng):
    a, tall = hd.gallery.poisson((4, 3)).compute(), random_sparse(rng, (9, 3), 0.8, complex)
    b = rng.standard_normal(12)
    x, info = cg(hd.partition(a, 2).aslinearoperator(), b, rtol=1e-10)
    assert info == 0
    np.testing.assert_allclose(a @ x, b, atol=1e-8)
    x = lsqr(hd.partition(tall, 2).aslinearoperator(), b[:9] + 0j, atol=1e-12, btol=1e-12)[0]
    np.testing.assert_allclose(x, np.linalg.lstsq(tall.toarray(), b[:9])[0], atol=1e-8)


def test_unsorted_and_duplicate_entries_add_up_and_are_left_as_they_were():
    arrays = np.array([1.0, 2, 3, 4]), np.array([2, 0, 2, 1], "i4"), np.array([0, 3, 4], "i4")
    a = sp.csr_array(arrays, (2, 3))
    assert (hd.partition(a, 2) @ [1, 10, 100]).compute().tolist() == [402, 40]
    assert [a.data.tolist(), a.indices.tolist()] == [[1, 2, 3, 4], [2, 0, 2, 1]]


@pytest.mark.parametrize("index", [-1, 3, 2**31 - 1])
def test_an_index_out_of_range_is_refused(index):
    a = sp.csr_array(np.eye(3))
    a.indices[1] = index
    with pytest.raises(hd.FormatError, match=f"column index {index} is out of range"):
        hd.partition(a)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parts": 0}, "parts must be"),
        ({"parts": 2.5}, "parts must be"),
        ({"parts": 10**9}, "limit is 65,536"),
        ({"scheme": "metis"}, "scheme must be one of"),
        ({"vectors": "shared"}, "need a square matrix"),
        ({"grid": (2, 2), "parts": 3}, "has 4 parts"),
        ({"grid": 4}, "pair"),
        ({"scheme": "rows", "block_size": 2}, "cartesian"),
        ({"block_size": 0}, "block_size must be"),
        ({"imbalance": -1}, "imbalance must be"),
        ({"owners": [0, 1]}, r"needs \(3,\)"),
        ({"owners": [0, -1, 1]}, "not -1"),
        ({"owners": [0, 0.5, 1]}, "not 0.5"),
        ({"owners": [0, 2**32, 1]}, "not 4294967296"),
        ({"owners": [0, 1, 2], "parts": 2}, "names 3 parts"),
        ({"owners": [0, 1, 2], "scheme": "rows"}, "not both"),
        ({"owners": sp.csr_array(np.ones((3, 4)))}, "pattern of A"),
        ({"owners": sp.csr_array(-np.eye(3, 4))}, "from 1"),
        ({"owners": sp.csr_array(1e9 * np.eye(3, 4))}, "limit is 65,536"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message) as caught:
        hd.partition(sp.csr_array(np.eye(3, 4)), **options)
    assert isinstance(caught.value, hd.HamaError)


@pytest.mark.parametrize("x", [np.ones(3), np.ones((3, 4)), np.ones((4, 1, 1)), 2.0])
def test_an_operand_of_the_wrong_shape_is_refused_at_once(x):
    with pytest.raises(hd.ShapeError, match=r"needs \(4,\) or \(4, k\)"):
        hd.partition(sp.csr_array(np.eye(3, 4))) @ x


@pytest.mark.parametrize("shape", [(40, 40), (31, 50)])
@pytest.mark.parametrize(
    "options", [{"scheme": "rows"}, {"scheme": "columns"}, {"block_size": 2}, {"vectors": "free"}]
)
def test_a_matrix_takes_the_vector_layout_of_another(anywhere, shape, options, rng):
    k = hd.partition(random_sparse(rng, shape, 0.1), 4, **options)
    for like in k, k.T:
        a = random_sparse(rng, like.shape, 0.2)
        op = hd.partition(hd.asmatrix(a, (7, -1)), like=like)
        assert_multiplies(op, a, rng)
        mine, theirs = op.owners(), like.owners()
        np.testing.assert_array_equal(mine.u, theirs.u)
        np.testing.assert_array_equal(mine.v, theirs.v)
        by_hand = cost_by_hand(sp.coo_array(mine.entries.compute()), mine.u, mine.v, 4)
        assert by_hand.items() <= vars(op.cost).items()
        new, old = op.operator, like.operator
        assert new.layouts == {side: old.layouts[old.view.side(side)] for side in "uv"}
        assert new.staged.holders(new.parts) == old.staged.holders(old.parts)


def test_like_keeps_the_local_order_of_a_reordered_matrix(rng):
    order = rng.permutation(90_000)
    a = hd.gallery.poisson((300, 300)).compute()[order][:, order]
    k, m = hd.partition(a, 2), sp.csr_array(sp.triu(a @ a))
    op = hd.partition(m, like=k)
    assert k.scheme == "reordered rows"
    assert_multiplies(op, m, rng)
    for mine, theirs in zip(op.operator.parts, k.operator.parts, strict=True):
        mine, theirs = op.operator.staged.value(mine), k.operator.staged.value(theirs)
        np.testing.assert_array_equal(mine.u.owned, theirs.u.owned)
        np.testing.assert_array_equal(mine.v.owned, theirs.v.owned)


def test_layout_tokens_are_equal_only_for_equal_layouts(rng):
    a = random_sparse(rng, (40, 40), 0.2)
    rows, again, fewer, cyclic = (
        hd.partition(a, *how, block_size=size).operator.layouts
        for *how, size in [(4, "rows", None), (4, "rows", None), (3, "rows", None), (4, 2)]
    )
    assert rows == again
    assert (rows["u"], cyclic["u"]) == (rows["v"], cyclic["v"])
    assert len({rows["u"], fewer["u"], cyclic["u"]}) == 3


def test_like_refuses_another_shape_and_other_options():
    op = hd.partition(np.eye(3))
    with pytest.raises(hd.ShapeError, match="like has shape"):
        hd.partition(np.eye(4), like=op)
    with pytest.raises(hd.InputError, match="no other option"):
        hd.partition(np.eye(3), 2, like=op)
    with pytest.raises(hd.InputError, match="result of partition"):
        hd.partition(np.eye(3), like=np.eye(3))
