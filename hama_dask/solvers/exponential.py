"""exp(tA)·b by Arnoldi's method (Saad, 1992), in stretches of time as in Sidje (1998).

With AV = VH + βveᵀ, exp(τA)·v₀ is about V·exp(τH)·e₀. The error is about β times the integral of
that solution's last coordinate, which one more row of H gives. Each basis takes the longest stretch
that the tolerance allows, and serves every wanted time within it.

None of that needs V to be orthonormal. So where products are cheap, each vector is made orthogonal
only to the last two, as in Gaudreault, Rainwater and Tokman (2018), until that costs digits.
"""

import math
from typing import Any

import numpy as np
import scipy.linalg

from ..errors import InputError
from ..kernels.vector.vectors import magnitude
from ..operators.journal import Journal
from ..operators.linop import LinOp
from ..operators.vector import Vector
from .basis import Basis, ShortBasis
from .scaling import Scaled
from .stopping import Reason, Stopping

Array = np.ndarray
_EPS = float(np.finfo(float).eps)
# A short basis pays for at least this many rows, with at most this many entries each.
_LONG, _SPARSE = 2000, 200
# It is given up if a result is this many times shorter than the weights that form it.
_CANCELLED = 30
# Rounding errors of about ε‖tA‖ may reach this share of the result.
_ROUNDING = 1e-4


def exponential(
    times: Array, size: int, stopping: Stopping, journal: Journal, A: LinOp, b: Vector
) -> dict[str, Any]:
    """``y`` has a row for each time and row of b, in that order. A basis has ``size`` vectors."""
    comm, wide = A.comm, np.result_type(b.dtype, np.float64)
    b = A.range.make(np.atleast_2d, b)
    if not math.isfinite(comm.largest(magnitude, b)):
        raise InputError("b holds NaN or infinity")
    matrix, count, resumed = Scaled(A, wide), len(b[0]), journal.resumed
    y = resumed.get("y") or A.range.zeros(b.dtype, len(times) * count)
    march, reason = _March(journal, matrix, size, stopping), None
    # Times of one sign, or on one ray from zero in the complex plane, lie on one path.
    signs = times / np.where(times == 0, 1, abs(times))
    paths = [(c, sign) for c in range(count) for sign in np.unique(signs).tolist()]
    for number in range(resumed.get("path", 0), len(paths)):
        column, sign = paths[number]
        comm.each(np.copyto, march.now, resumed.pop("now", None) or b.rows(column))
        on_path = np.flatnonzero(signs == sign)
        stops = {i: abs(times[i]) / matrix.factor for i in on_path[np.argsort(abs(times[on_path]))]}
        outputs = [(stop, y.rows(i * count + column)) for i, stop in stops.items()]
        if reason := march.run(sign, resumed.pop("time", 0.0), outputs, {"y": y, "path": number}):
            break
    if not reason and not math.isfinite(comm.largest(magnitude, y)):
        reason = Reason.NAN
    return {"y": y, "reason": reason or Reason.CONVERGED, "history": journal.history}


class _March:
    """Carries the vector ``now`` along a path."""

    def __init__(self, journal: Journal, A: LinOp, size: int, stopping: Stopping) -> None:
        self.journal, self.A, self.comm, self.stopping = journal, A, A.comm, stopping
        self.size, self.now = min(size - 1, A.shape[0]), A.range.zeros(A.dtype)
        short = A.shape[0] >= _LONG and A.entries <= _SPARSE * A.shape[0]
        self.basis = (ShortBasis if short else Basis)(A.range, A.dtype, self.size + 1)
        #: The largest entry of any H so far, which is at most ‖A‖.
        self.norm = 0.0
        # Looking at the error should cost a small part of the steps between.
        self.stride = 1 + min(7, 100_000 // A.shape[0])

    def run(
        self, sign: complex, time: float, outputs: list[tuple[float, Vector]], state: dict[str, Any]
    ) -> Reason | None:
        """Go on from ``time``, and fill each of the outputs as its time passes."""
        comm, now, end = self.comm, self.now, outputs[-1][0]
        outputs, stretch = [(stop, out) for stop, out in outputs if stop > time or not time], end
        while outputs:
            if not math.isfinite(unit := comm.largest(magnitude, now)):
                return Reason.NAN
            if not end or unit < np.finfo(float).tiny:
                for _, out in outputs:  # What has decayed until it underflows is zero.
                    comm.each(np.multiply, now, 0 if time else 1, out)
                break
            if len(self.journal.history) >= self.stopping.maxiter:
                return Reason.LIMIT
            comm.each(np.divide, now, unit, self.basis[0])
            length = self.basis.extend(0)[1]
            left, saved = end - time, {**state, "now": now, "time": time}
            h, whole = self._arnoldi(sign, left if left < 2 * stretch else None, end, saved)
            self.norm = max(self.norm, float(abs(h).max()))
            if _EPS * self.norm * end > max(_ROUNDING, self.stopping.rtol):
                return Reason.STAGNATION
            stretch = left if whole else self._longest(h, min(stretch, left), left, end)
            if not stretch:
                return Reason.NAN
            if not self._evaluate(h, stretch, now):
                comm.each(np.multiply, self.basis[0], unit * length, now)
                del self.basis
                self.basis = Basis(self.A.range, self.A.dtype, self.size + 1)
                continue
            with np.errstate(over="ignore", invalid="ignore"):
                comm.each(np.multiply, now, unit * length, now)
                while outputs and outputs[0][0] - time <= stretch:
                    stop, out = outputs.pop(0)
                    if stop - time == stretch:
                        comm.each(np.copyto, out, now)
                    else:
                        self._evaluate(h, stop - time, spare := self.basis[self.size])
                        comm.each(np.multiply, spare, unit * length, out)
            time += stretch
        return None

    def _arnoldi(
        self, sign: complex, left: float | None, end: float, state: dict[str, Any]
    ) -> tuple[Array, bool]:
        """sign·H with its extra row, and whether that covers the time ``left``, if one is given."""
        basis, h = self.basis, np.zeros((self.size + 1, self.size + 1), self.A.dtype)
        for j in range(1, self.size + 1):
            self.A.apply(basis[j - 1], basis[j])
            along, beta = basis.extend(j)
            h[:j, j - 1], h[j, j - 1] = sign * along, 0 if j == self.A.shape[0] else sign * beta
            self.journal.step(1 - state["time"] / end, **state)
            so_far = h[: j + 1, : j + 1]
            if not h[j, j - 1]:
                return so_far, True
            if left and j % self.stride == 0 and self._excess(so_far, left, end) <= 1:
                return so_far, True
        return h, False

    def _longest(self, h: Array, guess: float, left: float, end: float) -> float:
        """About the longest stretch that meets the tolerance, or 0 if there is none."""
        good, bad, trial = 0.0, math.inf, guess
        while trial and good < left and bad > 1.1 * good:
            if (excess := self._excess(h, trial, end)) <= 1:
                good = trial
            else:
                bad = trial
            if good and bad < math.inf:
                trial = math.sqrt(good) * math.sqrt(bad)
            elif good:
                trial = min(left, good * (1.09 if excess > 0.01 else 1.5))
            else:
                trial = bad / (1.09 if excess < 100 else 2)
        return good

    def _excess(self, h: Array, stretch: float, end: float) -> float:
        """The error after ``stretch``, over that stretch's share of the tolerance."""
        with np.errstate(all="ignore"):
            y = abs(_first_column(stretch * h))
            # The integral of an oscillation can vanish by chance, but not with its integrand.
            error = np.maximum(y[-1], y[-2] * abs(h[-1, -2]) * stretch / len(h))
            excess = error / (max(self.stopping.rtol * stretch / end, _EPS / 2) * y[:-1].max())
        return float(self.comm.agreed(np.array([excess if np.isfinite(excess) else np.inf]))[0])

    def _evaluate(self, h: Array, stretch: float, out: Vector) -> bool:
        """out ← V·exp(stretch·H)·e₀. Gives False if a short basis has lost digits in that."""
        with np.errstate(all="ignore"):
            weights = self.comm.agreed(_first_column(stretch * h[:-1, :-1]))
        length, largest = self.basis.combine(weights, out), abs(weights).max()
        return not (isinstance(self.basis, ShortBasis) and 1e-150 < largest > _CANCELLED * length)


def _first_column(h: Array) -> Array:
    """Of exp(h)."""
    return scipy.linalg.expm(h)[:, 0] if np.isfinite(h).all() else np.full(len(h), np.nan)
