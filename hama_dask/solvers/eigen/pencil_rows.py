"""The stiffness and the mass of each row of a pencil, which show its units and its penalties.

A row's *ratio* is its stiffness over its mass: the eigenvalue that it would have by itself.
"""

import math
from typing import NamedTuple

import numpy as np

from ...operators.vector import Vector
from ..scaling.lengths import largest, least_positive

# A row that fixes its unknown is a penalty if it is this much stiffer than all that do not.
_PENALTY = 1e3


class PencilRows(NamedTuple):
    #: Marks the unknowns that are free and have mass. There are no more finite eigenvalues.
    massive: Vector
    #: Each unknown's mass. One that has none gets as much as its stiffness suggests.
    mass: Vector
    #: Each row's ratio, or ``lowest`` if that is more.
    ratios: Vector
    #: The lowest ratio that is not zero, their mean by mass, and the highest but for penalties.
    lowest: float
    typical: float
    highest: float
    #: Marks the penalty rows, if there are any.
    penalties: Vector | None

    @classmethod
    def of(
        cls, stiffness: Vector, mass: Vector, loose: Vector, free: Vector | None
    ) -> "PencilRows":
        """``loose`` marks the rows that do not fix their unknowns, and ``free`` is the pencil's."""
        make, comm = mass.map.make, mass.map.comm
        massive = make(lambda m, at: (m > 0) & at, mass, free or True)
        ratios = make(lambda s, m: np.divide(s, m, np.zeros_like(s), where=m > 0), stiffness, mass)
        lowest = least_positive(ratios)
        lowest = lowest if lowest < math.inf else 1.0
        highest = largest(ratios, loose) or lowest
        stiff, heavy = comm.total(
            lambda s, m, at: (s[at & (m > 0)].sum(), m[at].sum()), stiffness, mass, loose
        )
        marks = make(lambda r, at: ~at & (r > _PENALTY * highest), ratios, loose)
        penalties = marks if comm.largest(np.count_nonzero, marks) else None
        mass = make(lambda s, m: np.where(m > 0, m, s / highest + (s == 0)), stiffness, mass)
        ratios = make(lambda s, m: np.maximum(s / m, lowest), stiffness, mass)
        typical = stiff / heavy if stiff else lowest
        return cls(massive, mass, ratios, lowest, typical, highest, penalties)

    @property
    def rank(self) -> int:
        """How many are ``massive``. Communicates."""
        return int(self.mass.map.comm.total(np.count_nonzero, self.massive))
