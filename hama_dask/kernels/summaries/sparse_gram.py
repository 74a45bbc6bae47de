"""Adding XᵀX of a sparse block to the upper triangle of a matrix in double precision."""

import numpy as np
import scipy.sparse as sp

from ..jit import fusing_kernel
from ..sparse.csr import row_slice
from ..sparse.transpose import transposed
from ..views import ONE, Csr, csr_arrays

Array = np.ndarray
# A strip of this many entries stays in cache.
_ENTRIES = 1 << 17


def add_by_pairs(block: sp.csr_array, gram: Array) -> None:
    """Multiply each pair of entries in a row. The work falls as the square of the density."""
    rows = block.shape[0]
    height = max(1, _ENTRIES * rows // max(len(block.data), 1))
    for top in range(0, rows, height):
        strip = row_slice(block, top, min(top + height, rows))
        _add_pairs(csr_arrays(strip, gram.dtype), csr_arrays(transposed(strip), gram.dtype), gram)


@fusing_kernel
def _add_pairs(block: Csr, by_column: Csr, gram: Array) -> None:
    """Column by column, so that the sums of one row of ``gram`` stay in the nearest cache."""
    indptr, indices, data = block
    cursors = indptr[:-1].astype(np.uint64)  # At each row's entry in the present column.
    for j in range(len(gram)):
        sums = gram[j]
        for p in range(by_column[0][j], by_column[0][j + 1]):
            i, value = by_column[1][p], by_column[2][p]
            for q in range(cursors[i], np.uint64(indptr[i + ONE])):
                sums[indices[q]] += value * data[q]
            cursors[i] += ONE
