"""NumPy's .npy files."""

import tokenize
from dataclasses import dataclass
from math import prod
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from ...algebra.layout.transpose import transpose
from ...blocks.grid import Blocks
from ..arrays import Ranges, dense_blocks
from ..file import File, Location
from ..in_order import dense_in_order
from ..limits import checked_dtype, matrix_shape, require_dense
from ..output import new_file
from ..stored import StoredMatrix

# Some streams copy what they read, so they are asked for no more than this at once.
_BYTES_AT_ONCE = 4 << 20
# Skipping fewer bytes than this between rows costs more than reading them.
_WORTH_A_SEEK = 64 << 10


@dataclass(frozen=True)
class NpyHeader:
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype


def read_header(where: Location, stream: Any, size: int) -> NpyHeader:
    """The header at the start of ``size`` bytes, checked against them."""
    try:
        first = npy_format.read_magic(stream) == (1, 0)
        parse = npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0
        header = NpyHeader(*parse(stream))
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


def read_into(stream: Any, out: np.ndarray) -> np.ndarray:
    """Read a contiguous array's bytes."""
    raw = out.reshape(-1).view(np.uint8)
    for start in range(0, len(raw), _BYTES_AT_ONCE):
        buffer = raw[start : start + _BYTES_AT_ONCE]
        if stream.readinto(buffer.data) != len(buffer):
            raise EOFError("an array ends early")
    return out


def raw_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def read(where: Location) -> StoredMatrix:
    file = File(where)
    with file.open() as stream:
        header = read_header(where, stream, file.size)
        return StoredMatrix(raw_blocks(file, header, stream.tell()))


def raw_blocks(file: File, header: NpyHeader, start: int) -> Blocks:
    """The dense matrix whose values lie in a file from ``start`` on."""
    checked_dtype(file.where, header.dtype)
    shape = matrix_shape(file.where, header.shape)[:: -1 if header.fortran else 1]
    blocks = dense_blocks(file.where, RawArray(file, start, shape, header.dtype))
    return transpose(blocks) if header.fortran else blocks


@dataclass
class RawArray:
    """A vector, or a matrix row by row, whose values lie in a file from ``start`` on."""

    source: File
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None = None

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        pitch = prod(self.shape[1:]) * self.dtype.itemsize
        skipped = pitch - out[0].nbytes
        worth_a_seek = _WORTH_A_SEEK if self.source.where.local else _BYTES_AT_ONCE
        with self.source.open() as stream:
            stream.seek(self.start + ranges[0].start * pitch)
            if not skipped and out.flags.c_contiguous:
                read_into(stream, out)
            elif len(out) == 1 or skipped > worth_a_seek:
                first = stream.tell() + ranges[1].start * self.dtype.itemsize
                for k, row in enumerate(out):
                    stream.seek(first + k * pitch)
                    read_into(stream, row)
            else:
                buffer = np.empty((max(1, _BYTES_AT_ONCE // pitch), self.shape[1]), self.dtype)
                for top in range(0, len(out), len(buffer)):
                    rows = out[top : top + len(buffer)]
                    rows[:] = read_into(stream, buffer[: len(rows)])[:, ranges[1]]


def write(matrix: StoredMatrix, where: Location, overwrite: bool) -> None:
    require_dense(where, matrix.blocks)
    with new_file(where, overwrite) as stream:
        write_array(matrix, stream)


def write_array(matrix: StoredMatrix, stream: BinaryIO) -> None:
    blocks = matrix.blocks
    write_header(stream, blocks.shape[:1] if matrix.vector else blocks.shape, blocks.dtype)
    for block in dense_in_order(blocks, axis=0):
        stream.write(raw_bytes(block))
