import pickle

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
import scipy.sparse as sp
import sparse
import zarr

import hama_dask as hd
from hama_dask.algebra.layout.convert import to_sparse
from hama_dask.algebra.layout.rechunk import row_blocks
from tests.support import random_sparse


def dense(matrix):
    result = matrix.compute()
    assert type(result) is (sp.csr_array if matrix.is_sparse else np.ndarray)
    return result.toarray() if matrix.is_sparse else result


SOURCES = {
    "ndarray": lambda a: a.toarray(),
    "fortran": lambda a: a.toarray(order="F"),
    "big-endian": lambda a: a.toarray().astype(">f8"),
    "list": lambda a: a.toarray().tolist(),
    "csr_matrix": sp.csr_matrix,
    **{f: lambda a, f=f: a.asformat(f) for f in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")},
    "COO": sparse.COO.from_scipy_sparse,
    "GCXS": sparse.GCXS.from_scipy_sparse,
    "GCXS by columns": lambda a: sparse.GCXS.from_scipy_sparse(a.tocsc()),
    "dask": lambda a: da.from_array(a.toarray(), chunks=(5, 7)),
    "dask of csr": lambda a: da.from_array(a.toarray(), chunks=(5, 7)).map_blocks(sp.csr_array),
    "dask of COO": lambda a: da.from_array(a.toarray(), chunks=(5, 7)).map_blocks(sparse.COO),
    "zarr": lambda a: zarr.array(a.toarray(), chunks=(4, 4)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("chunks", [None, ((3, 0, 10), (8, 9))])
def test_every_source_gives_its_matrix(rng, source, chunks):
    a = random_sparse(rng, (13, 17), 0.2)
    A = hd.asmatrix(SOURCES[source](a), chunks)
    assert chunks in (None, A.chunks)
    assert A.nnz == (a.nnz if A.is_sparse else 13 * 17)
    for same in A, pickle.loads(pickle.dumps(A)), hd.asmatrix(A.to_dask()), A.persist():
        np.testing.assert_array_equal(dense(same), a.toarray())
    rows = row_blocks(to_sparse(A.blocks))
    assert rows.grid[1] == 1
    assert row_blocks(rows) is rows
    np.testing.assert_array_equal(dense(hd.Matrix(rows)), a.toarray())


def test_hdf5_is_read_by_tasks(anywhere, rng, tmp_path):
    a = rng.random((30, 20))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        A = hd.asmatrix(file.create_dataset("a", data=a, chunks=(7, 7)), chunks=10)
        np.testing.assert_array_equal(A.compute(), a)
    np.testing.assert_array_equal(A.compute(), a)


def test_it_is_a_dask_collection(anywhere, rng):
    a, b = random_sparse(rng, (90, 70), 0.05), rng.random((5, 6))
    A, B = dask.persist(hd.asmatrix(a, chunks=40), hd.asmatrix(b, chunks=2))
    x, y, total = dask.compute(A, B, B.to_dask().sum())
    np.testing.assert_array_equal(x.toarray(), a.toarray())
    np.testing.assert_array_equal(y, b)
    assert total == pytest.approx(b.sum())
    assert hd.asmatrix(A, chunks=25).nnz == a.nnz
    assert dask.delayed(np.shape)(A).compute() == a.shape


@pytest.mark.parametrize("chunks", [None, 2])
def test_results_do_not_alias_the_callers_arrays(rng, chunks):
    a, b = random_sparse(rng, (5, 5), 0.5), rng.random((5, 5))
    A, B = hd.asmatrix(a, chunks), hd.asmatrix(b, chunks)
    for x, y in dask.compute(A, B), (A.compute(), B.compute()):
        for part in "data", "indices", "indptr":
            assert not np.shares_memory(getattr(x, part), getattr(a, part))
        assert not np.shares_memory(y, b)
    assert not np.shares_memory(B.to_dask().compute(), b)


def test_unsorted_input_is_canonicalised_but_not_changed():
    a = sp.csr_array(([1.0, 2.0, 3.0, 0.0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    result = hd.asmatrix(a).compute()
    assert (result.indices.tolist(), result.data.tolist()) == ([0, 2, 1], [2, 4, 0])
    assert a.indices.tolist() == [2, 0, 2, 1]


def test_bad_indices_are_refused_in_memory_and_in_tasks():
    bad = sp.csr_array(([1.0], [7], [0, 1, 1]), shape=(2, 2))
    with pytest.raises(hd.FormatError, match="column index 7"):
        hd.asmatrix(bad)
    lazy = da.from_delayed(dask.delayed(bad), (2, 2), meta=sp.csr_array((0, 0)))
    with pytest.raises(hd.FormatError, match="column index 7"):
        hd.asmatrix(lazy).compute()


@pytest.mark.parametrize(
    ("obj", "chunks", "message"),
    [
        (np.ones(3), None, "2 dimensions"),
        ([[1, 2], [3]], None, "rows"),
        ("a.mtx", None, "hd.read"),
        (np.array([["a"]]), None, "dtype"),
        (np.ma.masked_equal([[1, 2]], 1), None, "masked"),
        (sparse.full((2, 2), 1.0), None, "fill value"),
        (np.ones((3, 3)), ((1, 1), (3,)), "chunks"),
        (np.ones((3, 3)), 0, "chunks"),
        (da.ones((3, 3))[da.ones(3) > 0], None, "compute_chunk_sizes"),
    ],
)
def test_bad_input_names_the_cause(obj, chunks, message):
    with pytest.raises(hd.HamaError, match=message):
        hd.asmatrix(obj, chunks)


def test_a_key_means_the_same_task_in_a_matrix_and_in_its_dask_arrays():
    C = hd.eye(5) @ (hd.eye(5) @ da.arange(10).reshape(5, 2).map_blocks(abs))
    (total,) = dask.optimize(C.sum())
    graph, optimized = dict(C.blocks.graph), dict(total.dask)
    assert C.blocks.key(0, 0) in optimized
    for key in graph.keys() & optimized.keys():
        assert graph[key].dependencies == optimized[key].dependencies


@pytest.mark.parametrize("sparse", [False, True])
def test_pandas_operands_are_arrays(rng, sparse):
    pd = pytest.importorskip("pandas")
    a, b = rng.random((2, 4, 4))
    A = hd.asmatrix(sp.csr_array(a) if sparse else a)
    np.testing.assert_allclose((A + pd.DataFrame(b)).compute(), a + b)
    np.testing.assert_allclose((pd.DataFrame(b) - A).compute(), b - a)
    np.testing.assert_allclose((pd.Series(b[0]) * A).to_dense().compute(), b[0] * a)
    np.testing.assert_allclose((A @ pd.Series(b[0])).compute(), a @ b[0])


def test_long_dense_rows_are_cut_and_still_work_as_rows(anywhere, rng):
    a, x = rng.random((2, 40_000)), rng.random(40_000)
    with dask.config.set({"hama.memory": "4MB"}):
        A = hd.asmatrix(a)
        assert len(A.chunks[1]) > 1
        np.testing.assert_allclose((A * x + A[::-1]).compute(), a * x + a[::-1])
        np.testing.assert_allclose((A[:, ::7] @ x[::7]).compute(), a[:, ::7] @ x[::7])
        np.testing.assert_allclose((x @ A.T).compute(), a @ x)
    np.testing.assert_allclose((hd.partition(A, 2) @ x).compute(), a @ x)


@pytest.mark.parametrize("memory", ["8MB", "1GB"])
@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda x: x[::-1, 1:]])
def test_a_large_operand_may_be_reused_at_once(rng, view, memory):
    x = view(rng.random((1100, 1200)))
    expected = 2 * x
    with dask.config.set({"hama.memory": memory}):
        doubled = hd.full(x.shape, 2.0) * x
        x[...] = 0
        np.testing.assert_array_equal(doubled.compute(), expected)
