"""Arrays in the form that kernels take them, so that each compiles for few signatures."""

import numpy as np
import scipy.sparse as sp
from numpy.lib.stride_tricks import as_strided

#: The indptr, indices and values of a CSR block.
Csr = tuple[np.ndarray, np.ndarray, np.ndarray]

# Numba makes a float of an unsigned index plus a plain integer.
ZERO, ONE = np.uint64(0), np.uint64(1)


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
    if block.shape[1] * nbytes < 1 << 20 or len(block.indices) < 1 << 14:
        return False
    middle = len(block.indices) // 2
    stretch = np.sort(block.indices[middle : middle + 1024])
    return bool(np.count_nonzero(np.diff(stretch) > 2) > len(stretch) / 4)
