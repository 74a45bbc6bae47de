"""The assembly tree: which unknowns each front eliminates, and how the fronts are shared out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels.direct import tree as kernels
from ..kernels.direct.multifrontal import Run
from ..once import once
from .ordering import Ordering

Array = np.ndarray

# Threads take whole subtrees, and finish together if there are this many for each.
_BRANCHES_PER_THREAD = 4
# Nanoseconds. A shorter branch would gain less than it costs to hand to a thread in each solve.
_LEAST_TIME = 3e6


class Branch(NamedTuple):
    """Fronts that one task factors: some subtrees, or a path above such."""

    run: Run
    #: The branch that takes its updates, or -1, and those whose updates it takes.
    parent: int
    children: list[int]
    #: See ``kernels.measure``.
    measures: Array

    @property
    def labels(self) -> slice:
        """Of its own unknowns."""
        return slice(int(self.run.starts[0]), int(self.run.starts[-1]))


@dataclass(eq=False)
class AssemblyTree:
    #: The unknown that has each label.
    order: Array
    #: Each comes after its children.
    branches: list[Branch]

    @once
    def label_of(self) -> Array:
        labels = np.empty_like(self.order)
        labels[self.order] = np.arange(len(labels), dtype=labels.dtype)
        return labels

    @once
    def measures(self) -> Array:
        """A row for each branch."""
        return np.array([b.measures for b in self.branches]).reshape(-1, kernels.MEASURES)

    @once
    def stages(self) -> list[list[int]]:
        """Sets of branches that need only earlier sets. In each, the longest comes first."""
        levels: list[int] = []
        for branch in self.branches:
            levels.append(1 + max((levels[child] for child in branch.children), default=-1))
        stages: list[list[int]] = [[] for _ in range(1 + max(levels, default=-1))]
        for number in np.argsort(-self.measures[:, kernels.ALONE], kind="stable").tolist():
            stages[levels[number]].append(number)
        return stages

    def working_entries(self, sides: int) -> Array:
        """What each branch has in use at most: its factors, a front, its stack and its updates."""
        measures = self.measures
        below = [measures[branch.children, kernels.UPDATE].sum() for branch in self.branches]
        held = measures[:, kernels.ENTRIES] + measures[:, kernels.STACK] + below
        return sides * held + measures[:, kernels.HEIGHT] ** 2

    def time_side_by_side(self, stage: list[int], threads: int) -> float:
        """The nanoseconds that these branches take with a thread for each."""
        times = self.measures[stage, kernels.ALONE]
        return float(max(times.max(), times.sum() / threads))


def assembly_tree(
    ordering: Ordering,
    threads: int,
    most_entries: float = np.inf,
    per_thread: int = _BRANCHES_PER_THREAD,
) -> AssemblyTree:
    """Branches for that many threads, which hold at most about ``most_entries`` of L each."""
    owners, widths, parents, heights = _fronts(ordering)
    branch_of, above = np.empty((2, len(widths)), np.int32)
    limits = _LEAST_TIME, float(most_entries), per_thread * threads
    count = kernels.cut(widths, parents, heights, limits, branch_of, above)

    # Number the fronts, and so the unknowns, branch by branch from the leaves up.
    branch_of = count - 1 - branch_of
    sequence = np.argsort(branch_of.astype(np.min_scalar_type(count)), kind="stable")
    numbers = np.full(len(sequence) + 1, -1, np.int32)
    numbers[sequence] = np.arange(len(sequence), dtype=np.int32)
    parents, heights = numbers[parents[sequence]], heights[sequence]
    starts = np.zeros(len(sequence) + 1, np.int32)
    np.cumsum(widths[sequence], out=starts[1:])
    order = np.empty(len(ordering.order), np.uint32)
    kernels.gather_order(ordering.order, ordering.starts, numbers[owners], starts.copy(), order)

    ends, table = np.cumsum(np.bincount(branch_of)), np.zeros((count, kernels.MEASURES))
    kernels.measure(starts, parents, heights, ends, threads, table)
    branches, first = [], 0
    for end, over, measures in zip(ends.tolist(), above[:count][::-1].tolist(), table, strict=True):
        run = Run(first, starts[first : end + 1], parents[first:end], heights[first:end])
        branches.append(Branch(run, -1 if over < 0 else count - 1 - over, [], measures))
        first = end
    for number, branch in enumerate(branches):
        if branch.parent >= 0:
            branches[branch.parent].children.append(number)
    return AssemblyTree(order, branches)


def _fronts(ordering: Ordering) -> tuple[Array, Array, Array, Array]:
    """The front of each supernode; and each front's width, parent and height."""
    heights, (widths, owners) = ordering.heights.copy(), np.empty((2, len(ordering.heights)), "i4")
    kernels.amalgamate(ordering.starts, ordering.parents, heights, widths, owners)
    kept = np.flatnonzero(owners == np.arange(len(owners), dtype=np.int32))
    numbers = np.full(len(owners) + 1, -1, np.int32)
    numbers[kept] = np.arange(len(kept), dtype=np.int32)
    numbers[:-1] = numbers.take(owners)
    return numbers[:-1], widths[kept], numbers[ordering.parents[kept]], heights[kept]
