"""A sparse matrix from files of 0-based triples, read once to size it and once to build it."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from dask.task_spec import Task

from ..blocks.graphs import constant, edges
from ..blocks.grid import Blocks
from ..blocks.running import run
from ..errors import FormatError
from ..kernels.csr import check_range
from ..kernels.entries import Dealt, by_block
from ..shuffle.entries import RowSample, from_entries, sampled_heights
from .arrays import refuse_empty_rows
from .file import Location

#: Gives batches of rows and columns, with values if asked.
Reader = Callable[[bool], Iterable[tuple[np.ndarray, ...]]]


def from_batches(
    label: str,
    where: Location,
    readers: Sequence[Reader],
    dtype: np.dtype,
    shape: tuple[int, int] | None,
) -> Blocks:
    """With no ``shape``, it is the least that holds the entries. Duplicates add up."""
    scans = run("scan", [Task(None, _scan, where, constant(r), shape) for r in readers], [])
    if shape is None:
        rows, columns = np.max([(0, 0), *(ends for ends, _ in scans)], axis=0).tolist()
        shape = rows, columns
    sample, count = RowSample.joined([sample for _, sample in scans])
    refuse_empty_rows(where, shape, dtype, count)
    heights, nnz = sampled_heights(sample, count, shape, dtype)
    cuts = constant(edges(heights))
    sources = [Task(None, _deal, constant(r), cuts, shape[1], dtype) for r in readers]
    return from_entries(label, sources, heights, shape, dtype, nnz=nnz)


def _scan(
    where: Location, reader: Reader, shape: tuple[int, int] | None
) -> tuple[list[int], RowSample]:
    ends, sample = [0, 0], RowSample()
    for batch in reader(False):
        for axis, name in enumerate(("row", "column")):
            indices = _native(batch[axis])
            try:
                check_range(indices, 2**62 if shape is None else shape[axis], name)
            except FormatError as error:
                negative = indices.dtype.kind == "i" and indices.min() < 0
                cause = f"the {name} index {indices.min()} is negative" if negative else str(error)
                raise where.error(cause) from None
            ends[axis] = max(ends[axis], int(indices.max()) + 1 if len(indices) else 0)
        sample.add(batch[0].astype(np.int64, copy=False))
    return ends, sample


def _native(array: np.ndarray) -> np.ndarray:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _deal(reader: Reader, cuts: np.ndarray, width: int, dtype: np.dtype) -> Iterator[Dealt]:
    for rows, columns, values in reader(True):
        rows, columns = (np.array(indices, np.int64) for indices in (rows, columns))
        yield by_block(rows, columns, np.array(values, dtype), cuts, width)
