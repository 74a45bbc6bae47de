"""The matrix that is being laid out, opened for several passes over its row blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.task_spec import List, Task, TaskRef

from ...blocks.budget import budget, holding_room
from ...blocks.graphs import Node, constant
from ...blocks.grid import Blocks, stored_bytes
from ...blocks.ranges import spans
from ...dask_compat import task_worker
from ...kernels.sparse.blocks import cut, join
from ...kernels.sparse.csr import Block
from ...partitioning import schemes
from ...partitioning.census import Census
from ...partitioning.layout import cuts_at
from ...partitioning.pattern import Pattern
from ...partitioning.stretches import even_cuts
from ...shuffle.spill import spilled
from ..placement import assign, worker_threads
from ..staged_graph import StagedGraph

# Set-up in one process holds the matrix this many times: as given, reordered, split by columns and
# encoded. Orders, counts and index maps take these bytes for each row and each column.
_COPIES, _LINE_BYTES = 4, 40


@dataclass(frozen=True)
class RowBlocks:
    """Full-width blocks in ``staged``. Block k has the rows ``boundaries[k]:boundaries[k + 1]``."""

    staged: StagedGraph
    refs: list[TaskRef]
    boundaries: list[int]


def fits_gathered(blocks: Blocks) -> bool:
    """Whether one process can hold all the blocks, and the copies that set-up makes of them."""
    return _COPIES * blocks.nbytes < budget()


def has_room(blocks: Blocks, nbytes: float) -> bool:
    """Whether one process can gather a matrix of ``nbytes``, and encode its parts whole."""
    return blocks.sparse and _COPIES * nbytes + _LINE_BYTES * sum(blocks.shape) < budget()


class OpenedMatrix:
    """A matrix in row blocks, with what passes over it have found. Opening it takes the census."""

    def __init__(self, blocks: Blocks, alone: bool = True) -> None:
        """Unless it is ``alone``, it must meet another matrix, and so is opened on the cluster."""
        self.budget, self.shape = budget(), blocks.shape
        held = self._open(blocks, alone and task_worker() is None)
        #: For each block: its census, and where its rows end.
        self._looks = self.staged.stage("take-census", self.each_block(_look, self.tops))
        censuses = [Task(None, _census, look) for look in self._looks]
        self._censuses: list[Census] = self.staged.run([*held, *self._looks], censuses)
        self.census = Census.join(self._censuses)
        self.entries = self.census.entries
        self.nbytes = stored_bytes(
            blocks.shape, blocks.dtype, self.entries if blocks.sparse else None
        )
        self.roomy = has_room(self.blocks, self.nbytes)

    def _open(self, blocks: Blocks, may_stay: bool) -> list[TaskRef]:
        """Gives the tasks to hold, so that blocks are made only once."""
        fits = fits_gathered(blocks)
        spilling = not fits and not blocks.steady and not holding_room(blocks.nbytes)
        self.blocks = blocks = spilled(blocks) if spilling else blocks
        # Encoding a matrix here takes less time than sending it, and makes it smaller to send.
        here = may_stay and blocks.whole is not None and has_room(blocks, blocks.nbytes)
        self.staged, self.tops = StagedGraph(blocks.graph, local=here), blocks.boundaries[0][:-1]
        self.refs = [blocks.ref(i, 0) for i in range(blocks.grid[0])]
        if blocks.whole is not None and self.staged.client is not None:
            # Sent where row blocks will want them, rather than wherever is idle.
            homes = assign([()] * len(self.refs), worker_threads(self.staged.client))
            cuts = (
                constant(cut(blocks.whole, rows, slice(0, blocks.shape[1])))
                for rows in spans(blocks.chunks[0])
            )
            self.refs = self.staged.stage("send-block", cuts, homes)
        if spilling:
            return [
                ref
                for name in blocks.graph.dependencies[blocks.name]
                for ref in self.staged.refs(name)
            ]
        return self.refs if fits else []

    @property
    def rows(self) -> RowBlocks:
        return RowBlocks(self.staged, self.refs, self.blocks.boundaries[0])

    def each_block(self, function: Callable[..., Any], *more: Sequence[Any]) -> list[Task]:
        """A task for each block, which also gets that block's item of each of ``more``."""
        return [Task(None, function, *own) for own in zip(self.refs, *more, strict=True)]

    def balanced_cuts(self, parts: int) -> np.ndarray:
        """The first row of each of ``parts`` stretches with equal entries, and the height."""
        if parts == 1 or not (self.blocks.sparse and self.entries):
            return even_cuts(self.shape[0], parts)
        before = np.cumsum([0, *(census.entries for census in self._censuses)])
        targets = np.arange(1, parts) * (self.entries / parts)
        holders = np.searchsorted(before, np.ceil(targets)) - 1
        found = self.staged.branch().run(
            fetch=[
                Task(None, _cuts, self._looks[k], targets[holders == k] - before[k], self.tops[k])
                for k in np.unique(holders)
            ]
        )
        return np.concatenate([[0], *found, [self.shape[0]]])

    @cached_property
    def row_counts(self) -> TaskRef:
        """The entries of each row, in one array."""
        counts = (Task(None, _row_counts, look) for look in self._looks)
        return self._held(self.staged.fold("count-rows", np.concatenate, counts))

    @cached_property
    def column_counts(self) -> TaskRef:
        counts = self.each_block(schemes.column_counts)
        return self._held(self.staged.fold("count-columns", sum, counts))

    def pattern(self) -> Node:
        if self._whole_is_here:
            return constant(Pattern.of(self.blocks.whole))
        patterns = self.staged.stage("take-pattern", self.each_block(Pattern.of))
        return Task(None, Pattern.join, List(*patterns))

    def whole(self) -> Node:
        """The matrix as one block."""
        if self._whole_is_here:
            return constant(self.blocks.whole)
        return self.staged.call("join-blocks", join, List(*map(List, self.refs)))

    @property
    def _whole_is_here(self) -> bool:
        return self.blocks.whole is not None and self.staged.client is None

    def _held(self, ref: TaskRef) -> TaskRef:
        self.staged.run(hold=[ref])
        return ref


#: A block's census, and its ``indptr``; or for a dense block, its shape.
_Look = tuple[Census, Any]


def _look(block: Block, top: int) -> _Look:
    return Census.of(block, top), block.indptr if sp.issparse(block) else block.shape


def _census(look: _Look) -> Census:
    return look[0]


def _cuts(look: _Look, targets: np.ndarray, top: int) -> np.ndarray:
    return top + cuts_at(look[1], targets)


def _row_counts(look: _Look) -> np.ndarray:
    return np.full(*look[1]) if isinstance(look[1], tuple) else np.diff(look[1])
