"""Where the work of a sparse product lies, from a sample of the left operand's entries.

Entry (i, k) of A costs as many multiplications as row k of B has entries. In a power-law graph
that is far above the mean, so sizes taken from the operands' counts alone would be far too low.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task

from ...blocks.graphs import constant
from ...blocks.grid import Blocks
from ...blocks.ranges import spans
from ...blocks.running import run

# The entries that are sampled in all, and from each block at least. Plans need only rough sizes.
_SAMPLE, _LEAST_EACH = 1 << 11, 64


@dataclass(frozen=True)
class WorkSample:
    """Sampled entries of A in row order, each with the multiplications that it stands for."""

    rows: np.ndarray
    columns: np.ndarray
    work: np.ndarray


def sample_work(a: Blocks, b: Blocks) -> WorkSample:
    """Both operands are in row blocks. Unless they are in this process, it runs tasks."""
    each = max(_LEAST_EACH, _SAMPLE // (1 if a.whole is not None else a.grid[0]))
    samples = _per_block(a, _sample, each)
    rows, columns, weights = (np.concatenate(field) for field in zip(*samples, strict=True))
    return WorkSample(rows, columns, weights * row_lengths(b, columns))


def row_lengths(blocks: Blocks, rows: np.ndarray) -> np.ndarray:
    """The entries in each of some rows."""
    return np.sum(_per_block(blocks, _lengths, rows), axis=0)


def _per_block(blocks: Blocks, function: Callable[..., Any], argument: Any) -> list[Any]:
    if blocks.whole is not None:
        return [function(blocks.whole, 0, argument)]
    nodes = [
        Task(None, function, blocks.region(rows), rows.start, constant(argument))
        for rows in spans(blocks.chunks[0])
    ]
    return run("sample-work", nodes, [blocks])


def _sample(block: sp.csr_array, first: int, most: int) -> tuple[np.ndarray, ...]:
    """One random entry from each of equal runs. A fixed step could match the length of the rows."""
    count = min(len(block.data), most)
    weight = len(block.data) / max(count, 1)
    offsets = np.random.default_rng(0).random(count) if weight > 1 else 0
    at = ((np.arange(count) + offsets) * weight).astype(block.indptr.dtype)
    rows = np.searchsorted(block.indptr, at, "right") - 1
    return first + rows, block.indices[at].astype(np.int64), np.full(count, weight)


def _lengths(block: sp.csr_array, first: int, rows: np.ndarray) -> np.ndarray:
    """The length of those rows that the block holds, and 0 for the others."""
    starts, stops = ((rows + step - first).clip(0, block.shape[0]) for step in (0, 1))
    return block.indptr[stops].astype(np.int64) - block.indptr[starts]
