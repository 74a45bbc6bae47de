"""The arrays in a .npz archive. Compressed ones are read as streams, and the others by ranges."""

import struct
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import Any

import numpy as np
from dask.task_spec import Task
from isal import isal_zlib

from ...blocks.budget import allowance, require
from ...blocks.sizes import block_count, even_chunks
from ..eager import Scan
from ..file import File
from . import npy

# A buffer of these bytes stays in cache between the read and the checksum.
_CHECKED_AT_ONCE = 1 << 18
# No data shrinks by more times than this.
_BEST_DEFLATE = 1032


@dataclass(frozen=True)
class Member:
    source: File
    info: zipfile.ZipInfo
    header: npy.NpyHeader
    #: Where in the archive its bytes start, and its values if it is uncompressed.
    first: int
    start: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.header.shape

    @property
    def dtype(self) -> np.dtype:
        return self.header.dtype

    @property
    def uncompressed(self) -> bool:
        return self.info.compress_type == zipfile.ZIP_STORED

    @property
    def raw(self) -> npy.RawArray:
        """An uncompressed vector, to read by ranges once it is verified."""
        return npy.RawArray(self.source, self.start, self.shape, self.dtype)

    def slices(self, lengths: Iterable[int], skip: int = 0) -> Iterator[np.ndarray]:
        """The values in the order stored, so many at a time."""
        with _entry(self.source, self.info.filename) as (stream, _):
            stream.read(self.start - self.first + skip * self.dtype.itemsize)
            for length in lengths:
                yield npy.read_into(stream, np.empty(length, self.dtype))
            while stream.read(_CHECKED_AT_ONCE):  # The checksum is checked at the end.
                pass

    def even_slices(self, length: int) -> Iterator[np.ndarray]:
        size = prod(self.shape)
        return self.slices(min(length, size - start) for start in range(0, size, length))

    def whole(self) -> np.ndarray:
        need, name = prod(self.shape) * self.dtype.itemsize, self.info.filename
        # SciPy makes copies as it turns such arrays into rows.
        require(4 * need, allowance(), f"{self.source.where.name}: {name}")
        [values] = self.slices([prod(self.shape)])
        return values.reshape(self.shape, order="F" if self.header.fortran else "C")


def member(file: File, name: str) -> Member:
    with _entry(file, f"{name}.npy") as (stream, info):
        size = min(info.file_size, _BEST_DEFLATE * file.size)  # The stated size may be damaged.
        header = npy.read_header(file.where, stream, size)
        skip = stream.tell()
    with file.open() as raw:
        # ZIP's own header has 30 bytes, which end with the lengths of two fields that follow.
        raw.seek(info.header_offset + 26)
        first = info.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4)))
    return Member(file, info, header, first, first + skip)


@contextmanager
def _entry(file: File, name: str) -> Iterator[tuple[Any, zipfile.ZipInfo]]:
    with file.open() as raw, zipfile.ZipFile(raw) as archive:
        if name not in archive.namelist():
            raise file.error(f"it has no array {name.removesuffix('.npy')!r}")
        info = archive.getinfo(name)
        if info.flag_bits & 1:
            raise file.error("it is encrypted")
        with archive.open(info) as stream:
            if info.compress_type == zipfile.ZIP_DEFLATED:
                # zipfile has no setting for this. Were the name to change, zlib would do the work.
                stream._decompressor = isal_zlib.decompressobj(-15)  # type: ignore[attr-defined]
            yield stream, info


def verify(members: Sequence[Member], scan: Scan) -> None:
    """Check the checksums of uncompressed members, which no task that reads a range could."""
    shares = [even_chunks(m.info.file_size, block_count(m.info.file_size)) for m in members]
    tasks = [
        Task(None, _checksum, member.source, member.first + int(end) - size, size)
        for member, sizes in zip(members, shares, strict=True)
        for size, end in zip(sizes, np.cumsum(sizes), strict=True)
    ]
    found = iter(scan("verify-npz", tasks))
    for member, sizes in zip(members, shares, strict=True):
        checksum = 0
        for size, value in zip(sizes, islice(found, len(sizes)), strict=True):
            checksum = isal_zlib.crc32_combine(checksum, value, size)
        if checksum != member.info.CRC:
            cause = f"the checksum of {member.info.filename} does not match"
            raise member.source.error(f"the file is cut short or damaged ({cause})")


def _checksum(file: File, start: int, size: int) -> int:
    buffer, checksum = np.empty(_CHECKED_AT_ONCE, np.uint8), 0
    with file.open() as stream:
        stream.seek(start)
        for done in range(0, size, len(buffer)):
            checksum = isal_zlib.crc32(npy.read_into(stream, buffer[: size - done]).data, checksum)
    return checksum
