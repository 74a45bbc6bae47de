"""``A.product``: a product over the stored entries, with other operations for sum and times."""

from typing import Any

import numpy as np

from ..kernels.sparse import semiring
from ..kernels.sparse.strips import balanced_cuts, uneven_strips
from ..kernels.team import launch
from ..kernels.vector.elementwise import copy_to
from ..kernels.views import csr_arrays, frozen, is_scattered
from ..operators.dist_matrix import DistMatrix
from ..operators.vector import Vector

Array = np.ndarray


class SemiringProduct:
    """The parts' own formats assume sums, as when they halve a diagonal, so this reads plain rows.

    Without ``in_memory`` it keeps no copy, and decodes a piece at a time for each product.
    """

    def __init__(self, A: DistMatrix, in_memory: bool) -> None:
        self.A = A
        #: For each part: the first arguments of ``multiply_rows``, and its first owned column.
        self._rows: list[tuple[tuple[Any, ...], int]] = []
        for block, first in A.local_rows() if in_memory else ():
            cuts = balanced_cuts(block.indptr, uneven_strips(block.nnz))
            scattered = is_scattered(block, np.float64().itemsize) or None
            self._rows.append(((cuts, *csr_arrays(block, block.dtype), scattered), first))

    def apply(self, combiner: int, term: int, x: Vector, y: Vector) -> None:
        """For one vector. Communicates."""
        A, empty, partial = self.A, semiring.identity(combiner, y.dtype), []
        borrowed = A.column_exchange.fan_out(x)
        for k, (halo, pieces) in enumerate(zip(A.row_exchange.halos, A.triples(), strict=True)):
            size, more = len(halo.owned), len(halo.borrowed.positions)
            image = np.empty(size + more, y.dtype) if more else y[k]
            if self._rows:
                arrays, first = self._rows[k]
                codes = map(semiring.as_type, (combiner, term))
                operands = *codes, empty, _held(x[k], borrowed[k], first), image
                launch(semiring.multiply_rows, len(arrays[0]) - 1, *arrays, *operands)
            else:
                image[:], held = empty, _held(x[k], borrowed[k], 0)
                for triples in pieces:
                    semiring.multiply_triples(*map(frozen, triples), combiner, term, held, image)
            if more:
                copy_to(y[k], image[:size])
            partial.append(image[size:])

        def combine(values: Array, places: Array, segment: Any) -> None:
            places = frozen(places.astype(np.int64))
            semiring.combine_into(combiner, frozen(values[:, None]), places, 0, segment[:, None])

        A.row_exchange.fan_in(partial, y, combine)


def _held(owned: Array, borrowed: Array, first: int) -> Array:
    both = borrowed[:first], owned, borrowed[first:]
    return frozen(np.concatenate(both) if len(borrowed) else owned)
