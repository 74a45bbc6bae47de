"""Archives from ``scipy.sparse.save_npz`` or ``numpy.savez``. Each array is read as a stream."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task

from ..algebra.transpose import transpose
from ..blocks.budget import ALWAYS_ALLOWED, budget, require
from ..blocks.graphs import constant, edges
from ..blocks.grid import Blocks, stored_bytes
from ..blocks.sizes import block_count, even_chunks
from ..blocks.sources import from_memory
from ..errors import FormatError
from ..kernels.csr import index_dtype
from ..shuffle.entries import routed_rows
from ..shuffle.route import Parcel
from . import npy
from .arrays import POINTERS_AT_ONCE, Compressed, checked_dtype, matrix_shape
from .file import File, Location
from .small import at_once_if_small
from .stored import Stored
from .strips import sparse_strips
from .triples import from_batches

_BATCH = 1 << 19


@dataclass(frozen=True)
class _Member:
    """An array in the archive."""

    source: File
    name: str
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype

    def pieces(self, lengths: Iterable[int], skip: int = 0) -> Iterator[np.ndarray]:
        """Runs of values, in the order stored."""
        with _entry(self.source, self.name) as (stream, _):
            stream.seek(skip * self.dtype.itemsize, 1)
            for length in lengths:
                yield npy.fill(stream, np.empty(length, self.dtype))
            while stream.read(1 << 20):  # The checksum is checked at the end.
                pass

    def even_pieces(self, length: int) -> Iterator[np.ndarray]:
        size = prod(self.shape)
        return self.pieces(min(length, size - start) for start in range(0, size, length))

    def whole(self) -> np.ndarray:
        need = prod(self.shape) * self.dtype.itemsize
        require(4 * need, max(budget(), ALWAYS_ALLOWED), f"{self.source.where.name}: {self.name}")
        [values] = self.pieces([prod(self.shape)])
        return values.reshape(self.shape, order="F" if self.fortran else "C")


@contextmanager
def _entry(file: File, name: str) -> Iterator[tuple[Any, npy.Header]]:
    with file.open() as raw, zipfile.ZipFile(raw) as archive:
        if f"{name}.npy" not in archive.namelist():
            raise file.error(f"it has no array {name!r}")
        info = archive.getinfo(f"{name}.npy")
        # Deflate shrinks by at most 1032 times.
        size = min(info.file_size, 1032 * file.size)
        with archive.open(info) as stream:
            yield stream, npy.read_header(file.where, stream, size)


def _member(file: File, name: str) -> _Member:
    with _entry(file, name) as (_, header):
        return _Member(file, name, header.shape, header.fortran, header.dtype)


def read(where: Location, key: str | None = None) -> Stored:
    file = File(where)
    with file.open() as raw, zipfile.ZipFile(raw) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        size = sum(info.file_size for info in archive.infolist())
    if key is None and "format" in names:
        return Stored(at_once_if_small(size, partial(_sparse, file, names)))
    if key not in names and (key is not None or len(names) != 1):
        problem = "say which array to read" if key is None else f"there is no array at key {key!r}"
        raise where.error(f"{problem}; the keys are {', '.join(names)}")
    return Stored(at_once_if_small(size, partial(_dense, _member(file, key or names[0]))))


def _dense(member: _Member) -> Blocks:
    where = member.source.where
    shape = matrix_shape(where, member.shape)
    rows, columns = shape[::-1] if member.fortran else shape
    dtype, nbytes = checked_dtype(where, member.dtype), rows * columns * member.dtype.itemsize
    heights = even_chunks(rows, block_count(nbytes))
    source = Task(None, _dealt, constant(member), constant([h * columns for h in heights]))
    merges = [partial(_reshaped, (height, columns), dtype) for height in heights]
    blocks = routed_rows("read-npz", [source], merges, (heights, (columns,)), dtype, nbytes=nbytes)
    return transpose(blocks) if member.fortran else blocks


def _dealt(member: _Member, lengths: list[int]) -> Iterator[dict[int, Parcel]]:
    return ({k: (values,)} for k, values in enumerate(member.pieces(lengths)))


def _reshaped(shape: tuple[int, int], dtype: np.dtype, parcels: Iterable[Parcel]) -> np.ndarray:
    [(values,)] = parcels
    return values.reshape(shape).astype(dtype, copy=False)


def _sparse(file: File, names: list[str]) -> Blocks:
    layout = str(_member(file, "format").whole().astype(str))
    shape = matrix_shape(file.where, _member(file, "shape").whole())
    if layout in ("csr", "csc"):
        members = (_member(file, name) for name in ("data", "indices", "indptr"))
        rows, columns = shape if layout == "csr" else shape[::-1]
        blocks = _compressed(Compressed(file.where, (rows, columns), *members))
        return blocks if layout == "csr" else transpose(blocks)
    if layout == "coo" and "row" in names:
        parts = [_member(file, name) for name in ("row", "col", "data")]
        if any(part.shape != (prod(parts[2].shape),) for part in parts):
            raise file.error("row, col and data are not vectors of one length")
        dtype = checked_dtype(file.where, parts[2].dtype)
        return from_batches("read-npz", file.where, [partial(_triples, parts)], dtype, shape)
    # The other layouts are rare, and are read whole.
    for name in names:
        _member(file, name).whole()
    try:
        with file.open() as stream:
            return from_memory(sp.load_npz(stream))
    except (ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise error if isinstance(error, FormatError) else file.error(str(error)) from None


def _triples(parts: list[_Member], values: bool) -> Iterator[tuple[np.ndarray, ...]]:
    return zip(*(part.even_pieces(_BATCH) for part in parts[: 2 + values]), strict=True)


def _compressed(source: Compressed) -> Blocks:
    dtype = source.check()
    cuts, starts = source.cuts(source.indptr.even_pieces(POINTERS_AT_ONCE))
    nnz, heights = np.diff(starts), tuple(np.diff(cuts).tolist())
    # The arrays inflate side by side. Each block's indptr lacks its first value.
    sources = [
        Task(None, _dealt, constant(source.data), constant(nnz.tolist())),
        Task(None, _dealt, constant(source.indices), constant(nnz.tolist())),
        Task(None, _dealt_pointers, constant(source.indptr), constant(heights)),
    ]
    merges = [partial(_rows, source, start) for start, _ in pairwise(starts.tolist())]
    chunks, nbytes = (heights, (source.shape[1],)), stored_bytes(source.shape, dtype, starts[-1])
    return routed_rows("read-npz", sources, merges, chunks, dtype, nnz, nbytes=nbytes)


def _dealt_pointers(member: _Member, heights: tuple[int, ...]) -> Iterator[dict[int, Parcel]]:
    return ({k: (values,)} for k, values in enumerate(member.pieces(heights, skip=1)))


def _rows(source: Compressed, start: int, parcels: Iterable[Parcel]) -> sp.csr_array:
    (data,), (indices,), (ends,) = parcels
    return source.block(data, indices, np.concatenate([[start], ends], dtype=np.int64))


def write(blocks: Blocks, stream: BinaryIO) -> None:
    """Write an uncompressed archive: values that are not round numbers barely shrink."""
    with zipfile.ZipFile(stream, "w") as archive:

        def entry(name: str) -> Any:
            return archive.open(f"{name}.npy", "w", force_zip64=True)

        if not blocks.sparse:
            with entry("arr_0") as out:
                npy.write(blocks, out)
            return
        for name, value in ("format", b"csr"), ("shape", blocks.shape), ("_is_array", True):
            with entry(name) as out:
                np.save(out, np.array(value))
        with sparse_strips(blocks) as (each, counts):
            offsets = edges(counts)
            index = index_dtype(*blocks.shape, offsets[-1])
            for name, dtype in ("data", blocks.dtype), ("indices", index):
                with entry(name) as out:
                    npy.write_header(out, (int(offsets[-1]),), dtype)
                    for [values] in each(name):
                        out.write(npy.raw_bytes(values.astype(dtype, copy=False)))
            with entry("indptr") as out:
                npy.write_header(out, (blocks.shape[0] + 1,), index)
                out.write(bytes(index.itemsize))
                for offset, [indptr] in zip(offsets, each("indptr"), strict=False):
                    out.write(npy.raw_bytes((indptr[1:] + offset).astype(index)))
