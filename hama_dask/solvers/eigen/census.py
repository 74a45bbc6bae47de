"""The proof that Lanczos with factors has missed no value (Grimes, Lewis and Simon, 1994).

The inertia of K - sM counts the eigenvalues below s. That of σ comes with Lanczos's own factors, so
one more factorisation for each side of σ counts the values within some *reach* of it. The search
goes on until it has found as many.

Lanczos seeks no copies of the k-th value, so the reach ends just short of that.
"""

import math

from ...errors import BudgetError
from ..stopping import Reason
from .accuracy import TIGHT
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
        return _count(lanczos, shifted)
    except BudgetError:
        return lanczos.run()


def _count(lanczos: Lanczos, shifted: Shifted) -> Reason:
    shares = [_NARROW, _WIDE]
    while shares:
        if _is_at_the_shift(lanczos, shifted):
            return Reason.CONVERGED
        if (reach := _just_short(lanczos, shifted, shares[0])) is None:
            return lanczos.run()
        ends = (shifted.sigma + side * reach for side in _SIDES[lanczos.wanted.which])
        if reason := _find_all(lanczos, reach, sum(abs(shifted.below(end)) for end in ends)):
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


def _last_value(lanczos: Lanczos, shifted: Shifted) -> float:
    """The k-th, as an eigenvalue of the pencil."""
    image = float(lanczos.values[-1] - lanczos.wanted.centre)
    return shifted.sigma + 1 / image if image else math.inf


def _is_at_the_shift(lanczos: Lanczos, shifted: Shifted) -> bool:
    """Whether the k-th value is σ itself, so that none can be nearer."""
    size = max(shifted.pencil.rows.typical, abs(shifted.asked))
    near = abs(_last_value(lanczos, shifted) - shifted.asked) <= TIGHT * size
    return bool(near and lanczos.wanted.merit(lanczos.values[-1]) > 0)


def _just_short(lanczos: Lanczos, shifted: Shifted, share: float) -> float | None:
    """A reach a little short of the k-th value, unless another value lies too near it."""
    if not (merits := lanczos.wanted.merit(lanczos.values))[-1] > 0:
        return None
    # The margin is that share of the value or of its distance from σ, but more than rounding.
    distances, last = 1 / merits, _last_value(lanczos, shifted)
    margin = share * (min(abs(last), distances[-1]) + _NARROW * shifted.pencil.rows.typical)
    short = distances[-1] - distances
    if margin >= distances[-1] or ((_COPY * margin < short) & (short < 2 * margin)).any():
        return None
    return distances[-1] - margin
