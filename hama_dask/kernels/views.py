"""Arrays in the form that kernels take them, so that each compiles for few signatures."""

import numpy as np
import scipy.sparse as sp
from numpy.lib.stride_tricks import as_strided

#: The indptr, indices and values of a CSR block.
Csr = tuple[np.ndarray, np.ndarray, np.ndarray]

# Numba makes a float of an unsigned index plus a plain integer.
ZERO, ONE = np.uint64(0), np.uint64(1)
# The bytes that a core's own cache holds; and the entries below which a walk is over too soon for
# its misses to matter.
_CACHE_BYTES, _FEW_ENTRIES = 1 << 20, 1 << 14
# A sample of this many entries is scattered if over this share of them have no other within so
# many columns. In a band or a mesh, nearly all have.
_SAMPLE, _ISOLATED_SHARE, _NEAR = 1024, 0.25, 2


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Inputs may be read-only, which to Numba is another type."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def unsigned(indices: np.ndarray) -> np.ndarray:
    """Unsigned indices spare Numba's test for negative ones."""
    return indices.view(f"u{indices.itemsize}")


def raw(values: np.ndarray) -> np.ndarray:
    """Values as plain bits, so that a kernel which only moves them compiles once for each size."""
    return unsigned(values) if values.itemsize < 16 else values


def csr_arrays(block: sp.csr_array, dtype: np.dtype, index: np.dtype | None = None) -> Csr:
    index = index or block.indices.dtype
    return (
        frozen(unsigned(block.indptr.astype(index, copy=False))),
        frozen(unsigned(block.indices.astype(index, copy=False))),
        frozen(block.data.astype(dtype, copy=False)),
    )


def row_stride(block: np.ndarray) -> int | None:
    """Items from one row to the next, if each row is contiguous and they do not overlap."""
    if not block.flags.aligned:
        return None
    if block.flags.c_contiguous:
        return block.shape[1]
    stride, rest = divmod(block.strides[0], block.itemsize)
    contiguous = block.shape[1] == 1 or block.strides[1] == block.itemsize
    return stride if contiguous and not rest and stride >= block.shape[1] else None


def is_turned(block: np.ndarray) -> bool:
    """Whether a block's columns are contiguous, and its rows are not."""
    return row_stride(block) is None and row_stride(block.T) is not None


def flat(block: np.ndarray) -> tuple[np.ndarray, int]:
    """The memory under a block that has a ``row_stride``, and that stride.

    Loops over slices of it vectorise, which loops over a strided 2-D array do not.
    """
    stride = row_stride(block)
    assert stride is not None
    if block.flags.c_contiguous:
        return block.reshape(-1), stride
    size = (len(block) - 1) * stride + block.shape[1]
    return as_strided(block, (size,), (block.itemsize,)), stride


def is_scattered(block: sp.csr_array, nbytes: int) -> bool:
    """Whether a walk along the entries would miss the cache, touching ``nbytes`` for each column.

    Asking ahead for memory helps such a walk greatly, and only slows any other.
    """
    if block.shape[1] * nbytes < _CACHE_BYTES or len(block.indices) < _FEW_ENTRIES:
        return False
    middle = len(block.indices) // 2
    stretch = np.sort(block.indices[middle : middle + _SAMPLE])
    return bool(np.count_nonzero(np.diff(stretch) > _NEAR) > _ISOLATED_SHARE * len(stretch))
