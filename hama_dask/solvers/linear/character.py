"""What kind of problem a matrix comes from, as far as that tells which method will be quick.

Each answer is a guess from a product or two, and from a sample of rows. All of them communicate.
"""

from typing import Any, NamedTuple

import numpy as np

from ...kernels.vector.vectors import fill_random, squared_norm
from ...once import once
from .analysis import BALANCED, Analysis

Array = np.ndarray
# The skew share of the couplings' squares, for upwind differences at a cell Péclet number of 5.
_ONE_WAY = 0.5
# A row's sum of sizes over its diagonal is 2 in diffusion, and up to this with quadratic elements.
_DIFFUSIVE = 2.6
# In a mean of the rows' sums over their diagonals, no row counts for more than this.
_MOST_OF_A_ROW = 10
# The share of its sum of sizes that is left of a row that adds up to about zero.
_CANCELLED = 0.01
# The share that may be left in diffusion, beyond what a dominant diagonal explains.
_UNEXPLAINED = 0.1
# A constant's energy is negative beyond doubt below minus this share of the diagonal's.
_NEGATIVE = 1e-6
# In diffusion, the entries beside the diagonal add up to at least this share of their sizes.
_COHERENT = 0.6
# Most rows are this share. It is over half, since half of a frame's rows are like diffusion.
_MOST = 0.7
# The rows of each part that are looked at; and a prime stride, which meets every field of a node.
_SAMPLE, _STRIDE = 2000, 101
# Cut the rows into blocks of this size. In a band of up to about 20 diagonals a side, at most this
# share of a row crosses into another block. Samples have odd strides, so they meet every place.
_CROSSING, _BLOCK = 0.02, 256
# About so many unknowns are seeds. In a mesh, the second and third steps from them multiply the
# unknowns reached by less than this each: by about 2.3 in a plane, and 3 to 5 in a solid.
_SEEDS, _MESH_GROWTH = 12, 5.6


class _RowSums(NamedTuple):
    """What a matrix makes of a constant."""

    #: The shares of the rows that add up to about zero; and to no more than the diagonal's excess
    #: over the rest of the row explains.
    cancelled: float
    explained: float
    #: Whether a constant has negative energy.
    negative: bool


class Character:
    """Only ``may_be_easy`` and ``is_banded`` may be asked before ``Analysis.examine``."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._A, self._comm = analysis, analysis.A, analysis.comm

    @property
    def may_be_easy(self) -> bool:
        """Whether Jacobi has a chance: the diagonal has one sign, and no row dwarfs it."""
        analysis = self._analysis
        signed = analysis.positive or analysis.negative or analysis.dtype.kind == "c"
        return signed and analysis.coupling() <= BALANCED

    @once
    def is_banded(self) -> bool:
        """Whether nearly all entries are between rows that are close.

        Their sizes do not count, since a weak coupling makes as much fill as a strong one.
        """
        A, marks = self._A, self._A.range.make(_marked_blocks, self._analysis.sums)
        A.apply_magnitudes(marks, marked := marks.zeros(), 0)
        row_length = A.entries / A.shape[0]
        crossing, count = self._comm.total(_sampled_crossings, marks, marked, row_length)
        return bool(crossing <= _CROSSING * count)

    @once
    def is_like_diffusion(self) -> bool:
        """Whether the diagonal about balances the rest of a typical row.

        Higher derivatives and elasticity outweigh it, the rotations of a frame couple with the
        diagonal's sign, waves give a constant negative energy, and the couplings of a quantum
        master equation cancel each other.
        """
        analysis = self._analysis
        if not (analysis.positive and analysis.sums):
            return False
        total, count = self._comm.total(_sampled_sums, *self._rows)
        if total > _DIFFUSIVE * count:
            return False
        if analysis.dtype.kind == "c":
            return (analysis.hermitian or self._pulls_together()) and not self._row_sums.negative
        if analysis.hermitian:
            return self._row_sums.explained >= _MOST and not self._row_sums.negative
        return True

    @property
    def has_smooth_constants(self) -> bool:
        """Whether most rows add up to about zero, as with elements of any order."""
        return self._row_sums.cancelled >= _MOST

    @property
    def is_slow_for_jacobi(self) -> bool:
        """Whether this is a mesh on which a constant has next to no energy, or less than none.

        That takes Jacobi hundreds of steps.
        """
        if not (self._analysis.positive and self._A.has_entries and self._A.sparse):
            return False
        return (self.has_smooth_constants or self._row_sums.negative) and not self.is_tangled

    @once
    def is_tangled(self) -> bool:
        """Whether the unknowns within a few steps multiply as in a random graph.

        Jacobi then needs few steps, and multigrid's levels hardly lose entries.
        """
        A, rows = self._A, self._A.range
        x = rows.make(_seeds, rows.indices, A.shape[0] // _SEEDS | 1, self._analysis.dtype)
        image, reached = x.zeros(), []
        for step in range(3):
            A.apply(x, image)
            x, image = image, x
            reached.append(self._comm.total(np.count_nonzero, rows.make(np.not_equal, x, 0)))
            if reached[step] < _MESH_GROWTH**step * reached[0]:
                return False
        return True

    @property
    def flow_dominates(self) -> bool:
        """Whether most couplings run one way, as they do in strong convection."""
        analysis = self._analysis
        S, dtype = analysis.system, analysis.dtype
        if analysis.hermitian or dtype.kind == "c" or not (analysis.positive and S.sparse):
            return False
        root = analysis.balancing()
        x, forth, back = (S.range.zeros(dtype) for _ in range(3))
        self._comm.each(fill_random, S.range.indices, 0, x)
        S.apply(weighted := S.range.make(np.multiply, root, x), forth)
        S.apply_adjoint(weighted, back)
        skew, rest = self._comm.total(_skew_and_rest, x, forth, back, root, analysis.unit)
        return skew > _ONE_WAY * rest

    @property
    def _rows(self) -> tuple[Any, ...]:
        """The rows' sums of sizes, and what gives the rows' own sizes; see ``Analysis``."""
        analysis = self._analysis
        return analysis.sums, analysis.inverse_scale or 1, analysis.weights or 1, analysis.unit

    @once
    def _row_sums(self) -> _RowSums:
        analysis = self._analysis
        ones = analysis.free(analysis.dtype)
        energy = analysis.phase * analysis.system.apply_dot(ones, image := ones.zeros())
        cancelled, explained, sampled = self._comm.total(_sorted_rows, image, *self._rows)
        negative = energy.real < -_NEGATIVE * analysis.unit * self._A.shape[0]
        return _RowSums(cancelled / (sampled or 1), explained / (sampled or 1), negative)

    def _pulls_together(self) -> bool:
        """Whether in most rows the entries beside the diagonal have about one phase."""
        A, analysis = self._A, self._analysis
        ones = analysis.free(analysis.dtype)
        A.apply(ones, image := ones.zeros())
        coherent, sampled = self._comm.total(_count_coherent, image, analysis.sums, A.diagonal())
        return bool(coherent >= _MOST * sampled)


def _skew_and_rest(
    x: Array, forth: Array, back: Array, root: Array, unit: float
) -> tuple[float, float]:
    """The squares of the skew part's image, and of the rest's without the diagonal, which is 1."""
    factors = root / unit
    rest = factors * (forth + back) - 2 * x * (root > 0)
    return squared_norm(factors * (forth - back)), squared_norm(rest)


def _sampled_sums(sums: Array, inverse: Any, weights: Any, unit: float) -> tuple[float, float]:
    """Some rows' sums over their sizes, added up; and how many."""
    step = len(sums) // _SAMPLE | 1
    sums, inverse, weights = (a[::step] for a in np.broadcast_arrays(sums, inverse, weights))
    ratios = np.minimum(sums * inverse * abs(weights) / unit, _MOST_OF_A_ROW)
    return float(ratios.sum()), float(len(sums))


def _sorted_rows(
    image: Array, sums: Array, inverse: Any, weights: Any, unit: float
) -> tuple[int, ...]:
    """How many of some rows are of each kind in ``_RowSums``, and how many were looked at."""
    rows = np.broadcast_arrays(image, sums, inverse, weights)
    signed, sums, inverse, weights = (a[:: _STRIDE if len(sums) > _SAMPLE else 1] for a in rows)
    sums, size = sums * abs(weights), unit / inverse
    kinds = (
        abs(signed) < _CANCELLED * sums,
        abs(signed) <= np.maximum(0, 2 * size - sums) + _UNEXPLAINED * sums,
    )
    return *(int(kind.sum()) for kind in kinds), len(sums)


def _count_coherent(*rows: Array) -> tuple[int, int]:
    """From the rows' plain sums, their sums of sizes, and their diagonal entries."""
    signed, sums, own = (a[:: _STRIDE if len(a) > _SAMPLE else 1] for a in rows)
    return int((abs(signed - own) >= _COHERENT * (sums - abs(own))).sum()), len(own)


def _seeds(indices: Array, spacing: int, dtype: np.dtype) -> Array:
    seeds = np.zeros(len(indices), dtype)
    seeds[spacing // 3 :: spacing] = 1
    return seeds


def _marked_blocks(like: Array) -> Array:
    """Ones in about half of the blocks of rows, taken at random, and zeros in the rest."""
    marks = np.random.default_rng(0).integers(2, size=len(like) // _BLOCK + 1).astype(float)
    return np.repeat(marks, _BLOCK)[: len(like)]


def _sampled_crossings(marks: Array, marked: Array, row_length: float) -> tuple[float, float]:
    """For some unmarked rows, the shares of their entries in marked columns, added up; and how
    many rows. ``marked`` counts those entries. No one row counts for more than 1."""
    marks, marked = (a[:: len(marks) // _SAMPLE | 1] for a in (marks, marked))
    shares = np.minimum(marked[marks == 0] / max(row_length, 1), 1)
    return float(shares.sum()), float(len(shares))
