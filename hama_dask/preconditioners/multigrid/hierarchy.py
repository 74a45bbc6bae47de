"""Building the levels, from the finest down."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...errors import InputError
from ...kernels.preconditioning.strips import rows_of
from ...operators.composed import Diagonal, Product
from ...operators.dist_matrix import DistMatrix
from ...operators.exchange import Exchange
from ...operators.linop import LinOp
from ...operators.row_matrix import Border, RowMatrix
from ...operators.vector import IndexMap, Vector
from ..setting import Setting, Unsuitable
from ..steps import Stepwise
from . import streamed
from .cycle import Coarsest, Level, Nothing, Smoother, Twice
from .grouping import Grouped, Grouping, Unknowns
from .merging import Merged, Merger, run_to_merge
from .prolongation import Prolongation, coarse_borders, numbered
from .smoother import GaussSeidel, Survey, survey
from .smoothest import smoothest
from .stiff import has_stiff_fields, in_units_of_the_rest, stiff_unknowns

Array = np.ndarray
# A level with this few unknowns is inverted.
_INVERTED = 200
# A level with fewer entries goes to one part, since its messages would cost more than its sweeps.
_SMALL = 200_000
# Parts are merged up to this many entries. Sweeping those takes about as long as the messages and
# the small levels of a cycle on many processes, so the fewer steps pay for it.
_MOST_MERGED = 2_000_000
# A visit to a level costs as much as this many more entries would, in calls and messages.
_VISIT = 10_000
# The visits to the second level may cost this many times the finest: with one visit there, steps
# nearly double. Each further level may cost this share of that above, which bounds their sum.
_SECOND_WORK, _WORK_RATIO = 1.2, 0.75
# A finest level counts for at least this many entries, since a step costs as much in Python anyway.
_LEAST_FINEST = 300_000
# Shares of a level's unknowns that the next one keeps: many, and too many to be worth building.
_HARDLY_SHRINKS, _STALLED = 0.3, 0.8
# The most bytes that set-up takes for each entry and each unknown, coarser levels included.
_ENTRY_BYTES, _ROW_BYTES = 24, 70
# Row sums of this share of the diagonal keep a level's lowest eigenvalues away from zero, so that
# one visit is enough. That share of the rows may have less.
_SHIFT, _UNSHIFTED = 0.004, 0.02
# A coarse diagonal entry is rounding below this share of those that were summed to give it.
_NOISE, _SINGLE_NOISE = 1e-14, 2e-7
# This only sizes the table in which peers share the levels.
_MOST_LEVELS = 24


class LevelFacts(NamedTuple):
    unknowns: int
    entries: int
    #: How many parts share it, and how often a cycle visits it.
    parts: int
    visits: int
    nbytes: int = 0


_Surveyed = tuple[Exchange, list[Border], list[Survey]]


@dataclass
class _Draft:
    """A level's matrix, and what the levels above it hand down."""

    rows: RowMatrix
    grouping: Grouping
    #: For each unknown, the diagonal that it would have if nothing had cancelled on the way.
    bulk: Vector | None = None
    surveyed: _Surveyed | None = None
    #: Where some unknowns are ``stiff``: 0 for those, and 1 for the others.
    supple: Vector | None = None

    def blocks(self, diagonal: Vector) -> list[sp.csr_array]:
        """Each part's couplings that aggregates may follow."""
        rows = self.rows.selected(self.supple, self.supple, diagonal) if self.supple else self.rows
        return rows.inner


class Multigrid(LinOp):
    """M⁻¹ is one cycle. It is linear, and Hermitian positive definite if A is."""

    takes_columns = True

    def __init__(self, A: LinOp, setting: Setting, inverted: int = _INVERTED) -> None:
        """A level of at most ``inverted`` unknowns is the last."""
        super().__init__(A.range, A.domain, A.dtype)
        self.levels: list[LevelFacts] = []
        self._hermitian, self._hints = setting.definite, setting.hints
        self._inverted = inverted
        # Entries on their way to a merged part take about four times the room of its set-up.
        self._most_merged = min(_MOST_MERGED, setting.process_room / (4 * _ENTRY_BYTES))
        # In a matrix that is singular to within single precision, that much is mere rounding.
        rounded = setting.singular and A.dtype.kind in "fc" and np.finfo(A.dtype).bits == 32
        self._noise = _SINGLE_NOISE if rounded else _NOISE
        if not A.has_entries:
            raise Unsuitable(
                InputError('preconditioner="amg" needs a matrix, or a sum of matrices')
            )
        #: Whether the finest level has one unknown a node; and whether the budget made it coarser.
        self.scalar, self.cramped = True, (need := set_up_bytes(A)) > setting.room
        if self.cramped:
            self.cycle: LinOp = self._streamed(A, setting, need)
        else:
            self.cycle = self._finest(A.rows(), setting.near_nullspace)
        table = np.zeros((_MOST_LEVELS + 1, len(LevelFacts._fields)), np.int64)
        for row, level in zip(table, self.levels, strict=False):
            row[:] = level
        # Only the first peer knows the levels that it took over whole.
        self.levels = [LevelFacts(*row) for row in self.comm.agreed(table).tolist() if row[2]]

    def apply(self, x: Vector, y: Vector) -> None:
        self.cycle.apply(x, y)

    @property
    def coarsened(self) -> bool:
        """Whether it is more than a smoother."""
        return len(self.levels) > 1 or self.levels[0].unknowns <= self._inverted

    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self.levels)

    @property
    def visited(self) -> int:
        """The entries of all levels, as often as a cycle visits each."""
        return sum(level.entries * level.visits for level in self.levels)

    def describe(self) -> list[str]:
        lines = ["level      unknowns         entries  parts visits           bytes"]
        for depth, (unknowns, entries, parts, visits, nbytes) in enumerate(self.levels):
            lines.append(
                f"{depth:5} {unknowns:13,} {entries:15,} {parts:6} {visits:6} {nbytes:15,}"
            )
        complexity = sum(level.entries for level in self.levels) / (self.levels[0].entries or 1)
        count = len(self.levels)
        return [*lines, f"{count} levels, complexity {complexity:.2f}, {self.nbytes:,} bytes"]

    def _finest(self, rows: RowMatrix, near_nullspace: Vector | None, raw: bool = True) -> LinOp:
        """A ``raw`` matrix may still have the columns of unknowns that identity rows fix."""
        index_map, hermitian = rows.map, self._hermitian
        grouping = Grouping.finest(index_map, rows.inner, near_nullspace, hermitian)
        draft, self.scalar = _Draft(rows, grouping), grouping.scalar
        if index_map.size <= self._inverted:
            return self._level(draft, 1)
        draft.surveyed = exchange, borders, surveys = self._surveyed(draft)
        diagonal = Vector((own.facts.diagonal for own in surveys), index_map)
        coupled = Vector((own.facts.coupled for own in surveys), index_map)
        extreme = self.comm.reduce([int(own.unbalanced) for own in surveys], np.maximum)
        symmetric = hermitian and rows.dtype.kind == "f"
        diffusive = symmetric and grouping.scalar
        del surveys
        if raw and extreme and self.comm.total(np.count_nonzero, coupled) < index_map.size:
            # Those columns have no mirror image, so no scaling would bound them. They can go, since
            # the corrections of fixed unknowns are zero.
            draft.surveyed, kept = None, coupled.astype(float)
            rows = rows.selected(kept, kept, diagonal)
            draft.rows.inner.clear()
            return self._finest(rows, near_nullspace, False)
        if symmetric and not near_nullspace and has_stiff_fields(rows, diagonal):
            stiff = stiff_unknowns(rows, diagonal)
            draft.supple = index_map.make(np.logical_not, stiff).astype(float)
            draft.grouping = Grouping.finest(index_map, draft.blocks(diagonal), None, hermitian)
            self.scalar = draft.grouping.scalar
            scaling = in_units_of_the_rest(stiff, diagonal) if extreme else None
        else:
            scaling = smoothest(rows, exchange, borders, diagonal, extreme, diffusive)
        if scaling:
            return self._scaled(draft, scaling, diagonal)
        del diagonal, coupled
        return self._level(draft, 1)

    def _surveyed(self, draft: _Draft) -> _Surveyed:
        exchange, borders = draft.rows.borders()
        parts = zip(draft.rows.inner, borders, draft.bulk or [None] * len(borders), strict=True)
        return exchange, borders, [survey(*own, self._noise, self._hermitian) for own in parts]

    def _level(self, draft: _Draft, visits: int) -> Stepwise:
        """The cycle from this level down. The level above is visited ``visits`` times."""
        rows, depth = draft.rows, len(self.levels)
        index_map, comm, entries = rows.map, rows.map.comm, rows.count_entries()
        n, parts = index_map.size, len(comm.peer_of)
        if parts > 1 and (n <= self._inverted or entries <= min(_SMALL, self._most_merged)):
            return self._merged(draft, visits, parts)
        if n <= self._inverted:
            self.levels.append(LevelFacts(n, entries, 1, visits, 8 * n**2))
            bulk = draft.bulk[0] if draft.bulk else rows.inner[0].diagonal()
            return Coarsest(index_map, rows.inner[0], bulk, self._noise)
        (exchange, borders, surveys), draft.surveyed = draft.surveyed or self._surveyed(draft), None
        diagonal = Vector((own.facts.diagonal for own in surveys), index_map)
        if parts > 1 and (run := run_to_merge(rows, diagonal, self._most_merged)) > 1:
            del exchange, borders, surveys, diagonal
            return self._merged(draft, visits, run)
        blocks = draft.blocks(diagonal)
        groups = [self._group(draft, k, blocks[k], own) for k, own in enumerate(surveys)]
        prolongations = [group.P for group in groups]
        coarse_map, below = numbered(comm, [P.size for P in prolongations]), None
        twice = depth > 0 and self._deserves_two_visits(visits, entries, coarse_map.size / n)
        if twice and depth > 1 and draft.grouping.scalar:
            twice = not _shifted(rows, exchange, borders, diagonal)
        sharing = int(np.count_nonzero(np.diff(index_map.offsets)))
        self.levels.append(LevelFacts(n, entries, sharing, visits << twice))
        smoother = GaussSeidel(surveys, exchange, borders, self._hermitian, not depth)
        rows.inner.clear()
        if 0 < coarse_map.size < _STALLED * n and depth < _MOST_LEVELS:
            border = coarse_borders(exchange, borders, prolongations, coarse_map)
            coarse = RowMatrix(coarse_map, [group.coarse for group in groups], border)
            below = _handed_down(coarse, draft.grouping, groups, draft.bulk or diagonal)
        del blocks, groups, surveys, diagonal
        level = self._finished(index_map, smoother, prolongations, below or coarse_map)
        return Twice(level, self._hermitian) if twice else level

    def _group(self, draft: _Draft, k: int, block: sp.csr_array, own: Survey) -> Grouped:
        grouping, facts = draft.grouping, own.facts
        vectors = None if grouping.vectors is None else grouping.vectors[k]
        left_out = facts.dominant | (draft.supple[k] == 0) if draft.supple else facts.dominant
        unknowns = Unknowns(
            block, own.cuts, facts.diagonal, left_out, draft.rows.map.owned[k], vectors
        )
        hints = self._hints[k] if self._hints else None
        group = grouping.group(unknowns, hints, f"level {len(self.levels)}")
        if group.coarse is None:
            return group._replace(coarse=group.P.galerkin(rows_of(block)))
        return group

    def _finished(
        self,
        index_map: IndexMap,
        smoother: Smoother,
        prolongations: list[Prolongation],
        below: _Draft | IndexMap,
    ) -> Level:
        """The last of ``levels``, with all that lie below it. A mere map stands for nothing."""
        nbytes = smoother.nbytes + sum(P.nbytes for P in prolongations)
        nbytes = index_map.comm.reduce([nbytes] + [0] * (len(prolongations) - 1), np.add)
        # A coarse level has its right-hand side, its correction and the two of ``Twice`` besides.
        vectors = 1 if len(self.levels) == 1 else 5
        self.levels[-1] = facts = self.levels[-1]._replace(
            nbytes=nbytes + 8 * vectors * index_map.size
        )
        coarser = self._level(below, facts.visits) if isinstance(below, _Draft) else Nothing(below)
        return Level(index_map, smoother, prolongations, coarser)

    def _deserves_two_visits(self, visits: int, entries: int, shrinks_to: float) -> bool:
        """Of the next level, whose coarse unknowns are the share ``shrinks_to`` of its own."""
        depth, finest = len(self.levels), max(self.levels[0].entries, _LEAST_FINEST)
        if 2 * visits * (entries + _VISIT) > _SECOND_WORK * _WORK_RATIO ** (depth - 1) * finest:
            return False
        # A level that hardly shrinks counts as one with the level above, if that is visited twice.
        return depth == 1 or shrinks_to <= _HARDLY_SHRINKS or visits == self.levels[-2].visits

    def _scaled(self, draft: _Draft, factors: Vector, diagonal: Vector) -> LinOp:
        """The cycle of the matrix with its rows and columns multiplied by ``factors``."""
        index_map, grouping = diagonal.map, draft.grouping
        if grouping.vectors is not None:
            vectors = index_map.make(lambda v, s: v / s[:, None], grouping.vectors, factors)
            grouping = replace(grouping, vectors=vectors)
        rows = draft.rows.scaled(factors, factors)
        bulk = index_map.make(lambda d, s: d * s * s, diagonal, factors)
        draft.rows.inner.clear()
        draft.surveyed = None
        scaling = Diagonal(index_map, factors)
        cycle = self._level(_Draft(rows, grouping, bulk, supple=draft.supple), 1)
        return Product(scaling, Product(cycle, scaling))

    def _merged(self, draft: _Draft, visits: int, run: int) -> Merged:
        """The cycle from this level down, with each ``run`` of parts as one."""
        merger = Merger(draft.rows.map, run)
        rows, bulk = merger.matrix(draft.rows), merger.vector(draft.bulk)
        grouping = replace(draft.grouping, vectors=merger.vector(draft.grouping.vectors))
        supple = merger.vector(draft.supple)
        draft.rows.inner.clear()
        cycle = self._level(_Draft(rows, grouping, bulk, supple=supple), visits) if rows else None
        return Merged(merger, cycle)

    def _streamed(self, A: LinOp, setting: Setting, need: float) -> LinOp:
        """The cycle of a matrix whose set-up would ``need`` more bytes than there is room for."""
        if not isinstance(A, DistMatrix):
            raise streamed.no_room()
        grouping, most_unknowns = streamed.grouping_within(A, setting, need)
        self.scalar = grouping.scalar
        smoother, diagonal, left_out = streamed.examine(A)
        groups = streamed.group_by_pieces(A, grouping, diagonal, left_out)
        prolongations = [group.P for group in groups]
        coarse_map, below = numbered(A.comm, [P.size for P in prolongations]), None
        if coarse_map.size > most_unknowns:
            raise streamed.no_room()
        self.levels.append(LevelFacts(A.shape[0], A.entries, len(A.comm.peer_of), 1))
        if coarse_map.size:
            below = _handed_down(
                streamed.galerkin(A, prolongations, coarse_map), grouping, groups, diagonal
            )
        return self._finished(A.range, smoother, prolongations, below or coarse_map)


def set_up_bytes(A: LinOp) -> int:
    """The most that building the levels in memory takes."""
    return (_ENTRY_BYTES * A.entries + _ROW_BYTES * A.shape[0]) * (2 if A.dtype.kind == "c" else 1)


def _handed_down(
    rows: RowMatrix, grouping: Grouping, groups: list[Grouped], bulk: Vector
) -> _Draft:
    sums = Vector((group.P.add_up(own) for group, own in zip(groups, bulk, strict=True)), rows.map)
    return _Draft(rows, grouping.following([group.vectors for group in groups], rows.map), sums)


def _shifted(rows: RowMatrix, exchange: Exchange, borders: list[Border], diagonal: Vector) -> bool:
    """Whether nearly all row sums are well above zero, as a time step's mass matrix makes them."""
    shares = rows.map.make(
        np.divide, rows.times(rows.map.make(np.ones_like, diagonal), exchange, borders), diagonal
    )
    low = rows.map.comm.total(lambda s: np.count_nonzero(s.real + abs(s.imag) < _SHIFT), shares)
    return bool(low < _UNSHIFTED * rows.map.size)
