"""Copies of callers' arrays, so that reusing a buffer does not change a lazy result."""

from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import Task

from ...blocks.budget import budget, charged
from ...blocks.from_arrays import checked_block, from_block
from ...blocks.graphs import Node, constant, new_name
from ...blocks.grid import Blocks, tiled
from ...blocks.machine import current_client, team_for
from ...blocks.source import Readable
from ...kernels.sparse.blocks import block_arrays
from ...kernels.sparse.csr import block_nbytes
from ...kernels.vector.elementwise import copy_to
from ...shuffle.spill import RECORD_BYTES, SpilledBlock
from .transpose import transpose

# A copy of up to these bytes stays in memory whatever the budget.
_CHEAP_COPY = 4 << 20


def snapshot(array: Any, chunks: Any = None, share: float = 1 / 3) -> Blocks:
    """A copy of a matrix in memory: in scratch, if it is over this ``share`` of the budget."""
    whole = checked_block(array)
    nbytes, dense = block_nbytes(whole), isinstance(whole, np.ndarray)
    if nbytes <= _CHEAP_COPY or nbytes <= share * budget() or current_client():
        copy = _copied(whole) if dense else whole.copy()
        for own in block_arrays(copy):
            charged(own)
        return from_block(copy, chunks)
    rows, columns = whole.shape
    if dense and columns * whole.itemsize > RECORD_BYTES and columns > rows:
        return transpose(snapshot(whole.T, share=share))  # A record holds whole rows.
    like, make = (
        from_block(whole, chunks),
        partial(_window, SpilledBlock(new_name("copy"), 0, whole)),
    )
    return tiled(
        "copy",
        like.chunks,
        like.dtype,
        like.sparse,
        make,
        counts=like.counts,
        source=Readable(make),
    )


def _copied(array: np.ndarray) -> np.ndarray:
    """A copy in the same order. One thread alone gets only about half of the memory's speed."""
    copy = np.empty_like(array)
    with team_for(array.size):
        copy_to(*((copy, array) if copy.flags.c_contiguous else (copy.T, array.T)))
    return copy


def _window(spilled: SpilledBlock, rows: slice, columns: slice) -> Node:
    return Task(None, SpilledBlock.read, constant(spilled), rows, columns)
