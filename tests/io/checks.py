"""Comparing what was read with what was written."""

import dask
import numpy as np
import scipy.sparse as sp

import hama_dask as hd


def small_blocks(memory="400kB"):
    """A budget under which test matrices are read lazily, in many blocks, through scratch."""
    return dask.config.set({"hama.memory": memory})


def assert_same(got, want):
    """The same kind, dtype and values; if sparse, the same stored entries too."""
    got = got.compute() if isinstance(got, hd.Matrix) else got
    assert sp.issparse(got) == sp.issparse(want) and got.shape == want.shape
    if not sp.issparse(want):
        np.testing.assert_array_equal(got, want, strict=True)
        return
    got, want = sp.csr_array(got), sp.csr_array(want, copy=True)
    want.sum_duplicates()
    np.testing.assert_array_equal(got.data, want.data, strict=True)
    np.testing.assert_array_equal(got.indices, want.indices)
    np.testing.assert_array_equal(got.indptr, want.indptr)
