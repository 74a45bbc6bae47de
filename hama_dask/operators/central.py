"""Operators that one part applies to a whole vector: a factorisation, or the caller's own code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.vector.elementwise import copy_to
from ..once import once
from .exchange import Exchange
from .linop import LinOp
from .vector import IndexMap, Vector

Array = np.ndarray
#: From a whole vector to a new one.
WholeMap = Callable[[Array], Array]


class Central(LinOp):
    """A square operator for which the first part gathers x, in the order of slots."""

    has_adjoint = False

    def __init__(self, index_map: IndexMap, dtype: Any, function: WholeMap | None) -> None:
        """Only the peer of the first part needs ``function``."""
        super().__init__(index_map, index_map, dtype)
        self.function = function

    @once
    def exchange(self) -> Exchange:
        """Communicates."""
        wanted = [np.arange(0 if part else self.range.size) for part in self.comm.numbers]
        return Exchange.of_slots(self.range, wanted)

    def gather(self, x: Vector) -> Array:
        """A copy of all of x for the peer of the first part, and nothing for the others."""
        return self.exchange.fan_out(x)[0].copy()

    def apply(self, x: Vector, y: Vector) -> None:
        if len(self.comm.peer_of) == 1 and self.function is not None:
            copy_to(y[0], self.function(x[0]))
            return
        whole = self.exchange.fan_out(x)[0]
        if len(whole):
            assert self.function is not None
            whole[...] = self.function(whole)
        self.comm.each(np.ndarray.fill, y, 0)
        self.exchange.fan_in(None, y)


def gathered_array(A: LinOp, dtype: np.dtype) -> Array:
    """A square matrix in the order of slots, for the peer of the first part. Others get no rows."""
    whole = Central(A.range, dtype, None).exchange.fan_out(A.dense_rows(dtype))[0]
    A.comm.endpoint.drop_buffers()
    return whole


class Foreign(LinOp):
    """A SciPy ``LinearOperator``, which gets and gives whole vectors in the caller's order."""

    def __init__(self, range_: IndexMap, domain: IndexMap, operator: Any, adjoint: bool) -> None:
        super().__init__(range_, domain, operator.dtype)
        self.operator, self.has_adjoint = operator, adjoint
        self._sides = [Central(side, self.dtype, None) for side in (domain, range_)]
        self._orders = [side.gather(side.range.indices) for side in self._sides]

    def apply(self, x: Vector, y: Vector) -> None:
        self._call(self.operator, x, y, 0)

    def apply_adjoint(self, x: Vector, y: Vector) -> None:
        self._call(self.operator.H, x, y, 1)

    def _call(self, operator: Any, x: Vector, y: Vector, source: int) -> None:
        inward, outward = self._sides[source].exchange, self._sides[1 - source].exchange
        gathered = inward.fan_out(x)[0]
        if not self.comm.numbers[0]:
            whole = np.empty_like(gathered)
            whole[self._orders[source]] = gathered
            outward.buffers(y).borrowed[0][...] = (operator @ whole)[self._orders[1 - source]]
        self.comm.each(np.ndarray.fill, y, 0)
        outward.fan_in(None, y)
