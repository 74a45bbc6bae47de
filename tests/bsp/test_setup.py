"""Set-up of row blocks has no central stage."""

import pickle
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from dask.callbacks import Callback

import hama_dask as hd
from hama_dask.kernels.sparse.ordering import permuted_rows
from tests.support import random_sparse


class PeakOfTasks(Callback):
    """The most that any one task allocates."""

    peak = 0

    def _pretask(self, *_):
        tracemalloc.start()

    def _posttask(self, *_):
        self.peak = max(self.peak, tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()


@pytest.mark.parametrize("width", [2**20, 2**19])
def test_no_task_allocates_as_much_as_a_vector_of_indices(width, rng):
    height = 2**20
    columns = np.arange(height) * width // height
    columns[::1000] = rng.integers(width, size=len(columns[::1000]))
    a = sp.csr_array((rng.random(height), columns, np.arange(height + 1)), (height, width))
    blocks = da.from_array(a, (height // 32, -1), asarray=False, name=False)
    hd.partition(blocks, 32, "rows")  # Compiling allocates too.
    with dask.config.set(scheduler="sync"), PeakOfTasks() as tasks:
        op = hd.partition(blocks, 32, "rows")
    assert 0 < tasks.peak < 4 * height
    x = rng.standard_normal(width)
    np.testing.assert_allclose((op @ x).compute(), a @ x)


def test_row_blocks_take_more_rows_than_one_task_could_plan(anywhere, rng):
    A, x = hd.gallery.poisson((800, 700)), rng.standard_normal(560_000)
    with dask.config.set({"hama.memory": "30MB"}):
        with pytest.raises(hd.BudgetError, match="more workers will not help"):
            hd.partition(A, 2, "columns")
        op = hd.partition(A, 4)
    assert (op.scheme, op.cost.volume) == ("rows", 6 * 700)
    np.testing.assert_allclose((op @ x).compute(), A.compute() @ x, atol=1e-12)


@pytest.mark.parametrize("dense", [False, True])
def test_like_needs_no_room_to_permute_the_matrix(anywhere, dense, rng):
    a, x = random_sparse(rng, (600, 600), 0.2), rng.standard_normal(600)
    k = hd.partition(a, 4, block_size=5)
    with dask.config.set({"hama.memory": "1MB"}):
        op = hd.partition(a.T.toarray() if dense else a.T, like=k)
    np.testing.assert_array_equal(op.owners().v, k.owners().v)
    np.testing.assert_allclose((op @ x).compute(), a.T @ x, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128, np.int8, bool])
@pytest.mark.parametrize("density", [0.02, 0.2, 0.6])
def test_permuted_rows_are_scipys_and_sorted(dtype, density, rng):
    a = random_sparse(rng, (50, 200), density, dtype)
    rows, order = rng.permutation(50)[:40], rng.permutation(200)
    found, expected = permuted_rows(a, rows, np.argsort(order)), a[rows][:, order]
    expected.sort_indices()
    for name in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


def test_a_dense_matrix_whose_rows_are_dealt_in_turn(rng):
    a, x = rng.standard_normal((12, 12)), rng.standard_normal(12)
    op = hd.partition(a, owners=np.arange(12) % 3)
    np.testing.assert_allclose((op @ x).compute(), a @ x)
    np.testing.assert_allclose((op.T @ x).compute(), a.T @ x)


def test_a_constant_diagonal_travels_as_one_value():
    op = hd.partition(hd.gallery.poisson((400, 400)), 1).operator
    part = op.staged.value(op.parts[0])
    arrived = pickle.loads(pickle.dumps(part))
    assert arrived.nbytes == part.nbytes < 8 * 400**2
    np.testing.assert_array_equal(arrived.diagonal, np.full(400**2, 4))
