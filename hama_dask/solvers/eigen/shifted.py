"""The factors of K - σM, and what their inertia tells: how many eigenvalues lie below σ."""

from .factorer import NUDGE, Factorer
from .pencil import Pencil

# Wanted values that spread over less than this share of their distance call for a nearer shift.
_CLUSTERED = 0.1
# Ritz values may be well above the eigenvalues, so that shift keeps this share of the distance.
_CAUTION = 1e-3


class Shifted:
    """(K - σM)⁻¹, in the pencil's units."""

    def __init__(
        self, pencil: Pencil, factorer: Factorer, sigma: float, nudged: bool = False
    ) -> None:
        """A σ that proves to be an eigenvalue is moved a little. If ``nudged``, it always is."""
        self.pencil, self._factorer = pencil, factorer
        #: The shift that was asked for. ``sigma`` is the one that was factored.
        self.asked = sigma
        moved = sigma - NUDGE * max(pencil.rows.typical, abs(sigma))
        # Where K and M take the same vector to zero, no shift helps. A lift puts it at infinity.
        trials = (sigma, 0.0), (moved, 0.0), (moved, pencil.lift)
        for shift, lift in trials[nudged:]:
            self.sigma, self._lift = shift, lift
            self.factors = factorer.factored(pencil.shifted(-shift, lift))
            if not self.factors.singular:
                break

    def below(self, value: float) -> int:
        """The number of eigenvalues below ``value``, less the number below σ (Sylvester's law)."""
        here = self.factors.negative
        if here == (0 if value < self.sigma else self.pencil.map.size):
            return 0
        matrix = self.pencil.shifted(-value, self._lift)
        return self._factorer.factored(matrix, self.factors.nbytes).negative - here


def nearer(distance: float, spread: float) -> float | None:
    """How far below the lowest values a shift should lie, if this ``distance`` is far too much."""
    return max(2 * spread, _CAUTION * distance) if spread < _CLUSTERED * distance else None
