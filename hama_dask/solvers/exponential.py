"""exp(tA)·b by Arnoldi's method (Saad, 1992), in stretches of time as in Sidje (1998).

With AV = VH + βveᵀ, exp(τA)·v₀ is about V·exp(τH)·e₀. The error is about β times the integral of
that solution's last coordinate, which one more row of H gives. Each basis takes the longest stretch
that the tolerance allows, and serves every wanted time within it.

None of that needs V to be orthonormal. So where products are cheap, each vector is made orthogonal
only to the last two, as in Gaudreault, Rainwater and Tokman (2018), until that costs digits.

Errors are in proportion to the state at the time when they are made, and need not decay as it does.
So a result that they could spoil is found again, in other stretches, until two passes agree.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from ..errors import InputError
from ..kernels.blas import single_threaded_blas
from ..kernels.vector.vectors import magnitude
from ..operators.journal import Journal, State
from ..operators.linop import LinOp
from ..operators.vector import Vector
from .basis import Basis, ShortBasis
from .scaling.safe_range import Scaled
from .stopping import Reason, Stopping

Array = np.ndarray
_EPS = float(np.finfo(float).eps)
# A short basis pays for at least this many rows, with at most this many entries each.
_LONG, _SPARSE = 2000, 200
# It is given up if a result is this many times shorter than the weights that form it.
_CANCELLED = 30
# Where rounding errors of about ε‖tA‖ could reach this share of the result, no pass is tried.
_ROUNDING = 1e-4
# A result may be wrong by this share of it, or so many times rtol. If the problem is stiff, then by
# up to the second share.
_SHARE, _STIFF_SHARE, _TIMES_RTOL = 1e-8, 1e-6, 100
# The passes along a path: one at the caller's tolerance, and two as exact as rounding allows.
_PASSES = 3
# In those two, one stretch may shrink the state only to this share.
_DECAY = 1e-2
# A look at the error costs about as much as a step on this many rows. Small problems still look
# once in the second number of steps.
_LOOK_ROWS, _MOST_STRIDE = 100_000, 8
# A step seldom gains more digits than this, so there is no need to look sooner.
_DIGITS_A_STEP = 2
# The longest stretch is found to within this factor.
_PRECISION = 1.1
# The error grows steeply with the stretch. So where it is within the first factor of the tolerance,
# the next trial differs by only the second; and otherwise by the third.
_NEAR, _FINE_CHANGE, _COARSE_CHANGE = 100, 1.09, 2
# Smaller weights have squares that underflow, so the length of their result means nothing.
_LEAST_WEIGHT = 1e-150


@dataclass
class _Outputs(State):
    y: Vector
    #: The number of the path that is being followed.
    path: int


@dataclass
class _Position(State):
    """How far a path has been followed; and the fields of ``_Integrator`` that say how well."""

    now: Vector
    time: float = 0.0
    #: The length of the last stretch.
    stretch: float | None = None
    passes: int = 0
    errors: float = 0.0
    doubtful: bool = False


def exponential(
    times: Array, size: int, stopping: Stopping, journal: Journal, A: LinOp, b: Vector
) -> dict[str, Any]:
    """``y`` has a row for each time and row of b, in that order. A basis has ``size`` vectors."""
    comm, wide = A.comm, np.result_type(b.dtype, np.float64)
    b = A.range.make(np.atleast_2d, b)
    if not math.isfinite(comm.largest(magnitude, b)):
        raise InputError("b holds NaN or infinity")
    matrix, count = Scaled(A, wide), len(b[0])
    done = journal.resume(_Outputs) or _Outputs(A.range.zeros(b.dtype, len(times) * count), 0)
    y = done.y
    integrator, reason = _Integrator(journal, matrix, size, stopping), None
    # Times of one sign, or on one ray from zero in the complex plane, lie on one path.
    signs = times / np.where(times == 0, 1, abs(times))
    paths = [(c, sign) for c in range(count) for sign in np.unique(signs).tolist()]
    for number in range(done.path, len(paths)):
        column, sign = paths[number]
        on_path = np.flatnonzero(signs == sign)
        stops = {i: abs(times[i]) / matrix.factor for i in on_path[np.argsort(abs(times[on_path]))]}
        outputs = [(stop, y.rows(i * count + column)) for i, stop in stops.items()]
        journal.keep(_Outputs(y, number))
        if reason := integrator.follow(b.rows(column), sign, outputs):
            break
    if not reason and not math.isfinite(comm.largest(magnitude, y)):
        reason = Reason.NAN
    return {"y": y, "reason": reason or Reason.CONVERGED, "history": journal.history}


class _Integrator:
    """Carries the vector ``now`` along a path."""

    def __init__(self, journal: Journal, A: LinOp, size: int, stopping: Stopping) -> None:
        self.journal, self.A, self.comm, self.stopping = journal, A, A.comm, stopping
        self.size, self.now = min(size - 1, A.shape[0]), A.range.zeros(A.dtype)
        short = A.shape[0] >= _LONG and A.entries <= _SPARSE * A.shape[0]
        self.basis = (ShortBasis if short else Basis)(A.range, A.dtype, self.size + 1)
        #: The largest entry of any H so far, which is at most ‖A‖.
        self.norm = 0.0
        #: The fewest steps between two looks at the error.
        self.stride = min(_MOST_STRIDE, 1 + _LOOK_ROWS // A.shape[0])
        #: The passes made along this path, the sum of the errors made on it, and whether a result
        #: of this pass may be wrong.
        self.passes, self.errors, self.doubtful = 0, 0.0, False

    def follow(
        self, b: Vector, sign: complex, outputs: list[tuple[float, Vector]]
    ) -> Reason | None:
        """Fill the outputs of one path, in as many passes as it takes to trust them."""
        place = self.journal.resume(_Position) or _Position(b)
        self.passes, self.errors, self.doubtful = place.passes, place.errors, place.doubtful
        while self.passes < _PASSES:
            reason, place = self._run(sign, place, outputs), _Position(b)
            if reason or not self.doubtful:
                return reason
            self.passes, self.doubtful = self.passes + 1, False
        return Reason.SENSITIVE

    def _store(self, y: Vector, stop: float, out: Vector) -> None:
        """out ← y. Its error is bounded in the first pass, and later measured against the last."""
        comm, stopping = self.comm, self.stopping
        error = self.errors
        size, precision = comm.largest(magnitude, y), np.finfo(out.dtype)
        share = max(_SHARE, _TIMES_RTOL * max(stopping.rtol, float(precision.eps)))
        # A stiff problem loses ε‖tA‖ whether it decays or not.
        share = max(share, min(_STIFF_SHARE, _TIMES_RTOL * _EPS * self.norm * stop))
        if self.passes:
            error = comm.largest(magnitude, y.map.make(np.subtract, y, out))
        underflow = float(precision.tiny / precision.eps)
        self.doubtful |= bool(error > max(share * size, stopping.atol, underflow))
        comm.each(np.copyto, out, y)

    def _run(
        self, sign: complex, place: _Position, outputs: list[tuple[float, Vector]]
    ) -> Reason | None:
        """Go on from ``place``, and fill each of the outputs as its time passes."""
        comm, now, end = self.comm, self.now, outputs[-1][0]
        comm.each(np.copyto, now, place.now)
        time, stretch = place.time, place.stretch or end
        outputs = [(stop, out) for stop, out in outputs if stop > time or not time]
        while outputs:
            if not math.isfinite(unit := comm.largest(magnitude, now)):
                return Reason.NAN
            if not end or unit < np.finfo(float).tiny:
                if time:  # What has decayed until it underflows is zero.
                    comm.each(np.ndarray.fill, now, 0)
                for stop, out in outputs:
                    self._store(now, stop, out)
                break
            if len(self.journal.history) >= self.stopping.maxiter:
                return Reason.LIMIT
            comm.each(np.divide, now, unit, self.basis[0])
            length = self.basis.extend(0)[1]
            left = end - time
            place = _Position(now, time, stretch, self.passes, self.errors, self.doubtful)
            h, whole = self._arnoldi(sign, left if left < 2 * stretch else None, end, place)
            self.norm = max(self.norm, float(abs(h).max()))
            if _EPS * self.norm * end > max(_ROUNDING, self.stopping.rtol):
                return Reason.STAGNATION
            stretch = left if whole else self._longest(h, min(stretch, left), left, end)
            if not stretch:
                return Reason.NAN
            if self.passes:
                stretch = self._shortened(h, stretch, time)
            if not self._evaluate(h, stretch, now):
                # Take this stretch again, and all later ones, with an orthonormal basis.
                comm.each(np.multiply, self.basis[0], unit * length, now)
                del self.basis
                self.basis = Basis(self.A.range, self.A.dtype, self.size + 1)
                continue
            with np.errstate(over="ignore", invalid="ignore"):
                comm.each(np.multiply, now, unit * length, now)
                self.errors += _EPS * (1 + self.norm * stretch) * unit
                self.errors += self.stopping.rtol * stretch / end * comm.largest(magnitude, now)
                while outputs and outputs[0][0] - time <= stretch:
                    stop, out = outputs.pop(0)
                    y = now
                    if stop - time != stretch:
                        self._evaluate(h, stop - time, y := self.basis[self.size])
                        comm.each(np.multiply, y, unit * length, y)
                    self._store(y, stop, out)
            time += stretch
        return None

    def _arnoldi(
        self, sign: complex, left: float | None, end: float, place: _Position
    ) -> tuple[Array, bool]:
        """sign·H with its extra row, and whether that covers the time ``left``, if one is given."""
        basis, h = self.basis, np.zeros((self.size + 1, self.size + 1), self.A.dtype)
        look = self.stride
        for j in range(1, self.size + 1):
            self.A.apply(basis[j - 1], basis[j])
            along, beta = basis.extend(j)
            h[:j, j - 1], h[j, j - 1] = sign * along, 0 if j == self.A.shape[0] else sign * beta
            self.journal.step(1 - place.time / end, place)
            so_far = h[: j + 1, : j + 1]
            if not h[j, j - 1]:
                return so_far, True
            if left and j == look:
                if (excess := self._excess(so_far, left, end)) <= 1:
                    return so_far, True
                look += max(self.stride, int(math.log10(min(excess, 1 / _EPS)) / _DIGITS_A_STEP))
        return h, False

    def _longest(self, h: Array, guess: float, left: float, end: float) -> float:
        """About the longest stretch that meets the tolerance, or 0 if there is none."""
        good, bad, trial = 0.0, math.inf, guess
        while trial and good < left and bad > _PRECISION * good:
            if (excess := self._excess(h, trial, end)) <= 1:
                good = trial
            else:
                bad = trial
            change = _FINE_CHANGE if 1 / _NEAR < excess < _NEAR else _COARSE_CHANGE
            if good and bad < math.inf:
                trial = math.sqrt(good) * math.sqrt(bad)
            elif good:
                trial = min(left, good * change)
            else:
                trial = bad / change
        return good

    def _shortened(self, h: Array, stretch: float, time: float) -> float:
        """A stretch in which the state does not fall below the rounding errors of its start.

        The first is cut by another share in each pass, so that no two make the same errors.
        """
        stretch /= 1 if time else 1 + self.passes / math.pi
        while abs(self.comm.agreed(_first_column(stretch * h[:-1, :-1]))).max() < _DECAY:
            stretch /= 2
        return stretch

    def _excess(self, h: Array, stretch: float, end: float) -> float:
        """The error after ``stretch``, over that stretch's share of the tolerance."""
        with np.errstate(all="ignore"):
            y = abs(_first_column(stretch * h))
            # The integral of an oscillation can vanish by chance, but not with its integrand.
            error = np.maximum(y[-1], y[-2] * abs(h[-1, -2]) * stretch / len(h))
            share = 0 if self.passes else self.stopping.rtol * stretch / end
            excess = error / (max(share, _EPS / 2) * y[:-1].max())
        return float(self.comm.agreed(np.array([excess if np.isfinite(excess) else np.inf]))[0])

    def _evaluate(self, h: Array, stretch: float, out: Vector) -> bool:
        """out ← V·exp(stretch·H)·e₀. Gives False if a short basis has lost digits in that."""
        with np.errstate(all="ignore"):
            weights = self.comm.agreed(_first_column(stretch * h[:-1, :-1]))
        length, largest = self.basis.combine(weights, out), abs(weights).max()
        cancelled = largest > max(_LEAST_WEIGHT, _CANCELLED * length)
        return not (cancelled and isinstance(self.basis, ShortBasis))


def _first_column(h: Array) -> Array:
    """Of exp(h)."""
    if not np.isfinite(h).all():
        return np.full(len(h), np.nan)
    # A run without a team leaves BLAS its threads, which only wait for each other on so small an h.
    with single_threaded_blas():
        return scipy.linalg.expm(h)[:, 0]
