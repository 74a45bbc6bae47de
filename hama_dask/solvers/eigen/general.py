"""The program of ``eigs``: Arnoldi on A, or on an operator that solves with factors.

With a shift σ that is (A - σM)⁻¹M, whose eigenvalues are 1 / (λ - σ); M may then be singular.
With M alone it is M⁻¹A.

A solve's errors are in proportion to its largest part. So where σ is nearly an eigenvalue, as zero
is for a Markov chain, the other values lose their digits. We then move the shift a little, and
search again.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.python_strips import map_stretches
from ...operators.composed import Product, Sum
from ...operators.journal import Journal, State
from ...operators.linop import LinOp
from ..scaling.balancing import balancing, similar
from ..scaling.lengths import length, row_sizes, typical
from ..scaling.safe_range import Scaled
from ..stopping import Reason
from .arnoldi import Arnoldi, combined_lengths
from .factorer import NUDGE, Factorer
from .pencil import DiagonalMatrix
from .request import EigenRequest, Wanted

Array = np.ndarray
# A shift is too near a value if that is this many times nearer than the k-th.
_TOO_NEAR = 1e4
# It then moves by this share of the distance to the k-th value, and so many more values are sought.
_DETOUR, _MORE = 1e-2, 2
# The backward error that the factors' pivots can explain.
_PIVOTED = 1e-10
# Values within this many nudges of the shift are copies of it, so no move would part them.
_COPIES = 10
# If the further values do not reach far enough, this many times as many are sought.
_MORE_GROWTH = 4


def matrix_pairs(wanted: Wanted, dtype: np.dtype, journal: Journal, A: LinOp) -> dict[str, Any]:
    return _by_arnoldi(wanted, dtype, journal, A, A, False)


def pencil_pairs(
    request: EigenRequest, journal: Journal, A: LinOp, M: LinOp | None = None
) -> dict[str, Any]:
    search = _WithFactors(request, journal, A, M)
    found = search.outermost() if request.sigma is None else search.nearest(request.sigma)
    return search.checked(found)


def _by_arnoldi(
    wanted: Wanted, dtype: np.dtype, journal: Journal, A: LinOp, like: LinOp, solves: bool
) -> dict[str, Any]:
    """A is balanced ``like`` an operator that has the same eigenvectors, or itself."""
    wide, answer = np.result_type(dtype, np.float64), np.result_type(dtype, np.complex64)
    matrix = Scaled(A, wide)
    units = balancing(matrix if like is A else Scaled(like, wide))
    method = Arnoldi(journal, similar(matrix, units) if units else matrix, wanted, solves)
    reason = method.run()
    pairs = method.pairs
    locked, mixing = method.basis.vectors.rows(slice(len(method.values))), pairs.mixing
    if units:
        A.comm.each(np.multiply, locked, units, locked)
        mixing = mixing / combined_lengths(locked, mixing)
    worst = np.argmax(pairs.residuals - pairs.tolerances)
    return {
        "reason": reason,
        "history": journal.history,
        "residual": pairs.residuals[worst] / matrix.factor,
        "tolerance": pairs.tolerances[worst] / matrix.factor,
        "values": (pairs.values / matrix.factor).astype(answer),
        "vectors": A.range.make(_mixed, locked, mixing, answer),
    }


def _mixed(rows: Array, mixing: Array, dtype: np.dtype) -> Array:
    out = np.empty((mixing.shape[1], rows.shape[1]), dtype)

    def mix(span: slice) -> None:
        out[:, span] = mixing.T @ rows[:, span]

    map_stretches(mix, *rows.shape[::-1])
    return out


@dataclass
class _Detour(State):
    #: How far the shift has been moved, and how many more values are sought because of that.
    moved: float = 0.0
    more: int = 0


class _WithFactors:
    def __init__(self, request: EigenRequest, journal: Journal, A: LinOp, M: LinOp | None) -> None:
        self.request, self.wanted, self.journal = request, request.wanted, journal
        self.A, self.M, self.standard = A, M or DiagonalMatrix(A.range), M is None
        stiffness, mass = row_sizes(A), row_sizes(self.M)
        #: The size of a typical eigenvalue.
        self.typical = typical(stiffness) / typical(mass)
        stiffness = A.range.make(lambda s, m: np.where(s > 0, s, self.typical * m), stiffness, mass)
        self.sizes = stiffness, mass
        self.factorer = Factorer(request, A.shape[0], hermitian=False)

    def outermost(self) -> dict[str, Any]:
        if (factors := self.factorer.factored(self.M)).singular:
            raise InputError("M is singular, so the largest values are infinite. Give a sigma")
        return self._run(Product(factors, self.A), self.wanted.k)

    def nearest(self, sigma: complex) -> dict[str, Any]:
        saved, wanted = self.journal.keep(self.journal.resume(_Detour) or _Detour()), self.wanted
        most = min(wanted.longest // 2 - 1, self.A.shape[0]) - wanted.k
        nudge = NUDGE * max(self.typical, abs(sigma))
        while True:
            moved, more = saved.moved, saved.more
            factors = self.factorer.factored(Sum([(1.0, self.A), (-(sigma + moved), self.M)]))
            if factors.singular and not moved:
                saved.moved = nudge
                continue
            if factors.singular:
                raise InputError("A and M take the same vector to zero, so every λ is a value")
            found = self._run(Product(factors, self.M), wanted.k + more)
            del factors
            offsets = 1 / found["values"]
            values, distances = sigma + moved + offsets, abs(offsets + moved)
            if wanted.which != "LM":
                return found | {"values": values}
            # In a tie, a real matrix gives the value with the positive imaginary part first.
            order = np.lexsort((-values.imag, distances))[: wanted.k]
            reach = float(distances[order[-1]])
            too_near = reach > max(_COPIES * nudge, _TOO_NEAR * abs(offsets[0]))
            if too_near and not more and most >= 0:
                saved.moved, saved.more = _DETOUR * reach, max(1, min(_MORE, most))
            elif more and abs(offsets[-1]) < reach + moved and more < most:
                # A value that is nearer to σ may lie on its other side.
                saved.more = min(_MORE_GROWTH * more, most)
            else:
                return found | {"values": values[order], "vectors": found["vectors"].rows(order)}

    def _run(self, operator: LinOp, k: int) -> dict[str, Any]:
        wanted = self.wanted.with_solves()
        capacity = min(wanted.capacity + 2 * (k - wanted.k), wanted.longest)
        wanted = replace(wanted, k=min(k, operator.shape[0]), capacity=capacity)
        like = self.A if self.standard else operator
        return _by_arnoldi(wanted, self.request.wide, self.journal, operator, like, True)

    def checked(self, found: dict[str, Any]) -> dict[str, Any]:
        """With each pair's residual in the pencil itself, over the sizes of the rows."""
        values, vectors, errors = found["values"], found["vectors"], []
        if found["reason"] is Reason.CONVERGED and not np.isfinite(values).all():
            raise InputError(f"k is {len(values)}, but there are fewer finite eigenvalues")
        x, ax, mx = (self.A.range.zeros(complex) for _ in range(3))
        for i, value in enumerate(values):
            x.map.comm.each(np.copyto, x, vectors.rows(i))
            self.A.apply(x, ax)
            self.M.apply(x, mx)
            errors.append(length(x.map.make(_weighted, ax, mx, value, *self.sizes)))
        tolerance, worst = max(self.wanted.rtol, _PIVOTED), float(np.max(errors))
        if found["reason"] is Reason.CONVERGED and not worst <= tolerance:
            found["reason"] = Reason.STAGNATION
        answer = np.result_type(self.request.dtype, np.complex64)
        found |= {"values": values.astype(answer), "vectors": vectors.astype(answer)}
        return found | {"residual": worst, "tolerance": tolerance}


def _weighted(ax: Array, mx: Array, value: complex, a_sizes: Array, m_sizes: Array) -> Array:
    sizes = a_sizes + abs(value) * m_sizes
    return (ax - value * mx) / np.where(sizes > 0, sizes, 1)
