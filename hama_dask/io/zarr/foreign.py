"""Zarr stores that others wrote, in which a missing chunk means the fill value."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.buffer.cpu import NDBuffer
from zarr.storage import FsspecStore, LocalStore

from ...blocks.grid import Blocks
from ...errors import HamaError
from ..arrays import Array, Ranges, load, touched
from ..file import File, Location
from ..filesystems import is_http, reaching
from ..stored import StoredMatrix
from ..tree import choose_key, tree_blocks
from ..tree_labels import tree_labels, tree_table
from .chunked import ALL_CHUNKS, Chunked
from .metadata import metadata_file, read_json


def read_tree(where: Location, key: str | None) -> StoredMatrix:
    root = open_root(where)
    with _decoding(where):
        key = choose_key(where, root, key)
        blocks = tree_blocks(where, root, key, partial(_array, where))
    return in_its_store(blocks, where, key)


def open_root(where: Location) -> Any:
    """The array or group at the top of a store."""
    top = metadata_file(where).where
    version = 3 if top.path.endswith("zarr.json") else 2
    with _decoding(where):
        if "shape" in read_json(top):
            return zarr.open_array(as_store(where), mode="r", zarr_format=version)
        # Consolidated metadata may be out of date. Over HTTP, it is the only list of members.
        consolidated = None if is_http(where.fs) else False
        return zarr.open_group(
            as_store(where), mode="r", zarr_format=version, use_consolidated=consolidated
        )


def in_its_store(blocks: Blocks, where: Location, key: str) -> StoredMatrix:
    """With the labels that a store has for the matrix at ``key``, while that stays as it is now."""
    guard = metadata_file(where / key if key else where)
    return StoredMatrix(
        blocks, partial(_labels, where, key, guard), partial(_table, where, key, guard)
    )


def _table(where: Location, key: str, guard: File, axis: int) -> Any:
    guard.check()
    with _decoding(where):
        return tree_table(open_root(where), key, axis)


def _labels(where: Location, key: str, guard: File, axis: int) -> np.ndarray | None:
    guard.check()
    with _decoding(where):
        return tree_labels(open_root(where), key, axis, partial(load_whole, where))


def as_store(where: Location) -> Any:
    if where.local:
        return LocalStore(where.path)
    # For a member that a ZIP archive lacks, older versions of fsspec raise KeyError.
    missing = FileNotFoundError, IsADirectoryError, NotADirectoryError, KeyError
    return FsspecStore.from_mapper(where.fs.get_mapper(where.path), allowed_exceptions=missing)


def load_whole(where: Location, array: Any) -> np.ndarray:
    """All of an array."""
    return load(_ForeignArray(where, array), *(slice(0, size) for size in array.shape))


def _array(where: Location, array: Any) -> Array:
    """An array for tasks to read. If we added it to a Zarr 2 store, a lost chunk is an error."""
    general, metadata = _ForeignArray(where, array), array.metadata
    if not array.attrs.get(ALL_CHUNKS) or metadata.zarr_format != 2:
        return general
    if (
        array.compressors
        or array.filters
        or (metadata.order, metadata.dimension_separator) != ("C", "/")
    ):
        return general  # Another tool has copied it, attributes and all.
    return Chunked(general.folder, array.shape, array.dtype, array.chunks, general.guard, 2)


class _ForeignArray:
    def __init__(self, where: Location, array: Any) -> None:
        layout = {**array.metadata.to_dict(), "attributes": None, "dimension_names": None}
        if "pickle" in repr(layout).lower():
            raise where.error("an array is stored as a pickle, which could run code if read")
        self.where, self.array = where, array
        self.folder = where / array.path if array.path else where
        name = "zarr.json" if array.metadata.zarr_format == 3 else ".zarray"
        self.guard = File(self.folder / name)
        self.shape, self.dtype, self.chunks = array.shape, array.dtype, array.chunks
        self.compressors = _compressors(array) if where.local else None

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        try:
            with _decoding(self.where):
                if self.compressors is None:
                    self.array.get_basic_selection(ranges, out=NDBuffer.from_numpy_array(out))
                    return
                for position, inside, outside in touched(ranges, self.chunks):
                    out[outside] = self._chunk(position)[inside]
        finally:
            # An array that is gone, rechunked or out of a worker's sight reads as fill values.
            self.guard.check()

    def _chunk(self, position: tuple[int, ...]) -> np.ndarray:
        """Read in this thread: zarr would pass every chunk through its one event loop."""
        name = self.array.metadata.encode_chunk_key(position)
        try:
            with open((self.folder / name).path, "rb") as file:
                content = file.read()
        except FileNotFoundError:
            fill = self.array.fill_value
            return np.full(self.chunks, 0 if fill is None else fill, self.dtype)
        for codec in self.compressors or ():
            content = codec.decode(content)
        return np.frombuffer(content, self.dtype).reshape(self.chunks)


def _compressors(array: Any) -> list[Any] | None:
    """What decodes a chunk's file to numbers in C order; None for any other layout."""
    if array.dtype.kind not in "biufc" or array.filters:
        return None
    if array.metadata.zarr_format == 2:
        return list(array.compressors) if array.metadata.order == "C" else None
    first, *others = (codec.to_dict() for codec in array.metadata.codecs)
    little = first.get("configuration", {}).get("endian", "little") == "little"
    native = first["name"] == "bytes" and little and array.dtype.isnative
    if not native or any(codec["name"] not in ("zstd", "blosc", "gzip") for codec in others):
        return None
    return [numcodecs.get_codec({"id": codec["name"]}) for codec in reversed(others)]


@contextmanager
def _decoding(where: Location) -> Iterator[None]:
    try:
        with reaching(where.name):
            yield
    except (HamaError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise where.error(f"cannot read the Zarr store ({error!r})") from error
