"""What a method needs of a preconditioner."""

import numpy as np

from ..space import Space, Vector


class Preconditioner:
    """M⁻¹ = I. Subclasses do better."""

    #: Whether M⁻¹r is ``scale``·r, or r where that is None. Methods fuse this into their sweeps.
    diagonal = True
    scale: Vector | None = None

    def __init__(self, space: Space, dtype: np.dtype) -> None:
        self.space = space

    def apply(self, r: Vector, z: Vector) -> None:
        """z ← M⁻¹r."""
        if self.scale is None:
            self.space.each(np.copyto, z, r)
        else:
            self.space.each(np.multiply, self.scale, r, z)
