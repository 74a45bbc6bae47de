"""Reading Matrix Market: uncompressed files by byte ranges, compressed ones as a stream."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import Task

from ...blocks.budget import holding_room
from ...blocks.graphs import boundaries, constant
from ...blocks.grid import Blocks, stored_bytes
from ...blocks.sizes import block_count, even_chunks
from ...kernels.sparse.entries import by_block
from ...shuffle.entries import batch_length, from_entries, routed_rows, sampled_heights
from ...shuffle.route import NOTE, Parcel
from ..eager import Scan, scanner, whole_if_small
from ..file import File, Location
from ..limits import refuse_empty_rows
from ..stored import StoredMatrix
from .lines import Span, buffers, byte_spans
from .mtx_header import MtxHeader, read_header
from .table import batches, count_rows

# To balance the blocks, a file is sampled at this many places for each, and this many bytes there.
_SPOTS, _SPOT = 48, 256
# In a stream, places are a byte apart for every so many entries, but at most the second number.
_ENTRIES_A_GAP_BYTE, _WIDEST_GAP = 500, 1 << 18
# Sampling a stream takes a pass, which pays only if its entries fill this share of the room.
_WORTH_SAMPLING = 1 / 4
_INDICES = re.compile(rb"[\r\n][ \t]*(\d{1,18})[ \t\r\n]+(\d{1,18})")


def read(where: Location) -> StoredMatrix:
    file = File(where)
    header = read_header(file)
    nbytes = stored_bytes(header.shape, header.dtype, header.count if header.sparse else None)
    size = max(file.size, nbytes)
    return StoredMatrix(whole_if_small(size, _blocks(file, header, scanner(size))))


def _blocks(file: File, header: MtxHeader, scan: Scan) -> Blocks:
    shape, dtype = header.shape, header.dtype
    mirrored = header.count * (1 if header.symmetry == "general" else 2)
    entry_bytes = mirrored * (dtype.itemsize + 8)
    if header.sparse:
        refuse_empty_rows(file.where, shape, dtype, mirrored)
    sample = np.empty(0, np.int64)
    if file.sequential and entry_bytes > _WORTH_SAMPLING * holding_room():
        [sample] = scan("sample-rows", [Task(None, _sample_stream, file, header)])
    count = block_count(entry_bytes)
    shares = byte_spans(file, header.body, count)
    audit = partial(_audit, file, header.count)
    # A span's lines, and an eighth to spare, so that most spans take one batch.
    capacity = min(header.count // count * 9 // 8 + 1, batch_length())

    def sources(heights: tuple[int, ...], firsts: list[int]) -> list[Task]:
        cuts = constant(boundaries(heights))
        return [
            Task(None, _parcels, file, header, span, first, cuts, capacity)
            for span, first in zip(shares, firsts, strict=True)
        ]

    if header.sparse:
        if count > 1 and not file.sequential:
            sample = _sample(file, header, count)
        heights, nnz = sampled_heights(sample, mirrored, shape, dtype)
        tasks = sources(heights, [0] * len(shares))
        return from_entries("read-mtx", tasks, heights, shape, dtype, nnz=nnz, audit=audit)
    # Where a value belongs depends on how many come before it.
    counts = [Task(None, count_rows, file, span, header.table) for span in shares[:-1]]
    firsts = boundaries(scan("count-rows", counts)).tolist()
    heights = even_chunks(shape[0], count)
    merges = [partial(_fill, (height, shape[1]), dtype) for height in heights]
    tasks, chunks = sources(heights, firsts), (heights, (shape[1],))
    return routed_rows("read-mtx", tasks, merges, chunks, dtype, nbytes=entry_bytes, audit=audit)


def _sample(file: File, header: MtxHeader, count: int) -> np.ndarray:
    """The rows of some entries from all over an uncompressed file."""
    starts = np.linspace(header.body - 1, file.size, _SPOTS * count, endpoint=False).astype(int)
    where = file.where
    ends = np.minimum(starts + _SPOT, file.size).tolist()
    spots = where.fs.cat_ranges([where.path] * len(ends), starts.tolist(), ends, on_error="raise")
    return _rows_in(spots, header)


def _sample_stream(file: File, header: MtxHeader) -> np.ndarray:
    """The same for a compressed file, which takes a pass through it."""
    spots: list[bytes] = []
    size, gap = 0, max(_SPOT, min(header.count // _ENTRIES_A_GAP_BYTE, _WIDEST_GAP))
    for _, buffer, start, stop in buffers(file, (header.body, None)):
        size += stop - start
        spots += [bytes(buffer[at : min(at + _SPOT, stop)]) for at in range(start, stop, gap)]
    if header.least_bytes > size:
        raise file.error(f"the header promises {header.count} entries, too many for the file")
    return _rows_in(spots, header)


def _rows_in(spots: list[bytes], header: MtxHeader) -> np.ndarray:
    pairs = [pair for spot in spots for pair in _INDICES.findall(spot.rpartition(b"\n")[0] or spot)]
    indices = np.array(pairs, "S18").astype(np.int64).reshape(-1, 2) - 1
    rows = indices[:, 0] if header.symmetry == "general" else indices.ravel()
    return rows[(rows >= 0) & (rows < header.shape[0])]


def _parcels(
    file: File,
    header: MtxHeader,
    span: Span,
    first: int,
    cuts: np.ndarray,
    capacity: int,
) -> Iterator[Mapping[int, Any]]:
    count = 0
    for batch in batches(file, span, header.table, capacity):
        if first + count + len(batch) <= header.count:  # If not, the audit refuses the file.
            yield from _deal(header, batch, first + count, cuts)
        count += len(batch)
    yield {NOTE: count}


def _deal(
    header: MtxHeader, batch: np.ndarray, first: int, cuts: np.ndarray
) -> Iterator[Mapping[int, Parcel]]:
    rows, columns = _positions(header, batch, first)
    values = _values(header, batch)
    yield by_block(rows, columns, values, cuts, header.shape[1])
    if header.symmetry != "general":
        off = rows != columns
        values = values[off]
        if header.symmetry != "symmetric":
            values = values.conj() if header.symmetry == "hermitian" else -values
        yield by_block(columns[off], rows[off], values, cuts, header.shape[1])


def _positions(header: MtxHeader, batch: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    if header.sparse:
        return batch[:, 0], np.zeros(len(batch), np.int64) if header.vector else batch[:, 1]
    places, n = np.arange(first, first + len(batch)), header.shape[0]
    if header.symmetry == "general":
        return places % n, places // n
    # Each column of a dense lower triangle ends at the last row.
    ends = np.cumsum(np.arange(n - (header.symmetry == "skew-symmetric"), 0, -1))
    columns = np.searchsorted(ends, places, "right")
    return n - (ends[columns] - places), columns


def _values(header: MtxHeader, batch: np.ndarray) -> np.ndarray:
    if header.field == "pattern":
        return np.ones(len(batch))
    return batch[:, header.indices :].view(header.dtype)[:, 0]


def _audit(file: File, promised: int, counts: list[int]) -> None:
    found = sum(counts)
    if found != promised:
        cause = "too few; the file may be cut short" if found < promised else "too many"
        raise file.error(f"the header promises {promised} entries, but there are {found}: {cause}")


def _fill(shape: tuple[int, int], dtype: np.dtype, parcels: Iterable[Parcel]) -> np.ndarray:
    block = np.zeros(shape, dtype)
    for rows, columns, values in parcels:
        block[rows, columns] = values
    return block
