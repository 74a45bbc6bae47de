"""Row blocks for a sparse product, of about equal work and a size that suits the budget."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...blocks.from_arrays import from_block
from ...blocks.graphs import boundaries
from ...blocks.grid import Blocks, stored_bytes
from ...blocks.machine import thread_count
from ...blocks.sizes import block_count, quantile_chunks, task_room
from ...kernels.sparse.spgemm import Pruning
from ..layout.gather import gather
from ..structure.select import select
from .work_sample import WorkSample, row_lengths, sample_work

# A task's Python takes as long as this many multiplications, and threads cannot share it. So t
# tasks on t cores take work/t + t·_TASK_COST, which is least where t² = work/_TASK_COST.
_TASK_COST = 1e5
# Tasks for each thread: the sample is rough, and rows differ in more than their count of work.
_TASKS_A_THREAD = 3
# The rows that are multiplied in advance, to see how many products fall on the same entry.
_TRIAL_ROWS = 48
# To see where a block's needs lie, B's rows are put in bins: few, so that a sample hits most.
_BINS = 32
# A result is modest if it has under these bytes, or under this share of a task's room.
_MODEST_BYTES, _MODEST_SHARE = 4 << 20, 1 / 8
# From this many entries, a matrix in memory is sampled in much less time than it is multiplied.
_WORTH_SAMPLING = 1 << 12
# A cut is dropped if it is within this share of a block's height from an edge of A's own blocks.
_SLIVER = 0.4


@dataclass(frozen=True)
class ProductSpec:
    """``a @ b`` and what to keep of it."""

    a: Blocks
    b: Blocks
    pruning: Pruning
    mask: Blocks | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.a.shape[0], self.b.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.a.dtype, self.b.dtype)

    @property
    def most_entries(self) -> int:
        rows, columns = self.shape
        most = rows * min(columns, columns if self.pruning.top_k is None else self.pruning.top_k)
        return most if self.mask is None or self.pruning.excluding else min(most, self.mask.entries)

    def is_modest(self, entries: float) -> bool:
        """Whether a result of this many entries is too small to threaten the budget."""
        nbytes = stored_bytes(self.shape, self.dtype, entries)
        return nbytes < _MODEST_BYTES or nbytes < _MODEST_SHARE * task_room()


@dataclass(frozen=True)
class SparsePlan:
    heights: tuple[int, ...]
    #: Entries expected in each block.
    nnz: np.ndarray
    #: Whether a trial on some rows gave ``nnz``; if not, it may be far too high.
    tried: bool
    #: For each block, the share of B that it needs, and the share that those rows lie among.
    demand: np.ndarray | None = None
    reach: np.ndarray | None = None


def plan_sparse(spec: ProductSpec, multiply: Callable[[ProductSpec], Blocks]) -> SparsePlan:
    """A plan for operands in row blocks. It samples them, unless the result must be modest."""
    a, b = spec.a, spec.b
    work = a.entries * b.entries / max(b.shape[0], 1)
    cheap = a.whole is not None and b.whole is not None and a.entries > _WORTH_SAMPLING
    can_sample = a.steady and b.steady and not b.flipped
    if not can_sample or (spec.is_modest(spec.most_entries) and not cheap):
        shares = np.array(a.chunks[0]) if a.nnz is None else a.nnz.sum(axis=1)
        profile = np.array(a.boundaries[0]), np.cumsum([0, *shares]) * (work / max(shares.sum(), 1))
        heights, nnz = _blocks(spec, *profile, min(work, spec.most_entries))
        return SparsePlan(heights, nnz, False)
    sample = sample_work(a, b)
    entries = min(sample.work.sum(), spec.most_entries)
    tried = not spec.is_modest(entries) and sample.work.any()
    if tried:
        entries = min(entries, sample.work.sum() * _kept_share(spec, sample, multiply))
    positions = np.array([0, *(sample.rows + 1), a.shape[0]])
    heights, nnz = _blocks(spec, positions, np.cumsum([0, *sample.work, 0]), entries)
    return SparsePlan(heights, nnz, bool(tried), *_demand(sample, heights, b))


def _kept_share(
    spec: ProductSpec, sample: WorkSample, multiply: Callable[[ProductSpec], Blocks]
) -> float:
    """Entries kept for each multiplication, on rows drawn by their share of the work."""
    marks = (np.arange(_TRIAL_ROWS) + 0.5) * sample.work.sum() / _TRIAL_ROWS
    rows, draws = np.unique(
        sample.rows[np.searchsorted(sample.work.cumsum(), marks)], return_counts=True
    )
    a = gather(select(spec.a, rows, slice(0, spec.a.shape[1])))
    mask = None if spec.mask is None else select(spec.mask, rows, slice(0, spec.shape[1]))
    work = np.add.reduceat(row_lengths(spec.b, a.indices), a.indptr[:-1])
    trial = multiply(ProductSpec(from_block(a), spec.b, spec.pruning, mask))
    return float(np.average(np.diff(gather(trial).indptr) / work, weights=draws))


def _blocks(
    spec: ProductSpec, positions: np.ndarray, work: np.ndarray, entries: float
) -> tuple[tuple[int, ...], np.ndarray]:
    """Heights and expected entries, given the work above some rows."""
    a, nbytes = spec.a, stored_bytes(spec.shape, spec.dtype, entries)
    count = max(block_count(nbytes), block_count(a.nbytes))
    count = max(count, min(_TASKS_A_THREAD * thread_count(), int(np.sqrt(work[-1] / _TASK_COST))))
    # Rows cost something even when they are empty.
    cuts = boundaries(quantile_chunks(positions, work + positions, count))
    if not a.at_hand:  # No task should need two blocks of A, nor take only a sliver of one.
        own = np.array(a.boundaries[0])
        after = np.searchsorted(own, cuts).clip(1, len(own) - 1)
        gap = np.minimum(own[after] - cuts, cuts - own[after - 1])
        cuts = np.union1d(own, cuts[gap > _SLIVER * np.gradient(cuts)])
    if not a.shape[0]:
        cuts = np.zeros(2, int)
    shares = np.diff(np.interp(cuts, positions, work)) / max(work[-1], 1e-9)
    heights = np.diff(cuts)
    return tuple(heights.tolist()), np.ceil(shares * entries).astype(np.int64).clip(1)[:, None]


def _demand(
    sample: WorkSample, heights: tuple[int, ...], b: Blocks
) -> tuple[np.ndarray, np.ndarray]:
    """For each block, the share of B that it needs, and the share that those rows lie among.

    The second counts the bins of B's rows that the block's sample touches. The first is no more
    than that, and no more than one entry of B for each of the block's multiplications.
    """
    block = np.searchsorted(boundaries(heights), sample.rows, "right") - 1
    touched = np.unique(block * _BINS + sample.columns * _BINS // max(b.shape[0], 1)) // _BINS
    reach = np.bincount(touched, minlength=len(heights)) / _BINS
    work = np.bincount(block, sample.work, len(heights)) / max(b.entries, 1)
    return np.minimum(reach, work), reach
