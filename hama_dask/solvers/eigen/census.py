"""The proof that Lanczos with factors has missed no value (Grimes, Lewis and Simon, 1994).

The inertia of K - sM counts the eigenvalues below s. That of σ comes with Lanczos's own factors, so
one more factorisation for each side of σ counts the values within some *reach* of it. The search
goes on until it has found as many.

The first reach lies in a wide gap soon after the k-th value. No eigenvalue is near it, so factors
of single precision can count, in about half the time. But Lanczos seeks no copies of values that
are not wanted, so that count may never be met. The reach is then put just short of the k-th value.
"""

import math

import numpy as np

from ...errors import BudgetError
from ..stopping import Reason
from .accuracy import EVIDENT, TIGHT
from .lanczos import Lanczos
from .shifted import Shifted

# A reach ends this share short of the k-th value. If rounding spoils that count, then the second.
_NARROW, _WIDE = 1e-6, 1e-3
# Values that differ by this share of such a margin are copies of each other.
_COPY = 0.01
_SIDES = {"LM": (1, -1), "LA": (1,), "SA": (-1,)}


def run_and_count(lanczos: Lanczos, shifted: Shifted) -> Reason:
    """Where no count can be had, Lanczos rules out further values by itself."""
    if reason := lanczos.find_enough():
        return reason
    try:
        if gap := _in_a_gap(lanczos, shifted):
            reach, unwanted = gap
            count = _count(lanczos, shifted, reach, rough=True) - unwanted
            if reason := _find_all(lanczos, reach, count):
                return reason
        return _count_short(lanczos, shifted)
    except BudgetError:
        return lanczos.run()


def _count_short(lanczos: Lanczos, shifted: Shifted) -> Reason:
    shares = [_NARROW, _WIDE]
    while shares:
        if _is_at_the_shift(lanczos, shifted):
            return Reason.CONVERGED
        if (reach := _just_short(lanczos, shifted, shares[0])) is None:
            return lanczos.run()
        if reason := _find_all(lanczos, reach, _count(lanczos, shifted, reach, rough=False)):
            return reason
        # Lanczos sees no more. Either the k-th value is now a better one, or the count is wrong.
        if lanczos.wanted.merit(lanczos.values[-1]) <= 1 / reach:
            del shares[0]
    return Reason.STAGNATION


def _find_all(lanczos: Lanczos, reach: float, count: int) -> Reason | None:
    """Search until ``count`` values within reach are found. None if Lanczos sees no more."""
    while (lanczos.wanted.merit(lanczos.ever_locked) > 1 / reach).sum() < count:
        if reason := lanczos.round():
            return None if reason is Reason.CONVERGED else reason
    return Reason.CONVERGED


def _count(lanczos: Lanczos, shifted: Shifted, reach: float, rough: bool) -> int:
    ends = (shifted.sigma + side * reach for side in _SIDES[lanczos.wanted.which])
    return sum(abs(shifted.below(end, rough)) for end in ends)


def _last_value(lanczos: Lanczos, shifted: Shifted) -> float:
    """The k-th, as an eigenvalue of the pencil."""
    image = float(lanczos.values[-1] - lanczos.wanted.centre)
    return shifted.sigma + 1 / image if image else math.inf


def _is_at_the_shift(lanczos: Lanczos, shifted: Shifted) -> bool:
    """Whether the k-th value is σ itself, so that none can be nearer."""
    size = max(shifted.pencil.rows.typical, abs(shifted.asked))
    near = abs(_last_value(lanczos, shifted) - shifted.asked) <= TIGHT * size
    return bool(near and lanczos.wanted.merit(lanczos.values[-1]) > 0)


def _margin(lanczos: Lanczos, shifted: Shifted, share: float) -> float:
    """That share of the k-th value or of its distance from σ, but more than rounding."""
    last = _last_value(lanczos, shifted)
    size = min(abs(last), abs(last - shifted.sigma))
    return share * (size + _NARROW * shifted.pencil.rows.typical)


def _in_a_gap(lanczos: Lanczos, shifted: Shifted) -> tuple[float, int] | None:
    """A reach that is far from any value, and how many of the runners-up lie within it."""
    last = lanczos.wanted.merit(lanczos.values[-1])
    merits, residuals = lanczos.wanted.merit(lanczos.runners_up[0]), lanczos.runners_up[1]
    # One may be passed if it is surely an eigenvalue, and surely no better than the k-th.
    passable = (residuals <= EVIDENT * merits) & (merits + residuals < last)
    merits = np.append(last, merits[: np.logical_and.accumulate(passable).sum() + 1])
    gaps = np.diff(distances := 1 / merits[merits > 0])
    if not len(gaps) or _is_at_the_shift(lanczos, shifted):
        return None
    # The further it lies, the likelier it is to take in a copy that Lanczos has not seen.
    at = int(np.argmax(gaps >= gaps.max() / 2))
    wide = gaps[at] / 2 > _margin(lanczos, shifted, _WIDE)
    return (distances[at] + gaps[at] / 2, at) if wide else None


def _just_short(lanczos: Lanczos, shifted: Shifted, share: float) -> float | None:
    """A reach a little short of the k-th value, unless another value lies too near it."""
    if not (merits := lanczos.wanted.merit(lanczos.values))[-1] > 0:
        return None
    distances, margin = 1 / merits, _margin(lanczos, shifted, share)
    short = distances[-1] - distances
    if margin >= distances[-1] or ((_COPY * margin < short) & (short < 2 * margin)).any():
        return None
    return distances[-1] - margin
