"""The factors of a narrow band whose diagonal gives stable pivots."""

import numpy as np

from ..kernels.direct import band
from ..kernels.direct.front import GENERAL
from ..kernels.team import launch
from ..once import once
from .branch_factors import as_panels
from .factors import BlockDiagonal
from .form import CsrRows, ScaledForm
from .sparse import ScaledFactors

Array = np.ndarray
# On a band that reaches further from the diagonal, fronts are nearly as quick.
_MOST_REACH = 16


def narrow_reach(rows: CsrRows) -> int | None:
    """How far a matrix's entries reach from its diagonal, if it is a narrow band."""
    reaches = np.zeros(rows.strips, np.int64)
    wider = launch(band.count_wider, rows.strips, rows.strips, rows.arrays, _MOST_REACH, reaches)
    return None if wider else int(reaches.max())


class BandFactors(ScaledFactors):
    def __init__(self, form: ScaledForm, reach: int, threshold: float) -> None:
        """They are of no use unless they turn out ``stable``."""
        super().__init__(form)
        rows, general = form.given, form.symmetry == GENERAL
        triangles = np.zeros((1 + general, self.size, reach), self.dtype)
        self._lower, self._upper = triangles[0], triangles[-1]
        self._diagonal = np.zeros(self.size, self.dtype)
        arrays = self._lower, self._diagonal, self._upper
        scales = self.row_scale, self.column_scale
        launch(band.fill, rows.strips, rows.strips, rows.arrays, scales, form.symmetry, *arrays)
        self.stable = band.factor(*arrays, form.symmetry, threshold)
        self.entries = triangles.size + self.size
        self.nbytes = self.entries * self.dtype.itemsize

    def substitute(self, b: Array, turned: bool) -> Array:
        first, second = (self._lower, self.row_scale), (self._upper, self.column_scale)
        (lower, before), (upper, after) = (second, first) if turned else (first, second)
        band.forward(lower, before, *as_panels(b, x := np.empty_like(b)))
        band.backward(upper, self._diagonal, after, self.form.symmetry, *as_panels(x))
        return x

    def correlated(self, z: Array) -> Array:
        roots, x = np.sqrt(self._diagonal), z.copy()
        band.backward(self._upper, roots, self.column_scale, self.form.symmetry, *as_panels(x))
        return x

    def pivots(self) -> BlockDiagonal:
        return BlockDiagonal(self._diagonal, np.zeros(self.size, self.dtype))

    @once
    def _survey(self) -> tuple[float, bool]:
        return self.pivots().survey()

    def smallest_pivot(self) -> float:
        return self._survey[0]

    def is_definite(self) -> bool:
        return self.hermitian and self._survey[1]

    def exchanges(self) -> int:
        return 0
