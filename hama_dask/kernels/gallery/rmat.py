"""Rows of a power-law graph, by the R-MAT model (Chakrabarti, Zhan and Faloutsos, 2004)."""

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..sparse.csr import index_dtype, wrap
from .streams import mix, scramble, uniform


def rmat_rows(
    scale: int, edges: int, shares: tuple[float, ...], key: int, rows: slice
) -> sp.csr_array:
    """Some rows of an R-MAT graph. Each row draws its own edges, so no entries are exchanged."""
    shape = rows.stop - rows.start, 1 << scale
    a, b, c, d = shares
    starts = np.zeros(shape[0] + 1, np.int64)
    ones = np.arange(scale + 1)
    expected = edges * (a + b) ** (scale - ones) * (c + d) ** ones
    _rmat_degrees(scale, expected, np.uint64(key), rows.start, starts)
    indices = np.empty(starts[-1], index_dtype(*shape, starts[-1]))
    right = np.array([b / (a + b), d / (c + d)])
    _rmat_targets(scale, right, np.uint64(key), rows.start, starts, indices)
    pattern = sp.csr_array(
        (np.ones(len(indices), bool), indices, starts.astype(indices.dtype)), shape
    )
    pattern.sum_duplicates()
    return wrap(np.ones(pattern.nnz), pattern.indices, pattern.indptr, shape)


@kernel
def _rmat_degrees(
    scale: int, expected: np.ndarray, key: np.uint64, first: int, starts: np.ndarray
) -> None:
    for i in range(len(starts) - 1):
        vertex, ones = scramble(first + i, scale, key), 0
        for bit in range(scale):
            ones += (vertex >> bit) & 1
        # A Poisson count: the arrivals of a unit-rate process before the expected time.
        stream, degree = mix(key + np.uint64(2 * vertex)), 0
        time = -np.log(1.0 - uniform(stream, 0))
        while time < expected[ones]:
            degree += 1
            time -= np.log(1.0 - uniform(stream, degree))
        starts[i + 1] = starts[i] + degree


@kernel
def _rmat_targets(
    scale: int,
    right: np.ndarray,
    key: np.uint64,
    first: int,
    starts: np.ndarray,
    indices: np.ndarray,
) -> None:
    for i in range(len(starts) - 1):
        vertex = scramble(first + i, scale, key)
        stream = mix(key + np.uint64(2 * vertex + 1))
        for edge in range(starts[i + 1] - starts[i]):
            target = np.int64(0)
            for bit in range(scale):
                draw = uniform(stream, edge * scale + bit)
                target |= np.int64(draw < right[(vertex >> bit) & 1]) << bit
            indices[starts[i] + edge] = scramble(target, scale, key)
