"""The form in which a sparse matrix is factored: its symmetry, its scaling and its rows' order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from ..errors import InputError
from ..kernels.direct import inspection
from ..kernels.direct.front import GENERAL, HERMITIAN, SYMMETRIC
from ..kernels.python_strips import map_strips
from ..kernels.sparse.blocks import cut
from ..kernels.sparse.csr import block_nbytes, wrap
from ..kernels.sparse.strips import uneven_strips
from ..kernels.sparse.transpose import count_columns, room_for_transpose, scatter_rows
from ..kernels.team import launch, strip_count
from ..kernels.vector import elementwise
from ..kernels.vector.vectors import magnitude
from ..kernels.views import Csr, csr_arrays
from ..once import once
from .equilibration import equilibrated, power_of_two
from .graph import Adjacency, graph_of
from .matching import Unmatched, matched

Array = np.ndarray

# The diagonal sets the scale unless that leaves some entry larger than this.
_WEAK = 100.0
# In a matrix that the matching has scaled, a smaller diagonal entry needs a partner as a pivot.
_LONELY = 0.01
# A matrix may be about as large as the budget, so a pass takes this many turns over a mapped one.
_MAPPED_STRETCHES = 16


class NotFinite(InputError):
    def __str__(self) -> str:
        return "the matrix holds NaN or infinity"


class CsrRows:
    """A canonical CSR matrix of double precision, and what is known of its rows."""

    def __init__(self, A: sp.csr_array) -> None:
        self.A, self.strips = A, uneven_strips(A.nnz + A.shape[0])
        self.arrays: Csr = csr_arrays(A, A.dtype)
        self.nbytes = block_nbytes(A)
        self._page_out: Callable[[], None] | None = None

    def move_to(self, arrays: Iterable[Array], page_out: Callable[[], None] | None = None) -> None:
        """Go on with copies of A's data, indices and indptr. If mapped, they can ``page_out``."""
        data, indices, indptr = arrays
        self.A, self._page_out = wrap(data, indices, indptr, self.A.shape), page_out
        self.arrays = csr_arrays(self.A, self.A.dtype)

    def stretches(self) -> Iterator[tuple[slice, Csr]]:
        """Runs of rows, with their arrays. Of a mapped A, only one is in memory at a time."""
        count, size = _MAPPED_STRETCHES if self._page_out else 1, self.A.shape[0]
        for top, end in pairwise(size * k // count for k in range(count + 1)):
            yield slice(top, end), (self.arrays[0][top : end + 1], *self.arrays[1:])
            if self._page_out:
                self._page_out()

    @once
    def turned(self) -> "CsrRows":
        A, size = self.A, self.A.shape[0]
        # Each strip needs a count for every column, and together those must not outweigh A.
        count = max(1, min(strip_count(A.nnz), A.nnz // max(1, size)))
        tops = [size * strip // count for strip in range(count + 1)]
        blocks = [cut(A, slice(*ends), slice(0, size)) for ends in pairwise(tops)]
        cursors = np.zeros((count, size), A.indices.dtype)
        map_strips(lambda k: count_columns(blocks[k], cursors[k]), count)
        turned = room_for_transpose(cursors, size, A.nnz, A.dtype)
        map_strips(lambda k: scatter_rows(blocks[k], tops[k], cursors[k], turned), count)
        return CsrRows(turned)

    @once
    def _diagonal(self) -> tuple[Array, int]:
        sizes = np.empty(self.A.shape[0])
        return sizes, launch(inspection.find_diagonal, self.strips, self.strips, self.arrays, sizes)

    @property
    def diagonal_sizes(self) -> Array:
        return self._diagonal[0]

    @once
    def mirroring(self) -> tuple[int, bool]:
        """The symmetry of the values, to rounding; and whether the pattern is surely symmetric."""
        sizes, lower = self._diagonal
        given = self.strips, self.strips, self.arrays, sizes, np.zeros(len(sizes), np.uint32)
        faced, alone, *skew = launch(inspection.compare_mirrors, *given, True)
        if faced < lower and not all(skew):
            skew = np.logical_or(skew, launch(inspection.compare_mirrors, *given, False)[2:])
        symmetry = HERMITIAN if not skew[1] else GENERAL if skew[0] else SYMMETRIC
        return symmetry, symmetry != GENERAL and faced == lower and not alone

    def norms(self, scale: Array) -> Array:
        """See ``inspection.measure_rows``."""
        norms = np.empty((3, len(scale)))
        launch(inspection.measure_rows, self.strips, self.strips, self.arrays, scale, norms)
        return norms

    def equilibrated(self, symmetry: int) -> tuple[Array, Array]:
        of_columns = (lambda scale: self.turned.norms(scale)[2]) if symmetry == GENERAL else None
        return equilibrated(self.A.shape[0], lambda scale: self.norms(scale)[2], of_columns)

    @once
    def graph(self) -> Adjacency:
        A, (symmetry, symmetric_pattern) = self.A, self.mirroring
        turned = self.turned.A if symmetry == GENERAL else None  # The factors need it anyway.
        return graph_of(A.indptr, A.indices, symmetric_pattern, turned)


@dataclass(eq=False)
class ScaledForm:
    """The fronts see ``row_scale[i] * A[i, j] * column_scale[j]``, in the rows of ``matched``."""

    given: CsrRows
    symmetry: int
    row_scale: Array
    column_scale: Array
    #: ``given.norms(column_scale)``.
    norms: Array
    #: The row that is moved to each place, if any is moved, and the matrix that this gives.
    row_order: Array | None
    matched: CsrRows
    #: For each unknown, the one with which it is to form a 2 × 2 pivot, or -1.
    partners: Array | None = None
    #: An unknown that no values in this pattern would determine, if one was noticed.
    unmatched: int | None = None

    @property
    def hermitian(self) -> bool:
        return self.symmetry == HERMITIAN

    @property
    def symmetric(self) -> bool:
        """Whether A = Aᵀ though it is not Hermitian."""
        return self.symmetry == SYMMETRIC

    def in_given_units(self) -> "ScaledForm":
        """The same, but scaled as little as will do."""
        rows, columns = self.given.equilibrated(self.symmetry)
        return replace(self, row_scale=rows, column_scale=columns, norms=self.given.norms(columns))


def form_of(given: CsrRows, general: bool, careful: bool) -> ScaledForm:
    """With ``general``, symmetry is ignored.

    With ``careful``, large entries are moved to the diagonal, or paired beside it. That adds fill,
    so it is otherwise done only where delaying pivots has no chance.
    """
    symmetry = GENERAL if general else given.mirroring[0]
    scales = None if careful else _by_diagonal(given, symmetry)
    if scales is not None:
        rows, columns = scales
        norms = given.norms(columns)
        largest = magnitude(elementwise.apply(np.multiply, rows, norms[2]))
        if largest <= _WEAK and magnitude(norms[1]) < np.inf:
            return ScaledForm(given, symmetry, rows, columns, norms, None, given)
    return _by_matching(given, symmetry, careful)


def _by_diagonal(given: CsrRows, symmetry: int) -> tuple[Array, Array] | None:
    """Scales that bring the diagonal near 1. A row with a zero there goes by its neighbours."""
    sizes = given.diagonal_sizes
    with np.errstate(divide="ignore"):
        rows = columns = elementwise.apply(np.sqrt, sizes)
        power_of_two(elementwise.apply(np.reciprocal, rows, rows))
        if magnitude(rows) == np.inf:
            known = np.where(sizes > 0, rows, 0)
            rows = columns = np.where(sizes > 0, known, power_of_two(1 / given.norms(known)[2]))
            if symmetry == GENERAL:
                columns = np.where(sizes > 0, known, power_of_two(1 / given.turned.norms(known)[2]))
    return (rows, columns) if magnitude(rows) + magnitude(columns) < np.inf else None


def _by_matching(given: CsrRows, symmetry: int, careful: bool) -> ScaledForm:
    """Scales under which no entry is over 1, and each row has a 1 (Duff and Koster, 2001)."""
    if not np.isfinite(given.A.data).all():
        raise NotFinite
    try:
        row_order, rows, columns = matched(given.A)
    except Unmatched as singular:
        rows, columns = given.equilibrated(symmetry)
        norms = given.norms(columns)
        return ScaledForm(given, symmetry, rows, columns, norms, None, given, None, singular.column)
    if symmetry != GENERAL:  # As Duff and Pralet (2005).
        scale = power_of_two(np.sqrt(rows) * np.sqrt(columns))
        lonely = given.diagonal_sizes * scale * scale < _LONELY
        partners = _partners(row_order, lonely) if careful else None
        return ScaledForm(given, symmetry, scale, scale, given.norms(scale), None, given, partners)
    rows, columns = power_of_two(rows), power_of_two(columns)
    form = ScaledForm(given, symmetry, rows, columns, given.norms(columns), None, given)
    if (row_order != np.arange(len(rows))).any():
        form.row_order, form.matched = row_order, CsrRows(given.A[row_order])
    return form


def _partners(matches: Array, lonely: Array) -> Array:
    partners = np.full(len(matches), -1, np.int32)
    inspection.pair_up(matches, lonely, partners)
    return partners
