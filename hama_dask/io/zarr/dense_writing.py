"""Writing a dense store. No two tasks write one chunk."""

from collections import defaultdict
from collections.abc import Iterable
from math import ceil

import numpy as np
from dask.task_spec import Task

from ...blocks.graphs import Chunks, constant
from ...blocks.grid import Blocks
from ...blocks.ranges import spans
from ...blocks.running import run
from ...blocks.sizes import block_count
from ...shuffle.route import Parcel, deliver
from ...shuffle.tiles import deal_tile, fill_tile
from ..file import Location
from .chunked import Chunked

# A chunk is small, so that a range reads little else. It grows once there would be this many files.
_CHUNK_BYTES, _CHUNKS_BEFORE_GROWING = 1 << 20, 4096
# Under a small budget, a block still holds several chunks, unless those would be tiny files.
_CHUNKS_A_BLOCK, _SMALLEST_CHUNK = 4, 1 << 16
# A seam is a chunk that straddles blocks. One task puts this many together.
_SEAMS_A_TASK = 8


def write_dense(blocks: Blocks, where: Location, zarr_format: int) -> Chunked:
    """Each task writes the chunks inside its block, and sends its share of any other to a seam."""
    array = Chunked(where, blocks.shape, blocks.dtype, _chunk_shape(blocks), None, zarr_format)
    if where.local and zarr_format == 3:
        where.fs.mkdir((where / "c").path)
    if 0 in blocks.shape:
        return array
    cuts = [[*range(0, n, step), n] for n, step in zip(blocks.shape, array.chunks, strict=True)]
    tiling = _aligned(blocks, array.chunks) if blocks.steady else blocks.chunks
    seams = _seams(tiling, array)
    homes = constant({number: k // _SEAMS_A_TASK for k, number in enumerate(seams)})
    shared = constant(array), constant(cuts)
    sources = [
        Task(None, _write_inside, *shared, homes, blocks.region(rows, columns), rows, columns)
        for rows in spans(tiling[0])
        for columns in spans(tiling[1])
        if rows.start < rows.stop and columns.start < columns.stop
    ]
    if not seams:
        run("write-chunks", sources, [blocks])
        return array
    targets = [Task(None, _write_seam, *shared)] * ceil(len(seams) / _SEAMS_A_TASK)
    nbytes = len(seams) * np.prod(array.chunks, dtype=float) * blocks.dtype.itemsize
    deliver("write-chunks", blocks.graph, sources, targets, min(nbytes, blocks.nbytes))
    return array


def _chunk_shape(blocks: Blocks) -> tuple[int, int]:
    """Twice as wide as high, which suits readers of tiles and of rows."""
    rows, columns = (max(1, size) for size in blocks.shape)
    nbytes = np.clip(blocks.nbytes // _CHUNKS_BEFORE_GROWING, _CHUNK_BYTES, 4 * _CHUNK_BYTES)
    block = blocks.nbytes // block_count(blocks.nbytes)
    nbytes = min(nbytes, max(_SMALLEST_CHUNK, block // _CHUNKS_A_BLOCK))
    area = int(nbytes) // blocks.dtype.itemsize
    width = _even(columns, max(int((2 * area) ** 0.5), area // rows))
    shape = _even(rows, area // width), width
    if blocks.steady:
        return shape
    height, width = map(_dividing, shape, blocks.chunks)
    return height, width


def _even(size: int, most: int) -> int:
    """A step of up to ``most`` that leaves little padding."""
    return ceil(size / ceil(size / max(1, most)))


def _dividing(step: int, sizes: tuple[int, ...]) -> int:
    """A step near ``step`` that no block boundary cuts, if there is one."""
    common = int(np.gcd.reduce(np.array(sizes[:-1], np.int64)))
    fitting = [n for n in range(ceil(step / 2), step * 3 // 2 + 1) if common % n == 0]
    return min(fitting, key=lambda n: abs(n - step), default=step)


def _aligned(blocks: Blocks, steps: tuple[int, int]) -> Chunks:
    """Tiles of whole chunks, of about a block's size, long in the direction that is laid out."""
    counts = [ceil(size / step) for size, step in zip(blocks.shape, steps, strict=True)]
    each = ceil(counts[0] * counts[1] / block_count(blocks.nbytes))
    along = 0 if blocks.flipped is not None else 1
    taken = [0, 0]
    taken[along] = _even(counts[along], each)
    taken[1 - along] = max(1, each // taken[along])
    return tuple(
        tuple(np.diff([*range(0, size, step * count), size]).tolist())
        for size, step, count in zip(blocks.shape, steps, taken, strict=True)
    )


def _seams(tiling: Chunks, array: Chunked) -> list[int]:
    """The chunks, numbered row by row, that a boundary between blocks runs through."""
    crossed = []
    for sizes, size, step in zip(tiling, array.shape, array.chunks, strict=True):
        ends = np.cumsum(sizes)
        crossed.append(np.zeros(ceil(size / step), bool))
        crossed[-1][ends[(ends % step > 0) & (ends < size)] // step] = True
    return np.flatnonzero(np.logical_or.outer(*crossed)).tolist()


def _write_inside(
    array: Chunked,
    cuts: tuple[list[int], list[int]],
    homes: dict[int, int],
    block: np.ndarray,
    rows: slice,
    columns: slice,
) -> dict[int, Parcel]:
    parcels: dict[int, Parcel] = defaultdict(tuple)
    for number, (corner, share) in deal_tile(block, rows, columns, cuts).items():
        if number in homes:  # A view would keep the whole block alive.
            parcels[homes[number]] += (np.append(corner, number), share.copy())
        else:
            array.put(divmod(number, len(cuts[1]) - 1), share)
    return parcels


def _write_seam(parcels: Iterable[Parcel], array: Chunked, cuts: list[list[int]]) -> None:
    shares = defaultdict(list)
    for parcel in parcels:
        for place, share in zip(parcel[::2], parcel[1::2], strict=True):
            shares[int(place[2])].append((place[:2], share))
    for number, found in shares.items():
        i, j = divmod(number, len(cuts[1]) - 1)
        shape = cuts[0][i + 1] - cuts[0][i], cuts[1][j + 1] - cuts[1][j]
        array.put((i, j), fill_tile(shape, array.dtype, found))
