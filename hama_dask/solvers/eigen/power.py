"""Powers of a shifted matrix, which spread the wanted edge of a complex spectrum.

Arnoldi on a power takes more products than on the matrix itself, but far fewer steps, and it is the
steps that read the whole basis. The shift lies where the wanted values are the furthest from it.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.vector.vectors import combine
from ...operators.vector import Vector
from .filter import Multiply

Array = np.ndarray
# Primes, so that few values on one circle share an image.
_DEGREES = 13, 11, 7, 5, 3
# How many times a power may raise the first value above the last that is wanted.
_GROWTH = 3e4
# An image of this share of the first one's size competes with it.
_RIVAL = 0.7
# The distances from the wanted edge at which a centre is tried, in widths of the spectrum.
_REACHES = 0.55, 0.7, 1.0
# Values within this factor of 1 need no unit, since their powers stay in range.
_ORDINARY = 1e9


class Power(NamedTuple):
    """p(λ) = ((λ - centre) / unit) to an odd ``degree``."""

    degree: int = 1
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def design(cls, values: Array, k: int, which: str, most: float) -> "Power":
        """Of degree ``most`` or less, for Ritz values of which the first k are wanted."""
        for degree in (degree for degree in _DEGREES if degree <= most):
            if which == "LM":
                top = float(abs(values[0]))
                powers = (
                    [cls(degree, 0.0, 1.0 if 1 / _ORDINARY < top < _ORDINARY else top)]
                    if top
                    else []
                )
            else:
                edge, width = float(values[0].real), float((values[0] - values[-1]).real)
                usable = _REACHES if width and which in ("LR", "SR") else ()
                powers = [cls(degree, edge - reach * width, reach * width) for reach in usable]
            for power in powers:
                sizes = abs(power.image(values))
                apart = sizes.max() <= min(2 * sizes[0], _GROWTH * sizes[:k].min())
                # A power multiplies angles, so a value far off to the side can pass for the best.
                rivals = values[sizes > _RIVAL * sizes[0]]
                safe = power.inverts(values[:k], 0.5) and power.inverts(rivals)
                if apart and (which == "LM" or safe):
                    return power
        return cls()

    def image(self, values: Array) -> Array:
        return ((values - self.centre) / self.unit) ** self.degree

    def source(self, images: Array) -> Array:
        """Of the values with these images, those that reach furthest in the wanted direction."""
        return images if self.degree == 1 else self.centre + self.unit * images ** (1 / self.degree)

    def inverts(self, values: Array, share: float = 1) -> bool:
        """Whether these are the ``source`` of their images, within this share of the safe angle."""
        angles = abs(np.angle((values - self.centre) / self.unit))
        return bool((angles <= share * math.pi / self.degree).all())

    def apply(self, product: Multiply, x: Vector, y: Vector, spare: list[Vector]) -> None:
        """y ← p(A)x."""
        for step in range(self.degree):
            product(x, image := spare[0] if step % 2 else y)
            if self.centre or self.unit != 1:
                x.map.comm.each(combine, -self.centre / self.unit, x, 1 / self.unit, image)
            x = image
