"""What a method needs of a preconditioner."""

import numpy as np

from ..space import Space, Vector


class Preconditioner:
    """M⁻¹ = I. Subclasses do better.

    With ``definite``, A is Hermitian and the method needs a positive definite M.
    """

    #: Whether M⁻¹r is ``scale``·r, or r where that is None. Methods fuse this into their sweeps.
    diagonal = True
    scale: Vector | None = None
    #: A positive factor of M⁻¹ that ``apply`` leaves out. Krylov methods do not notice it.
    factor = 1.0

    def __init__(self, space: Space, dtype: np.dtype, definite: bool) -> None:
        self.space = space

    def apply(self, r: Vector, z: Vector) -> None:
        """z ← M⁻¹r. Only a diagonal preconditioner may be given one vector as both."""
        if self.scale is None:
            self.space.each(np.copyto, z, r)
        else:
            self.space.each(np.multiply, self.scale, r, z)
