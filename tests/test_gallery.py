import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LaplacianNd

import hama_dask as hd


@pytest.mark.parametrize("grid", [(7,), (4, 5), (3, 2, 5), (2, 3, 2, 3)])
@pytest.mark.parametrize("chunks", [None, (4, -1), 5])
def test_poisson_is_the_dirichlet_laplacian(grid, chunks):
    expected = -LaplacianNd(grid, boundary_conditions="dirichlet").toarray()
    A = hd.gallery.poisson(grid, chunks=chunks)
    np.testing.assert_array_equal(A.compute().toarray(), expected)
    assert A.nnz == np.count_nonzero(expected)


def test_poisson_axis_of_one_point_adds_only_to_the_diagonal():
    flat, line = hd.gallery.poisson((1, 4, 1)).compute(), hd.gallery.poisson(4).compute()
    np.testing.assert_array_equal((flat - line).toarray(), 4 * np.eye(4))


def test_rmat_is_skewed_and_the_same_in_any_blocks(anywhere):
    a = hd.gallery.rmat(11).compute()
    assert (a != hd.gallery.rmat(11, chunks=(300, 900)).compute()).nnz == 0
    assert (a != hd.gallery.rmat(11, seed=1).compute()).nnz > a.nnz
    assert 0.7 < a.nnz / (16 << 11) < 1
    assert set(a.data) == {1}
    assert sp.csr_array((a.data, a.indices, a.indptr)).has_canonical_format
    out, into = a.sum(axis=1), a.sum(axis=0)
    assert out.max() > 30 * out.mean()
    assert out.argmax() == into.argmax() != 0


@pytest.mark.parametrize("grid", [(), (0, 3), (2.5,), (2**30, 2**30)])
def test_bad_grids_are_refused(grid):
    with pytest.raises(hd.HamaError, match="grid"):
        hd.gallery.poisson(grid)
