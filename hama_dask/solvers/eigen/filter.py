"""Chebyshev filters, which spread the wanted end of a spectrum and squeeze the rest.

Lanczos on the filtered matrix needs about as many products as on the matrix itself, but far fewer
steps, and it is the steps that read the whole basis (Fang and Saad, 2012).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...kernels.vector.vectors import recur
from ...operators.vector import Vector

Array = np.ndarray
#: Writes the product of a matrix and the first vector to the second.
Multiply = Callable[[Vector, Vector], None]
# What a filter maps the outermost eigenvalue to. More would waste products, and then digits.
_GROWTH = 10.0
# A step of a higher degree would take too long between checkpoints and reports.
_MOST_DEGREE = 255
# The squeezed interval ends at least this share of the wanted values' spread beyond them.
_LEAST_GAP = 0.1
# Over the squeezed interval of width 2·half, a filter's image differs from a wanted one by at least
# |image| - 1. This stands for that 2, with room for the wanted values themselves.
_WIDTH = 2.5
# An image among the ripples is taken to be this far beyond them, so that it never converges.
_IN_THE_RIPPLES = 1e-100


class Filter(NamedTuple):
    """p(λ) = T((λ - centre) / half), for the Chebyshev polynomial T of an odd degree."""

    degree: int = 1
    centre: float = 0.0
    half: float = 1.0
    #: Whether eigenvalues are wanted on both sides of the squeezed interval.
    two_sided: bool = False

    @classmethod
    def design(cls, best: float, last: float, cut: float, far: float | None) -> "Filter":
        """Keep ``last`` to ``best``; squeeze ``far`` to ``cut``, or else -cut to cut."""
        width = best - (-cut if far is None else far)
        # Wanted values must stand clear of the ripples, which reach p(cut).
        resolved = abs(width) / (2 * _MOST_DEGREE) ** 2
        gap = max(abs(last - cut), _LEAST_GAP * abs(best - last), resolved)
        cut = last - math.copysign(gap, width)
        centre, half = (0.0, cut) if far is None else ((cut + far) / 2, (cut - far) / 2)
        if half * width <= 0:
            return cls()
        degree = min(_MOST_DEGREE, int(math.acosh(_GROWTH) / math.acosh((best - centre) / half)))
        return cls((degree - 1) | 1, centre, half, far is None) if degree > 2 else cls()

    def image(self, values: Array) -> Array:
        if self.degree == 1:
            return values
        return np.cos(self.degree * np.arccos((values - self.centre) / self.half + 0j)).real

    def source(self, images: Array) -> Array:
        """The eigenvalues of these images. Where many share one, that nearest to the wanted."""
        if self.degree == 1:
            return images
        sign = np.where(images < (0 if self.two_sided else -1), -1, 1)
        roots = np.cos(np.arccos(sign * images + 0j) / self.degree).real
        return self.centre + self.half * sign * roots

    def slack(self, images: Array) -> Array:
        """How many times a Ritz pair's residual can be larger without the filter than with it."""
        if self.degree == 1:
            return np.ones(len(images))
        return _WIDTH * abs(self.half) / np.maximum(abs(images) - 1, _IN_THE_RIPPLES)

    def apply(self, product: Multiply, x: Vector, y: Vector, spare: list[Vector]) -> None:
        """y ← p(A)x."""
        if self.degree == 1:
            product(x, y)
            return
        (q, old), comm = spare, x.map.comm
        product(x, q)
        comm.each(recur, 1 / self.half, q, -self.centre / self.half, x, 0.0, y)
        comm.each(np.copyto, old, x)
        for _ in range(self.degree - 1):
            product(y, q)
            comm.each(recur, 2 / self.half, q, -2 * self.centre / self.half, y, -1.0, old)
            y, old = old, y
