"""The arrays of our own stores: Zarr 3, uncompressed, with every chunk present and checksummed.

Chunks go straight between the file system and the caller's array. That spares zarr's copies, and
lets a missing chunk be an error.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from crc32c import crc32c  # Unlike google_crc32c, which zarr brings, it releases the GIL.

from ...kernels.sparse.transpose import laid_out
from ..arrays import Ranges, touched
from ..file import File, Location

_CODECS = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
_KEYS = {"name": "default", "configuration": {"separator": "/"}}
#: The attribute by which an array in Zarr 2 says that we wrote every one of its chunks.
ALL_CHUNKS = "hama_dask_wrote_all_chunks"
# In values. The store's format says so, which keeps damaged metadata from filling the memory.
_LARGEST_CHUNK = 1 << 24
# Chunks asked of a remote store at once.
_IN_FLIGHT = 8


@dataclass
class Chunked:
    """An array in the folder ``where``. ``guard`` is a file that changes if the store does."""

    where: Location
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: Any
    guard: File | None = None
    #: Zarr 2 is for arrays that we add to other tools' stores. Its chunks have no checksums.
    zarr_format: int = 3

    @classmethod
    def described(cls, where: Location, metadata: dict[str, Any], guard: File) -> "Chunked | None":
        """The array, if its chunks are laid out as we write them."""
        if metadata["codecs"] != _CODECS or metadata["chunk_key_encoding"] != _KEYS:
            return None
        shape = tuple(map(int, metadata["shape"]))
        chunks = tuple(map(int, metadata["chunk_grid"]["configuration"]["chunk_shape"]))
        if len(chunks) != len(shape) or min(chunks) < 1 or prod(chunks) > _LARGEST_CHUNK:
            raise ValueError(f"chunks {chunks} for shape {shape}")
        return cls(where, shape, np.dtype(metadata["data_type"]), chunks, guard)

    def describe(self, attributes: dict[str, Any]) -> None:
        """Write the metadata."""
        fill = {"b": False, "c": [0.0, 0.0], "f": 0.0}.get(self.dtype.kind, 0)
        if self.zarr_format == 2:
            layout = {"shape": self.shape, "chunks": self.chunks, "dtype": self.dtype.str}
            raw = {"compressor": None, "filters": None, "order": "C", "dimension_separator": "/"}
            write_json(self.where / ".zattrs", {**attributes, ALL_CHUNKS: True})
            write_json(
                self.where / ".zarray", {"zarr_format": 2, "fill_value": fill, **layout, **raw}
            )
            return
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": _KEYS,
            "fill_value": fill,
            "codecs": _CODECS,
            "attributes": attributes,
        }
        write_json(self.where / "zarr.json", metadata)

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        chunks, spare = touched(ranges, self.chunks), None
        contents = self._contents([position for position, _, _ in chunks])
        try:
            for (position, inside, outside), content in zip(chunks, contents, strict=True):
                target = out[outside]
                if target.shape == self.chunks and target.flags.c_contiguous:
                    self._load(position, content, target)
                    continue
                spare = np.empty(self.chunks, self.dtype) if spare is None else spare
                self._load(position, content, spare)
                target[...] = spare[inside]
        finally:
            # Last, since the store may be replaced while we read. It also explains a failure.
            if self.guard is not None:
                self.guard.check()

    def put(self, position: tuple[int, ...], values: np.ndarray) -> None:
        """Write one chunk. Zarr stores those at the edge at full size."""
        if values.shape != self.chunks:
            padded = np.zeros(self.chunks, self.dtype)
            padded[tuple(map(slice, values.shape))] = values
            values = padded
        values = laid_out(values) if values.ndim == 2 else values
        content = np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8)
        path = self._path(position)
        checksum = self._checksum(content)
        if not self.where.local:
            self.where.fs.pipe_file(path, b"".join([content.data, checksum]))
            return
        # Only the last folder: a task that outlives a failed write must not bring the draft back.
        with suppress(FileExistsError):
            os.mkdir(os.path.dirname(path))
        with open(path, "wb") as file:
            file.write(content.data)
            file.write(checksum)

    def _path(self, position: tuple[int, ...]) -> str:
        return self.where.paths.join(self.where.path, *self._steps(position))

    def _steps(self, position: tuple[int, ...]) -> list[str]:
        return [*(["c"] if self.zarr_format == 3 else []), *map(str, position)]

    def _contents(self, positions: list[tuple[int, ...]]) -> Iterator[Any]:
        """For each chunk of a remote store, its bytes or the error in getting them."""
        paths = list(map(self._path, positions))
        for start in range(0, len(paths), _IN_FLIGHT):
            some = paths[start : start + _IN_FLIGHT]
            ends = [None] * len(some)
            yield from ends if self.where.local else self.where.fs.cat_ranges(some, ends, ends)

    def _load(self, position: tuple[int, ...], content: Any, out: np.ndarray) -> None:
        name, raw = "/".join(self._steps(position)), out.reshape(-1).view(np.uint8)
        try:
            if isinstance(content, Exception):
                raise content
            if content is None:
                with open(self._path(position), "rb") as file:
                    # The checksum has four bytes, and a fifth would show that the file is too long.
                    whole, stated = file.readinto(raw.data) == len(raw), file.read(5)
            else:
                whole, stated = len(content) >= len(raw), content[len(raw) :]
                if whole:
                    raw[:] = np.frombuffer(content, np.uint8, len(raw))
        except FileNotFoundError:
            raise self.where.error(f"the chunk {name} is missing") from None
        if not whole or stated != self._checksum(raw):
            cause = "checksum does not match" if self.zarr_format == 3 else "size is wrong"
            raise self.where.error(f"the chunk {name} is damaged: its {cause}")

    def _checksum(self, content: Any) -> bytes:
        return crc32c(content).to_bytes(4, "little") if self.zarr_format == 3 else b""


def describe_group(where: Location, attributes: dict[str, Any], zarr_format: int) -> None:
    if zarr_format == 2:
        write_json(where / ".zattrs", attributes)
        write_json(where / ".zgroup", {"zarr_format": 2})
    else:
        write_json(where / "zarr.json", group_metadata(attributes))


def group_metadata(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def write_json(where: Location, content: dict[str, Any]) -> None:
    where.fs.pipe_file(where.path, json.dumps(content).encode())
