"""One part's aggregates: pairs of strongly coupled unknowns, then pairs of those, and so on.

Aggregates are not smoothed. Set-up is then a few passes over the matrix, and copes with jumps and
graphs. The weak cases are anisotropy across the grid, and strong convection.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...kernels.preconditioning import aggregation
from ...kernels.preconditioning.strips import Spans, offsets, on_strips
from ...kernels.sparse.csr import index_dtype
from ...kernels.team import launch
from .prolongation import Prolongation

Array = np.ndarray
# Unknowns that wait for neighbours in other strips are paired in groups of this many times more.
_WIDENING = 4
# Where many unknowns find no partner, aggregates fall short of their size. Below this share of it
# they get one more pass, which makes the cycle cheaper and adds no steps.
_FULL_ENOUGH = 0.65


class Pairing(NamedTuple):
    """How unknowns are paired; see ``pair_up``."""

    #: Aggregates get about 2^passes unknowns.
    passes: int
    #: The least strength of a pair.
    least: float = 0.0
    #: Whether the smoothest vectors have a phase that wanders, as in a magnetic field.
    phases: bool = False
    #: Long rows have no pairs of the least strength, so this share of the median row's best will do
    #: too. Over a half keeps aggregates compact where a part's edge breaks a uniform grid's cubes.
    of_typical: float = 0.55


def aggregate(
    rows: Spans, cuts: Array, diagonal: Array, left_out: Array, pairing: Pairing
) -> tuple[Prolongation, sp.csr_array]:
    """P and PᴴAP. ``diagonal`` has no zeros, and ``cuts`` gives the strips of the rows."""
    whole, enough = None, len(diagonal) / (_FULL_ENOUGH * 2**pairing.passes)
    for done in range(pairing.passes + 1):
        if done == pairing.passes and len(diagonal) <= enough:
            break
        inverse, leaders = np.empty(len(diagonal)), np.empty(len(diagonal), index_dtype(cuts[-1]))
        if whole is None:
            on_strips(aggregation.start_pairing, cuts, diagonal, left_out, inverse, leaders)
        else:
            on_strips(aggregation.continue_pairing, cuts, rows, diagonal, inverse, leaders)
        phases = np.ones(len(diagonal), complex) if pairing.phases else None
        tallies = _pair_up(cuts, (rows, diagonal, inverse, pairing.least), leaders, phases)
        del inverse
        step = led_by(leaders, cuts, tallies)
        step.weights = None if phases is None else phases[:, None]
        rows, diagonal, cuts = step.summed(rows), step.add_up(diagonal), offsets(tallies)
        whole = step if whole is None else whole.followed_by(step)
    assert whole is not None
    return whole, step.without_gaps(rows)


def _pair_up(cuts: Array, given: tuple, leaders: Array, phases: Array | None) -> Array:
    """Fill in the ``leaders``, and give how many each strip has."""
    count, width = len(cuts) - 1, 1
    late, tallies = np.zeros(len(leaders), bool), np.zeros(count, np.int64)
    state = leaders, late, np.empty_like(leaders), cuts[1:] - cuts[:-1], tallies
    while launch(aggregation.pair_up, -(-count // width), width, cuts, *given, state, phases):
        width *= _WIDENING
    return tallies


def led_by(leaders: Array, cuts: Array, tallies: Array) -> Prolongation:
    """The aggregates of these leaders, of which each strip has its tally. They are overwritten."""
    firsts, numbers = offsets(tallies), np.empty_like(leaders)
    on_strips(aggregation.number_leaders, cuts, leaders, firsts, numbers)
    on_strips(aggregation.renumber, cuts, leaders, numbers)
    return Prolongation(leaders, int(firsts[-1]), cuts)
