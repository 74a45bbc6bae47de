"""A matrix as a grid of blocks in a task graph."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import TaskRef

from .graphs import Chunks, Key


@dataclass(frozen=True, eq=False)
class Blocks:
    """Block (i, j) is the key ``(name, i, j)``: an ndarray, or a canonical ``csr_array``.

    Tasks never change a block: it may be the caller's own memory.
    """

    graph: HighLevelGraph
    name: str
    chunks: Chunks
    dtype: np.dtype
    sparse: bool
    #: Entries stored in each sparse block, or an estimate; 0 only where surely empty.
    nnz: np.ndarray | None = None
    #: Whether ``nnz`` is more than an estimate.
    exact: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.chunks[0]), sum(self.chunks[1])

    @property
    def grid(self) -> tuple[int, int]:
        return len(self.chunks[0]), len(self.chunks[1])

    def positions(self) -> Iterator[tuple[int, ...]]:
        return np.ndindex(self.grid)

    def key(self, i: int, j: int) -> Key:
        return self.name, i, j

    def ref(self, i: int, j: int) -> TaskRef:
        return TaskRef(self.key(i, j))
