"""Building the levels, from the finest down."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import BudgetError, InputError
from ...operators.central import Central
from ...operators.comm import Comm
from ...operators.composed import Diagonal, Product, Spare
from ...operators.dist_matrix import DistMatrix
from ...operators.exchange import Exchange
from ...operators.linop import LinOp
from ...operators.row_matrix import Border, RowMatrix
from ...operators.vector import IndexMap, Vector
from ..setting import Setting, Unsuitable
from . import streamed
from .cycle import Coarsest, Level, Smoother, Twice
from .grouping import DOMINANT, Grouped, Grouping
from .prolongation import Prolongation, coarse_borders, numbered
from .scaling import smoothest
from .smoother import GaussSeidel, RowFacts

Array = np.ndarray
# A level with this few unknowns is inverted.
_INVERTED = 200
# A level with fewer entries goes to one part, since sharing it costs more than it saves. A visit
# to a level costs as much as this many more entries would, in calls and messages.
_GATHERED, _VISIT = 200_000, 10_000
# The most bytes that set-up takes for each entry and each unknown, coarser levels included.
_ENTRY_BYTES, _ROW_BYTES = 24, 70
# Row sums of this share of the diagonal keep a level's lowest eigenvalues away from zero.
_SHIFT = 0.004
# Rows with few entries have strong couplings, so pairs can be stronger and still be found.
_FEW_ENTRIES, _STRONGER = 8, 1 / 4
_MOST_PASSES, _MOST_LEVELS = 7, 24


class LevelFacts(NamedTuple):
    unknowns: int
    entries: int
    #: How many parts share it, and how often a cycle visits it.
    parts: int
    visits: int
    nbytes: int = 0


@dataclass
class _Draft:
    """A level's matrix, and what the levels above it hand down."""

    rows: RowMatrix
    grouping: Grouping
    #: For each unknown, the diagonal that it would have if nothing had cancelled on the way.
    bulk: Vector | None = None


class Multigrid(LinOp):
    """M⁻¹ is one cycle. It is linear, and Hermitian positive definite if A is."""

    takes_columns = True

    def __init__(self, A: LinOp, setting: Setting) -> None:
        super().__init__(A.range, A.domain, A.dtype)
        self.levels: list[LevelFacts] = []
        self._hermitian, self._hints = setting.definite, setting.hints
        #: The bytes that a level may take if it is gathered early.
        self._room = setting.process_room / 4
        # In a matrix that is singular to within single precision, that much is mere rounding.
        rounded = setting.singular and A.dtype.kind in "fc" and np.finfo(A.dtype).bits == 32
        self._noise = 2e-7 if rounded else 1e-14
        if not A.has_entries:
            raise Unsuitable(
                InputError('preconditioner="amg" needs a matrix, or a sum of matrices')
            )
        if (need := set_up_bytes(A)) > setting.room:
            self.cycle = self._streamed(A, setting, need)
        else:
            rows = A.rows()
            grouping = Grouping.finest(
                A.range, rows.inner, setting.near_nullspace, setting.definite
            )
            if setting.definite and rows.count_entries() <= _FEW_ENTRIES * A.shape[0]:
                grouping.least = _STRONGER
            self.cycle = self._level(_Draft(rows, grouping), 1)
        table = np.zeros((_MOST_LEVELS + 1, len(LevelFacts._fields)), np.int64)
        for row, level in zip(table, self.levels, strict=False):
            row[:] = level
        # Only the first peer knows the levels that it gathered.
        self.levels = [LevelFacts(*row) for row in self.comm.agreed(table).tolist() if row[2]]

    def apply(self, x: Vector, y: Vector) -> None:
        self.cycle.apply(x, y)

    @property
    def coarsened(self) -> bool:
        """Whether it is more than a smoother."""
        return len(self.levels) > 1 or self.levels[0].unknowns <= _INVERTED

    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self.levels)

    def describe(self) -> list[str]:
        lines = ["level      unknowns         entries  parts visits           bytes"]
        for depth, (unknowns, entries, parts, visits, nbytes) in enumerate(self.levels):
            lines.append(
                f"{depth:5} {unknowns:13,} {entries:15,} {parts:6} {visits:6} {nbytes:15,}"
            )
        complexity = sum(level.entries for level in self.levels) / (self.levels[0].entries or 1)
        count = len(self.levels)
        return [*lines, f"{count} levels, complexity {complexity:.2f}, {self.nbytes:,} bytes"]

    def _level(self, draft: _Draft, visits: int) -> LinOp:
        """The cycle from this level down. The level above is visited ``visits`` times."""
        rows, depth = draft.rows, len(self.levels)
        index_map, comm, entries = rows.map, rows.map.comm, rows.count_entries()
        n, parts = index_map.size, len(comm.peer_of)
        last = n <= _INVERTED
        if parts > 1 and (last or entries <= _GATHERED + 1000 * parts):
            return self._gathered(draft, visits)
        exchange, borders = rows.borders()
        facts = list(map(RowFacts.of, rows.inner, borders))
        size = Vector((_sizes(own.diagonal) for own in facts), index_map)
        if not depth and draft.bulk is None and not last:
            others = Vector((own.others for own in facts), index_map)
            diffusive = self._hermitian and draft.grouping.scalar and rows.dtype.kind == "f"
            if scaling := smoothest(rows, exchange, borders, size, others, diffusive):
                return self._scaled(draft, scaling, size)
            del others
        bulk = draft.bulk or size
        if last:
            self.levels.append(LevelFacts(n, entries, 1, visits, 8 * n**2))
            return Coarsest(index_map, rows.inner[0], bulk[0], self._noise)
        self._restore_lost_diagonals(facts, bulk, size)
        groups = [self._group(draft, k, size[k], own.others, depth) for k, own in enumerate(facts)]
        prolongations = [group.P for group in groups]
        coarse_map, below = numbered(comm, [P.size for P in prolongations]), None
        # Unknowns whose strong neighbours are in other parts stay alone, until they are gathered.
        stuck = coarse_map.size > 0.5 * n and entries * _ENTRY_BYTES < self._room
        if depth and parts > 1 and stuck and 8 * entries < self.levels[0].entries:
            return self._gathered(draft, visits)
        twice = depth > 0 and self._affordable(2 * visits, entries, parts)
        if twice and depth > 1:
            # One visit is enough if the next level is nearly as fine, or has little left to do.
            mild = coarse_map.size > 0.3 * n and visits > self.levels[-2].visits
            twice = not (
                mild or (draft.grouping.scalar and _shifted(rows, exchange, borders, size))
            )
        self.levels.append(LevelFacts(n, entries, parts, visits << twice))
        smoother = GaussSeidel(rows.inner, exchange, borders, facts, self._hermitian, not depth)
        rows.inner.clear()
        del facts, size
        if 0 < coarse_map.size < 0.8 * n and depth < _MOST_LEVELS:
            border = coarse_borders(exchange, borders, prolongations, coarse_map)
            coarse = RowMatrix(coarse_map, [group.coarse for group in groups], border)
            below = _handed_down(coarse, draft.grouping, groups, bulk)
        del groups, bulk
        level = self._finished(index_map, smoother, prolongations, below)
        return Twice(level, self._hermitian) if twice else level

    def _restore_lost_diagonals(self, facts: list[RowFacts], bulk: Vector, size: Vector) -> None:
        """What is left of a piece that floats freely has a diagonal of mere rounding."""
        for own, whole, positive in zip(facts, bulk, size, strict=True):
            lost = np.flatnonzero(positive <= self._noise * whole)
            own.diagonal[lost] = positive[lost] = np.where(whole[lost] > 0, whole[lost], 1)

    def _group(self, draft: _Draft, k: int, size: Array, others: Array, depth: int) -> Grouped:
        block, grouping, left_out = draft.rows.inner[k], draft.grouping, size >= DOMINANT * others
        hints: dict[str, Any] = self._hints[k] if self._hints else {}
        # The old hint may still be another solver's.
        hint = hints[f"level {depth}"] = dict(hints.get(f"level {depth}", ()))
        vectors = None if grouping.vectors is None else grouping.vectors[k]
        before = hint.get("groups")
        group = grouping.group(block, size, left_out, draft.rows.map.owned[k], vectors, hint)
        if hint["groups"] is not before:
            hints.pop(f"level {depth + 1}", None)
        return group if group.coarse is not None else group._replace(coarse=group.P.galerkin(block))

    def _finished(
        self,
        index_map: IndexMap,
        smoother: Smoother,
        prolongations: list[Prolongation],
        below: _Draft | None,
    ) -> Level:
        """The last of ``levels``, with all that lie below it."""
        nbytes = smoother.nbytes + sum(P.nbytes for P in prolongations)
        nbytes = index_map.comm.reduce([nbytes] + [0] * (len(prolongations) - 1), np.add)
        vectors = 1 if len(self.levels) == 1 else 5
        self.levels[-1] = facts = self.levels[-1]._replace(
            nbytes=nbytes + 8 * vectors * index_map.size
        )
        coarser = None if below is None else self._level(below, facts.visits)
        return Level(index_map, smoother, prolongations, coarser)

    def _affordable(self, visits: int, entries: int, parts: int) -> bool:
        """Whether so many visits keep the work of the levels falling geometrically."""
        finest, depth = self.levels[0], len(self.levels)
        # With more parts, a gathered level looks dear, but the steps that it saves are dearer.
        own, first = (min(count, 8) for count in (parts, finest.parts))
        work = visits * (entries / own + _VISIT)
        return work <= 0.75**depth * max(finest.entries / first, 30 * _VISIT)

    def _scaled(self, draft: _Draft, factors: Vector, size: Vector) -> LinOp:
        """The cycle of the matrix with its rows and columns multiplied by ``factors``."""
        index_map, grouping = size.map, draft.grouping
        if grouping.vectors is not None:
            vectors = index_map.make(lambda v, s: v / s[:, None], grouping.vectors, factors)
            grouping = replace(grouping, vectors=vectors)
        rows = draft.rows.scaled(factors, factors)
        bulk = index_map.make(lambda d, s: np.where(d > 0, d * s * s, 1), size, factors)
        draft.rows.inner.clear()
        scaling = Diagonal(index_map, factors)
        return Product(scaling, Product(self._level(_Draft(rows, grouping, bulk), 1), scaling))

    def _gathered(self, draft: _Draft, visits: int) -> LinOp:
        """The first part builds and applies all the remaining levels by itself."""
        index_map, grouping = draft.rows.map, draft.grouping
        central, whole = Central(index_map, float, None), draft.rows.gathered()
        indices = central.gather(index_map.indices)
        bulk, vectors = (
            None if v is None else central.gather(v) for v in (draft.bulk, grouping.vectors)
        )
        if whole is None:
            return central
        alone = IndexMap(Comm.alone(), index_map.size, [indices])
        bulk_here, vectors_here = (
            None if v is None else Vector([v], alone) for v in (bulk, vectors)
        )
        rows = RowMatrix.of_blocks(alone, [whole])
        cycle = self._level(
            _Draft(rows, replace(grouping, vectors=vectors_here), bulk_here), visits
        )
        spare = Spare(alone)

        def solve(whole: Array) -> Array:
            cycle.apply(r := Vector([whole], alone), x := spare.like(r))
            return x[0]

        central.function = solve
        return central

    def _streamed(self, A: LinOp, setting: Setting, need: float) -> LinOp:
        """Aggregates grow until the coarser levels fit."""
        room, n = setting.room - 50 * A.shape[0], A.shape[0]
        if not isinstance(A, DistMatrix) or room <= 0:
            raise no_room()
        pairs = zip(A.triples(), A.range.owned, strict=True)
        samples = [next(streamed.diagonal_blocks(pieces, len(own)))[1] for pieces, own in pairs]
        grouping = Grouping.finest(A.range, samples, setting.near_nullspace, setting.definite)
        del samples
        width = grouping.node_size if grouping.vectors is None else grouping.vectors[0].shape[1]
        growth = 3 * (width / grouping.node_size) ** 2
        room -= 0 if grouping.scalar else 24 * width * n
        passes = math.ceil(math.log2(growth * need / room)) if room > 0 else _MOST_PASSES + 1
        if passes > _MOST_PASSES:
            raise no_room()
        grouping.passes = max(grouping.passes, passes)
        smoother, size, left_out = streamed.examine(A)
        groups = streamed.group_by_pieces(A, grouping, size, left_out)
        prolongations = [group.P for group in groups]
        coarse_map, below = numbered(A.comm, [P.size for P in prolongations]), None
        if coarse_map.size * need > n * room / 1.5:
            raise no_room()
        self.levels.append(LevelFacts(n, A.entries, len(A.comm.peer_of), 1))
        if coarse_map.size:
            below = _handed_down(
                streamed.galerkin(A, prolongations, coarse_map), grouping, groups, size
            )
        return self._finished(A.range, smoother, prolongations, below)


def set_up_bytes(A: LinOp) -> int:
    """The most that building the levels in memory takes."""
    return (_ENTRY_BYTES * A.entries + _ROW_BYTES * A.shape[0]) * (2 if A.dtype.kind == "c" else 1)


def no_room() -> Unsuitable:
    return Unsuitable(
        BudgetError('preconditioner="amg" needs more room than the budget (hama.memory) leaves')
    )


def _handed_down(
    rows: RowMatrix, grouping: Grouping, groups: list[Grouped], bulk: Vector
) -> _Draft:
    sums = Vector((group.P.add_up(own) for group, own in zip(groups, bulk, strict=True)), rows.map)
    return _Draft(rows, grouping.following([group.vectors for group in groups], rows.map), sums)


def _sizes(diagonal: Array) -> Array:
    """The absolute values, with no copy if they are the values."""
    return diagonal if diagonal.dtype.kind == "f" and diagonal.min(initial=1) > 0 else abs(diagonal)


def _shifted(rows: RowMatrix, exchange: Exchange, borders: list[Border], size: Vector) -> bool:
    """Whether nearly all row sums are well above zero, as a time step's mass matrix makes them."""
    sums = rows.times(rows.map.make(np.ones_like, size), exchange, borders)
    low = rows.map.comm.total(lambda s, d: np.count_nonzero(s.real < _SHIFT * d), sums, size)
    return bool(low < 0.02 * rows.map.size)
