"""The arguments, and the run, that ``eigsh``, ``eigs``, ``svds`` and ``pca`` share."""

from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from ..blocks.budget import budget
from ..blocks.machine import process_count
from ..bsp import resident
from ..bsp.composition import Composition
from ..bsp.inputs import Input
from ..errors import ConvergenceError, InputError
from ..matrix.inputs import axes_of, labels_along
from ..matrix.labels import UNLABELLED
from ..matrix.matching import aligned_to, with_one_order
from ..matrix.remembered import labelled
from ..solvers.eigen.request import EigenRequest, Wanted
from ..solvers.stopping import Reason
from . import arguments
from .operands import (
    Callback,
    Linear,
    companion,
    composed,
    linear_operand,
    operand,
    require_adjoint,
    require_room,
    spare_bytes,
)
from .result import ADVICE

# The vectors that a slow search may add. Beyond that, its small dense problems dominate.
_GROWTH = 200
# The default tolerance, and that for a matrix in single precision.
_RTOL, _SINGLE_RTOL = 1e-10, 1e-6
# The default limit: this many steps for each row, but at least the second number.
_STEPS_A_ROW, _LEAST_STEPS = 10, 10_000
# Vectors that are held beside the basis and the k results: for work, for work on the long side of
# svds, and for the statistics of pca's columns.
_WORK, _LONG_WORK, _STATISTICS = 4, 3, 10
# The basis needs 2k + 2 vectors for the last check, and two more to make progress.
_LEAST_SPARE = 4
# Multigrid needs about half as much again as LOBPCG, and saves more than keeping the matrix would.
_WITH_MULTIGRID = 1.5
# A product is costly if it reads as much as 2k vectors and so many more.
_COSTLY = 60
_ADVICE = ADVICE | {
    Reason.LIMIT: "it reached the iteration limit, before it met the tolerance or before it could "
    "rule out repeated values. Raise maxiter, or loosen rtol",
    Reason.STAGNATION: "rounding keeps the residual from falling, so a value may be wrong. If rtol "
    "is very small, loosen it. If the wanted values are tiny beside the largest, eliminate any "
    'penalty rows, or use eigsh with which="SA" or sigma and room in the budget (hama.memory)',
    Reason.STALL: "the method stalled. For elasticity, give the "
    "rigid-body modes as near_nullspace; for a tight cluster of values, give a sigma near it",
    Reason.SENSITIVE: "the matrix is so far from normal that rounding alone moves these values "
    "too far. They are exact only for a matrix near A. If a change of variables makes A nearly "
    "symmetric, as it does for convection in a steady wind, make that change first",
}


class _BasisRule(NamedTuple):
    """The basis has ``each`` vectors for each value, and ``spare`` more."""

    each: int
    spare: int
    #: The lowest degree of filter that saves time.
    least_degree: int


# With cheap products, reading the basis dominates, so it is short and filters pay early. With
# costly ones a long basis saves products, and a filter, which wastes some, pays late.
_CHEAP_PRODUCTS, _COSTLY_PRODUCTS = _BasisRule(2, 24, 5), _BasisRule(3, 60, 41)


class SpectralCall:
    """Arguments that are checked before any work is done."""

    def __init__(
        self, name: str, A: Any, k: int, rtol: float | None, maxiter: int | None, seed: int
    ) -> None:
        self.name = name
        #: Whether singular values are wanted, so that a step multiplies by both A and Aᴴ.
        self.singular = name in ("svds", "pca")
        self.matrix = matrix = (operand if name == "pca" else linear_operand)(
            A, not self.singular, "; hd.svds takes any shape"
        )
        if self.singular:
            require_adjoint(matrix, name)
        else:
            self.matrix = with_one_order(matrix)
        self.k, self.n = arguments.whole(k, "k", 1), min(matrix.shape)
        if self.k > self.n:
            raise InputError(f"k is {k}, but a matrix of shape {matrix.shape} has only {self.n}")
        self.dtype = matrix.dtype if matrix.dtype.kind in "fc" else np.dtype(np.float64)
        default = _SINGLE_RTOL if np.finfo(self.dtype).bits == 32 else _RTOL
        self.rtol = arguments.non_negative(default if rtol is None else rtol, "rtol")
        most = max(_STEPS_A_ROW * self.n, _LEAST_STEPS) if maxiter is None else maxiter
        self.maxiter = arguments.whole(most, "maxiter", 0)
        self.seed = arguments.whole(seed, "seed", 0) % (1 << 30)

    def run(self, method: Any, which: str, callback: Callback | None, *more: Any) -> dict[str, Any]:
        operator, wanted = self.lay_out(which)
        return resident.run(operator, partial(method, wanted, self.dtype, *more), {}, callback)

    def beside(self, **named: Any) -> dict[str, Linear]:
        """The further operators that were given, in the order of the matrix's labels."""
        axes = axes_of(self.matrix)
        others = {
            name: linear_operand(aligned_to(axes, x, f"the matrix and {name}"), False)
            for name, x in named.items()
            if x is not None
        }
        if "M" in others and others["M"].dtype.kind in "fc":
            self.dtype = np.result_type(self.dtype, others["M"].dtype)
        return others

    def run_on_pencil(
        self,
        method: Any,
        which: str,
        callback: Callback | None,
        others: dict[str, Linear],
        vectors: dict[str, Input],
        need: float,
        **asked: Any,
    ) -> dict[str, Any]:
        """``method`` gets a request with what is ``asked``. Its vectors ``need`` these bytes."""
        inputs = sum(x.nbytes for x, _, _ in vectors.values())
        reserved = need and inputs + _WITH_MULTIGRID * need
        operator, wanted = self.lay_out(which, reserved)
        operators, taken = {}, inputs
        for name, other in others.items():
            operators[name] = companion(other, operator, name, reserved + taken - inputs)
            taken += operators[name].nbytes
        require_room(taken + need, f"{self.name} with k={self.k}", operator)
        room = spare_bytes(operator) - taken
        asked |= {"room": room, "process_room": min(budget(), room / process_count())}
        program = partial(method, EigenRequest(wanted, self.dtype, **asked))
        return resident.run(operator, program, vectors, callback, operators=operators)

    def lay_out(self, which: str, reserved: float = 0) -> tuple[Composition, Wanted]:
        """The matrix in parts, and the Lanczos basis that suits it and the budget.

        ``reserved`` is the bytes that another method would need beside the matrix.
        """
        k, n = self.k, self.n
        itemsize, what = np.result_type(self.dtype, np.float64).itemsize, f"{self.name} with k={k}"
        other = (k + _WORK) * n * itemsize
        if self.singular:
            other += ((k + _LONG_WORK) * max(self.matrix.shape) + _STATISTICS * n) * itemsize
        least = 2 * k + _LEAST_SPARE
        require_room(need := other + least * n * itemsize, what)
        operator = composed(
            self.matrix, not self.singular, self.maxiter, reserved=max(need, reserved)
        )
        require_room(need, what, operator)

        cost = (1 + self.singular) * operator.entries / n
        rule = _COSTLY_PRODUCTS if cost > 2 * k + _COSTLY or operator.streamed else _CHEAP_PRODUCTS
        capacity = rule.each * k + rule.spare
        fitting = int((spare_bytes(operator) - other) / n / itemsize)
        sizes = (max(least, min(size, n + 1, fitting)) for size in (capacity, capacity + _GROWTH))
        capacity, longest = sizes
        return operator, Wanted(
            k, which, self.rtol, self.maxiter, capacity, longest, rule.least_degree, self.seed
        )

    def real_array(self, values: np.ndarray) -> da.Array:
        """In the precision of the result."""
        return da.from_array(values.astype(np.finfo(self.dtype).dtype), name=False)

    def with_labels(self, vectors: da.Array, axis: int = 0) -> da.Array:
        """Columns with the labels of the matrix's rows, or rows with those of its columns."""
        return labelled(vectors, *[UNLABELLED] * axis, labels_along(self.matrix, axis).read())

    def checked(self, found: dict[str, Any], result: Any) -> Any:
        if found["reason"] is not Reason.CONVERGED:
            raise ConvergenceError(
                f"{self.name} stopped with residual {found['residual']:.3g} against a tolerance of "
                f"{found['tolerance']:.3g}: {_ADVICE[found['reason']]}.",
                result,
            )
        return result
