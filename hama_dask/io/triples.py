"""A sparse matrix from files of 0-based triples: a look at the indices, then a pass to build it."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from dask.task_spec import Task

from ..blocks.graphs import boundaries, constant
from ..blocks.grid import Blocks
from ..errors import FormatError
from ..kernels.sparse.csr import check_range
from ..kernels.sparse.entries import Dealt, by_block
from ..shuffle.entries import RowSample, from_entries, sampled_heights
from .eager import Scan
from .file import Location
from .limits import refuse_empty_rows

#: Gives batches of the first 1, 2 or 3 of: rows, columns, values.
Reader = Callable[[int], Iterable[tuple[np.ndarray, ...]]]
#: The rows and columns of a matrix. None stands for the least that holds the entries.
Sizes = tuple[int | None, int | None]

_UNLIMITED = 2**62


def from_batches(
    label: str,
    where: Location,
    readers: Sequence[Reader],
    dtype: np.dtype,
    sizes: Sizes,
    scan: Scan,
) -> Blocks:
    """Duplicates add up."""
    scans = scan("scan-indices", [Task(None, _scan, where, constant(r), sizes) for r in readers])
    height, width = np.max([(0, 0), *(ends for ends, _ in scans)], axis=0).tolist()
    shape = sizes[0] or height, sizes[1] or width
    sample, count = RowSample.joined([sample for _, sample in scans])
    refuse_empty_rows(where, shape, dtype, count)
    heights, nnz = sampled_heights(sample, count, shape, dtype)
    cuts = constant(boundaries(heights))
    sources = [Task(None, _deal, where, constant(r), cuts, shape, dtype) for r in readers]
    return from_entries(label, sources, heights, shape, dtype, nnz=nnz)


def _scan(where: Location, reader: Reader, sizes: Sizes) -> tuple[list[int], RowSample]:
    """One more than the greatest row, and column if that is not known; and a sample of rows."""
    ends, sample = [0, 0], RowSample()
    for batch in reader(1 if sizes[1] else 2):
        for axis, indices in enumerate(_checked(where, batch, sizes)):
            ends[axis] = max(ends[axis], int(indices.max()) + 1 if len(indices) else 0)
        sample.add(batch[0])
    return ends, sample


def _checked(where: Location, batch: tuple[np.ndarray, ...], sizes: Sizes) -> Iterator[np.ndarray]:
    for indices, size, name in zip(batch, sizes, ("row", "column"), strict=False):
        indices = indices.astype(indices.dtype.newbyteorder("="), copy=False)
        try:
            check_range(indices, _UNLIMITED if size is None else size, name)
        except FormatError as error:
            negative = indices.dtype.kind == "i" and indices.min() < 0
            cause = f"the {name} index {indices.min()} is negative" if negative else str(error)
            raise where.error(cause) from None
        yield indices


def _deal(
    where: Location, reader: Reader, cuts: np.ndarray, shape: tuple[int, int], dtype: np.dtype
) -> Iterator[Dealt]:
    for batch in reader(3):
        rows, columns = _checked(where, batch, shape)
        yield by_block(rows, columns, batch[2].astype(dtype, copy=False), cuts, shape[1])
