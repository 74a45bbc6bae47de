"""Seeing on the team that a caller's CSR arrays are canonical already, as they mostly are."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..team import launch, strip_count, strip_range, team_size
from ..views import frozen
from .csr import value_dtype, wrap

Array = np.ndarray
u64 = np.uint64


def if_canonical(matrix: Any) -> sp.csr_array | None:
    """A block over a CSR matrix's own arrays; or None, and then ``canonical`` must look."""
    if team_size() == 1 or matrix.ndim != 2:
        return None
    arrays = indptr, columns, values = matrix.indptr, matrix.indices, matrix.data
    if not all(type(a) is np.ndarray and a.ndim == 1 and a.flags.c_contiguous for a in arrays):
        return None
    plain = indptr.dtype == columns.dtype in (np.int32, np.int64)
    if not plain or values.dtype != value_dtype(values.dtype) or len(indptr) != matrix.shape[0] + 1:
        return None
    if indptr[0] or not indptr[-1] == len(columns) == len(values):
        return None
    count = strip_count(len(columns))
    faulty = launch(_has_fault, count, count, frozen(indptr), frozen(columns), matrix.shape[1])
    return None if faulty else wrap(values, columns, indptr, matrix.shape)


@kernel
def _has_fault(strip: int, count: int, indptr: Array, columns: Array, width: int) -> bool:
    """In sorted rows, a column fails to rise only where a row begins."""
    first, last = strip_range(strip, count, len(indptr) - 1)
    begin, falls = indptr[first], 0
    for i in range(u64(first), u64(last)):
        start, end = indptr[i], indptr[i + u64(1)]
        if not 0 <= start <= end <= len(columns):
            return True
        if start < end:
            if columns[u64(start)] < 0 or columns[u64(end - 1)] >= width:
                return True
            falls -= start > begin and columns[u64(start)] <= columns[u64(start - 1)]
    own = columns[begin : indptr[last]]
    later = own[1:]
    for k in range(len(later)):
        falls += later[k] <= own[k]
    return falls != 0
