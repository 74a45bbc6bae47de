"""NumPy's .npy files."""

import tokenize
from dataclasses import dataclass
from math import prod
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from ..algebra.transpose import transpose
from ..blocks.grid import Blocks
from .arrays import checked_dtype, dense_blocks, matrix_shape
from .file import File, Location
from .stored import Stored
from .strips import dense_strips

_STRIP = 4 << 20
# Skipping fewer bytes than this between rows costs more than reading them.
_WORTH_A_SEEK = 8 << 10


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype


def read_header(where: Location, stream: Any, size: int) -> Header:
    """The header at the start of ``size`` bytes, checked against them."""
    try:
        first = npy_format.read_magic(stream) == (1, 0)
        parse = npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0
        header = Header(*parse(stream))
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise where.error(f"this is not a NumPy array ({error})") from None
    if header.dtype.hasobject:
        raise where.error("it holds pickled objects, which could run code if read")
    need, have = prod(header.shape) * header.dtype.itemsize, size - stream.tell()
    if need > have or min(header.shape, default=0) < 0:
        raise where.error(
            f"the header promises shape {header.shape} in {need} bytes, but {have} follow; "
            "the file may be cut short"
        )
    return header


def write_header(stream: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
    header = {"shape": shape, "fortran_order": False, "descr": npy_format.dtype_to_descr(dtype)}
    npy_format.write_array_header_1_0(stream, header)


def fill(stream: Any, out: np.ndarray) -> np.ndarray:
    """Read a contiguous array's bytes, a strip at a time since some streams copy them."""
    raw = out.reshape(-1).view(np.uint8)
    for start in range(0, len(raw), _STRIP):
        part = raw[start : start + _STRIP]
        if stream.readinto(part.data) != len(part):
            raise EOFError("an array ends early")
    return out


def raw_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def read(where: Location) -> Stored:
    file = File(where)
    with file.open() as stream:
        header = read_header(where, stream, file.size)
        start = stream.tell()
    checked_dtype(where, header.dtype)
    shape = matrix_shape(where, header.shape)
    blocks = dense_blocks(
        where, _Rows(file, start, shape[:: -1 if header.fortran else 1], header.dtype)
    )
    return Stored(transpose(blocks) if header.fortran else blocks)


@dataclass
class _Rows:
    source: File
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None = None

    def __getitem__(self, ranges: tuple[slice, ...]) -> np.ndarray:
        rows, columns = ranges
        out = np.empty([span.stop - span.start for span in ranges], self.dtype)
        pitch = self.shape[1] * self.dtype.itemsize
        skipped = pitch - out.shape[1] * self.dtype.itemsize
        with self.source.open() as stream:
            stream.seek(self.start + rows.start * pitch)
            if not skipped:
                return fill(stream, out)
            if skipped > (_WORTH_A_SEEK if self.source.where.local else _STRIP):
                first = stream.tell() + columns.start * self.dtype.itemsize
                for k, row in enumerate(out):
                    stream.seek(first + k * pitch)
                    fill(stream, row)
                return out
            strip = np.empty((max(1, _STRIP // pitch), self.shape[1]), self.dtype)
            for top in range(0, len(out), len(strip)):
                part = out[top : top + len(strip)]
                part[:] = fill(stream, strip[: len(part)])[:, columns]
        return out


def write(blocks: Blocks, stream: BinaryIO) -> None:
    """Write a dense matrix."""
    write_header(stream, blocks.shape, blocks.dtype)
    for strip in dense_strips(blocks, axis=0):
        stream.write(raw_bytes(strip))
