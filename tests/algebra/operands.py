"""Random operands in every form that takes its own path through the algebra."""

from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st

import hama_dask as hd
from tests.support import random_values

FORMS = "memory", "lazy", "persisted", "window", "flipped", "lazy flipped"
# Each dtype compiles its own kernels, so there is one of each kind.
dtypes = st.sampled_from([np.float64, np.float64, np.complex64, np.int8])
extents = st.integers(0, 12)


@dataclass(repr=False)
class Operand:
    matrix: hd.Matrix
    array: np.ndarray
    form: str

    def __repr__(self):
        return f"{self.form} {self.matrix} {self.matrix.chunks}"


@st.composite
def ragged(draw, size):
    cuts = sorted(draw(st.lists(st.integers(0, size), max_size=3)))
    return tuple(np.diff([0, *cuts, size]).tolist())


@st.composite
def operands(draw, shape=None, dtype=None, sparse=None):
    shape = shape or (draw(extents), draw(extents))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    sparse = draw(st.booleans()) if sparse is None else sparse
    array = random_values(rng, shape, dtype or draw(dtypes))
    if sparse:
        array[rng.random(shape) > draw(st.sampled_from([0.3, 0.05, 0.9]))] = 0
    chunks, form = tuple(draw(ragged(size)) for size in shape), draw(st.sampled_from(FORMS))
    return Operand(in_form(array, sparse, form, chunks), array, form)


def in_form(array, sparse, form, chunks):
    if form.endswith("flipped"):
        turned = chunks[::-1] if isinstance(chunks, tuple) else chunks
        return in_form(array.T.copy(), sparse, form[:-8] or "memory", turned).T
    if form == "lazy":
        kind = sp.csr_array if sparse else np.array
        meta = kind(np.empty((0, 0), array.dtype))
        return hd.asmatrix(da.from_array(array, chunks, name=False).map_blocks(kind, meta=meta))
    if form == "persisted":
        return in_form(array, sparse, "lazy", chunks).persist()
    matrix = hd.asmatrix(sp.csr_array(array) if sparse else array, chunks)
    return matrix * True if form == "window" else matrix


def values(matrix):
    """The computed matrix as an ndarray, once its blocks are seen to be what it declares."""
    blocks = matrix.blocks
    grid = dask.base.get_scheduler(collections=[matrix])(dict(blocks.graph), blocks.keys())
    for i, j in blocks.positions():
        _check(grid[i][j], matrix, (matrix.chunks[0][i], matrix.chunks[1][j]))
        if blocks.nnz is not None and (blocks.exact or not blocks.nnz[i, j]):
            assert grid[i][j].nnz == blocks.nnz[i, j]
    result = matrix.compute()
    _check(result, matrix, matrix.shape)
    array = result.toarray() if matrix.is_sparse else result
    joined = np.block([[b.toarray() if matrix.is_sparse else b for b in row] for row in grid])
    np.testing.assert_array_equal(joined, array)
    return array


def _check(block, matrix, shape):
    assert type(block) is (sp.csr_array if matrix.is_sparse else np.ndarray)
    assert (block.shape, block.dtype) == (shape, matrix.dtype)
    if matrix.is_sparse:
        assert len(block.data) == len(block.indices) == block.indptr[-1]
        fresh = sp.csr_array((block.data, block.indices, block.indptr), shape)
        fresh.check_format()
        assert fresh.has_canonical_format


def assert_matches(result, expected):
    """A Matrix or dask array has NumPy's dtype, shape and values."""
    expected = np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    actual = values(result) if isinstance(result, hd.Matrix) else result.compute()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        single = np.finfo(expected.dtype).bits < 64
        np.testing.assert_allclose(actual, expected, *((1e-4, 1e-4) if single else (1e-11, 1e-11)))
