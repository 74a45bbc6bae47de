"""Factoring one branch of the assembly tree. It needs its arrowheads and its children's updates.

A front is never spread over processes, which would need a message for each block of pivots. So the
largest front must fit in one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..errors import HamaError
from ..kernels.direct import multifrontal as mf
from ..kernels.direct import tree as measures
from ..kernels.direct.arrowheads import Lines, count_entries, gather_lines
from ..kernels.direct.blocks import CORNER_STRIDE
from ..kernels.direct.front import GENERAL
from ..kernels.direct.pivoting import NEGLIGIBLE
from ..kernels.direct.products import TILE_COLUMNS
from ..kernels.sparse.csr import trimmed
from .branch_factors import BranchFactors, Links
from .form import CsrRows, ScaledForm
from .tree import AssemblyTree, Branch

Array = np.ndarray
Arrowheads = tuple[Lines, Lines]

# Arrays start with this much room for delayed pivots, and grow by the second factor.
_SLACK, _GROWTH = 1.06, 1.3
# A branch of fewer entries than this is never given up for its delays.
_FEW_ENTRIES = 100_000
# A smaller pivot near the leaves has lost half of single precision, and the fronts above will lose
# the rest. In benchmarks.other_systems, matrices that needed double had 3e-5 or less there, and the
# others 6e-4 or more.
_LEAST_SINGLE_PIVOT = 1e-4


class Rule(NamedTuple):
    """How all the branches of a matrix are factored."""

    size: int
    dtype: np.dtype
    symmetry: int
    #: These are described in ``multifrontal.Settings``.
    threshold: float
    shift: float
    #: ``TooManyDelays`` is raised rather than make a branch this many times its planned size.
    most_growth: float

    @property
    def sides(self) -> int:
        """How many triangles are stored."""
        return 2 if self.symmetry == GENERAL else 1

    @property
    def single(self) -> bool:
        """Whether the factors are of single precision."""
        return np.finfo(self.dtype).bits == 32


class Update(NamedTuple):
    """What a branch hands to its parent. ``table`` is described in ``multifrontal``."""

    table: Array
    rows: Array
    columns: Array
    values: Array


class TooManyDelays(HamaError):
    """So many pivots were delayed that another order of the unknowns would be quicker."""


class NeedsDouble(HamaError):
    """The matrix is too ill-conditioned for factors of single precision."""


class Abandoned(HamaError):
    """Another thread asked for the work to stop."""


def arrowheads_of(
    form: ScaledForm, tree: AssemblyTree, branch: Branch, dtype: np.dtype
) -> Arrowheads:
    order, rows = tree.order[branch.labels], form.matched
    scale = form.row_scale if form.row_order is None else form.row_scale[form.row_order]

    def gathered(source: CsrRows, scales: tuple[Array, Array], skipped: int) -> Lines:
        room = count_entries(source.arrays[0], order)
        starts = np.zeros(len(order) + 1, np.int64)
        lines = Lines(starts, np.empty(room, np.uint32), np.empty(room, dtype))
        gather_lines(source.arrays, order, tree.label_of, scales, skipped, form.symmetry, lines)
        return lines

    if form.symmetry == GENERAL:
        columns = gathered(rows.turned, (form.column_scale, scale), 0)
        return columns, gathered(rows, (scale, form.column_scale), 1)
    columns = gathered(rows, (scale, scale), 0)
    return columns, columns._replace(starts=np.zeros_like(columns.starts))


def compacted(arrowheads: Arrowheads) -> Arrowheads:
    """Without the room that they did not fill."""
    columns, rows = (
        Lines(starts, labels[: starts[-1]].copy(), values[: starts[-1]].copy())
        for starts, labels, values in arrowheads
    )
    return columns, rows


class Bench:
    """Where one thread factors one branch after another."""

    def __init__(self, rule: Rule, stop: Array) -> None:
        """It raises ``Abandoned`` soon after ``stop[0]`` is set."""
        self.rule, self.stop = rule, stop
        self._places = np.zeros(rule.size, np.int32)
        self._room: mf.Room | None = None

    def room(self, height: int) -> mf.Room:
        if self._room is None or len(self._room.line) < height:
            self._room, height, dtype = None, int(_SLACK * height) + 8, self.rule.dtype
            self._room = mf.Room(
                front=np.zeros(mf.stride_for(height) * (height + TILE_COLUMNS), dtype),
                panels=np.zeros(2 * mf.panel_length(height), dtype),
                corner=np.zeros(3 * CORNER_STRIDE**2, dtype),
                corner_labels=np.zeros(2 * CORNER_STRIDE, np.uint32),
                limits=np.zeros(CORNER_STRIDE),
                places=self._places,
                line=np.zeros(height, np.uint32),
            )
        return self._room

    def factor(
        self, branch: Branch, arrowheads: Arrowheads, updates: list[Update]
    ) -> tuple[BranchFactors, Update]:
        rule, planned = self.rule, branch.measures
        arriving = _arriving(updates, rule.dtype)
        delayed = int(arriving[:, mf.DELAYED].sum())
        out, state = _output(branch, updates, delayed, rule), np.zeros(mf.STATE_LENGTH, np.int64)
        state[mf.USED_LABELS] = taken = sum(len(update.rows) for update in updates)
        state[mf.NEED_HEIGHT] = planned[measures.HEIGHT]
        stack = np.empty(int(_SLACK * rule.sides * planned[measures.STACK]), rule.dtype)
        waiting = np.empty((len(arriving) + len(out.widths) + 1, arriving.shape[1]), np.int64)
        least_pivot = _LEAST_SINGLE_PIVOT * (rule.single and not branch.children)
        tiny = NEGLIGIBLE * rule.single
        settings = mf.Settings(rule.symmetry, rule.threshold, rule.shift, tiny, least_pivot)
        while True:
            room = self.room(int(state[mf.NEED_HEIGHT]))
            given = branch.run, arrowheads, arriving, waiting, stack, out, room
            mf.factor_run(*given, state, settings, self.stop)
            if self.stop[0]:
                raise Abandoned
            if state[mf.TOO_SMALL]:
                raise NeedsDouble
            if state[mf.FRONTS] == len(out.widths):
                break
            del given, room
            need = max(state[mf.NEED_VALUES], state[mf.NEED_HEIGHT] ** 2 / 2)
            usual = max(planned[measures.ENTRIES], planned[measures.HEIGHT] ** 2 / 2, _FEW_ENTRIES)
            if need > rule.most_growth * usual:
                raise TooManyDelays
            stack = _grown(stack, state[mf.USED_STACK], state[mf.NEED_STACK])
            out = _with_needed_room(out, state)
        del given
        update = _leaving(waiting[: state[mf.WAITING]], out, trimmed(stack, state[mf.USED_STACK]))
        out = _on_both_sides(out, "rows", "columns", lambda a: a[taken : state[mf.USED_LABELS]])
        out = _on_both_sides(out, "lower", "upper", lambda a: a[: state[mf.USED_VALUES]])
        pivots = state[mf.PIVOTS]
        out = out._replace(diagonal=out.diagonal[:pivots], coupling=out.coupling[:pivots])
        return self._in_local_numbers(branch, out, updates, update), update

    def _in_local_numbers(
        self, branch: Branch, out: mf.Output, updates: list[Update], update: Update
    ) -> BranchFactors:
        """Number the branch's own unknowns from 0, and then the others that it touches."""
        own, local, sides = branch.labels, self._places, self.rule.sides
        count = own.stop - own.start
        shared = [
            [_distinct(labels) for labels in (u.rows, u.columns)[:sides]]
            for u in (update, *updates)
        ]
        others = _distinct(np.concatenate([labels for pair in shared for labels in pair]))
        others = others[(others < own.start) | (others >= own.stop)]
        local[own] = np.arange(count, dtype=np.int32)
        local[others] = count + np.arange(len(others), dtype=np.int32)
        for labels in (out.rows, out.columns)[:sides]:
            mf.relabel(labels, local)
        links = [Links(local[pair[0]], local[pair[-1]]) for pair in shared]
        return BranchFactors(out, self.rule.symmetry, own, others, links[0], links[1:])


def _distinct(labels: Array) -> Array:
    ordered = np.sort(labels)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def _arriving(updates: list[Update], dtype: np.dtype) -> Array:
    """One table for all the updates, by parent. Their labels are taken to be listed in turn."""
    tables, labels = [np.empty((0, mf.ADDRESS + 1), np.int64)], 0
    for update in updates:
        tables.append(table := update.table.copy())
        table[:, mf.LABELS] += labels
        table[:, mf.ADDRESS] = update.values.ctypes.data + dtype.itemsize * table[:, mf.OFFSET]
        labels += len(update.rows)
    table = np.concatenate(tables)
    return table[np.argsort(table[:, mf.PARENT], kind="stable")]


def _output(branch: Branch, updates: list[Update], delayed: int, rule: Rule) -> mf.Output:
    """Room for a branch's factors. Its labels start with those of the updates."""
    planned, fronts, own = branch.measures, len(branch.run.parents), branch.labels
    labels, values = [], []
    for side in ("rows", "columns")[: rule.sides]:
        taken = [getattr(update, side) for update in updates]
        count = sum(map(len, taken))
        labels.append(np.empty(count + int(_SLACK * planned[measures.LABELS]) + delayed, np.uint32))
        if taken:
            np.concatenate(taken, out=labels[-1][:count])
        entries = _SLACK * planned[measures.ENTRIES] + delayed * planned[measures.HEIGHT]
        values.append(np.empty(int(entries), rule.dtype))
    widths, heights = np.empty((2, fronts), np.int32)
    diagonal, coupling = np.empty((2, own.stop - own.start + delayed), rule.dtype)
    return mf.Output(
        widths, heights, labels[0], labels[-1], values[0], values[-1], diagonal, coupling
    )


def _leaving(waiting: Array, out: mf.Output, stack: Array) -> Update:
    table, sizes = waiting.copy(), waiting[:, mf.SIZE]
    table[:, mf.LABELS] = np.cumsum(sizes) - sizes
    places = np.repeat(waiting[:, mf.LABELS] - table[:, mf.LABELS], sizes) + np.arange(sizes.sum())
    return Update(table, out.rows[places], out.columns[places], stack)


def _grown(array: Array, used: int, need: int) -> Array:
    if need <= len(array):
        return array
    longer = np.empty(int(_GROWTH * need), array.dtype)
    longer[:used] = array[:used]
    return longer


def _with_needed_room(out: mf.Output, state: Array) -> mf.Output:
    labels, values = (
        state[[mf.USED_LABELS, mf.NEED_LABELS]],
        state[[mf.USED_VALUES, mf.NEED_VALUES]],
    )
    out = _on_both_sides(out, "rows", "columns", lambda array: _grown(array, *labels))
    return _on_both_sides(out, "lower", "upper", lambda array: _grown(array, *values))


def _on_both_sides(
    out: mf.Output, first: str, second: str, change: Callable[[Array], Array]
) -> mf.Output:
    one, other = getattr(out, first), getattr(out, second)
    changed = change(one)
    return out._replace(**{first: changed, second: changed if other is one else change(other)})
