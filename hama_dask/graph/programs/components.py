"""Weak components: each peer joins its own edges into a forest, and the forests are merged.

That takes log₂(peers) exchanges whatever the graph's diameter, for two numbers a vertex in each
peer's memory.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...kernels.graph.forest import number, unite
from ...kernels.sparse.csr import index_dtype
from ...operators.dist_matrix import DistMatrix
from ...operators.journal import Journal
from ...operators.vector import Vector

Array = np.ndarray
# Rows whose edges are listed at a time, so that the list stays in cache.
_ROWS = 1 << 12


def components(as_csr: bool, journal: Journal, A: DistMatrix) -> dict[str, Any]:
    n = A.shape[0]
    parent = np.arange(n, dtype=index_dtype(n))
    for left, right in _csr_edges(A) if as_csr else _edges(A):
        unite(parent, left, right)
    A.comm.merge(parent, lambda own, other: unite(own, np.arange(n, dtype=own.dtype), other))
    number(parent)
    return {"labels": Vector((parent[own].astype(np.int64) for own in A.range.owned), A.range)}


def _edges(A: DistMatrix) -> Iterator[tuple[Array, Array]]:
    for pieces, (down, across) in zip(A.triples(), A.held(), strict=True):
        for rows, columns, _ in pieces:
            yield down[rows], across[columns]


def _csr_edges(A: DistMatrix) -> Iterator[tuple[Array, Array]]:
    for (block, _), own in zip(A.local_rows(), A.range.indices, strict=True):
        for top in range(0, len(own), _ROWS):
            ends = block.indptr[top : top + _ROWS + 1]
            yield (
                np.repeat(own[top : top + _ROWS], np.diff(ends)),
                block.indices[ends[0] : ends[-1]],
            )
