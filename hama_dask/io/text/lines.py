"""The lines of a text file, or of a range of its bytes."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...errors import FormatError
from ...kernels.text.words import SLACK
from ..file import File

#: The lines that start in a range of bytes; to the end of the file, if it has no stop.
Span = tuple[int, int | None]

# The bytes that are read at a time: few enough to be parsed while they are still in cache.
_BUFFER = 1 << 20
# A line must be held whole, so a file with no line breaks would otherwise fill the memory.
_LONGEST_LINE = 64 << 20
_LINE = re.compile(rb"[^\r\n]+")
_BREAK = re.compile(rb"[\r\n]")


class Line(NamedTuple):
    start: int
    stop: int
    text: str


def lines(file: File, span: Span = (0, None), size: int = _BUFFER) -> Iterator[Line]:
    """The lines of a span, empty ones left out."""
    for offset, buffer, start, stop in buffers(file, span, size):
        for found in _LINE.finditer(buffer, start, stop):
            if b"\0" in found[0]:
                cause = "save it as UTF-8 text, or name it for what it is (such as .gz)"
                raise error_at(file, offset + found.start(), f"this is binary or UTF-16; {cause}")
            yield Line(offset + found.start(), offset + found.end(), _decoded(found[0]))


def line_at(buffer: bytearray, offset: int, at: int) -> Line:
    """The line that starts at ``at``, in a buffer from ``offset`` of its file."""
    stop = _next_line(buffer, at) - 1
    return Line(offset + at, offset + stop, _decoded(buffer[at:stop]))


def error_at(file: File, offset: int, cause: object) -> FormatError:
    """An error that names the line that holds the byte at ``offset``."""
    return FormatError(f"{file.where.name}, line {line_number(file, offset)}: {cause}")


def line_number(file: File, offset: int) -> int:
    """That of the line that holds a byte, from 1."""
    line, last = 1, b""
    with file.open() as stream:
        while offset > 0 and (some := stream.read(min(offset, _BUFFER))):
            offset -= len(some)
            line += some.count(b"\n") + some.count(b"\r") - (last + some).count(b"\r\n")
            last = some[-1:]
        line -= last == b"\r" and stream.read(1) == b"\n"
    return line


def byte_spans(file: File, start: int, count: int) -> list[Span]:
    """Shares of the file from ``start`` on. A compressed file can only be read as one."""
    if file.sequential:
        return [(start, None)]
    return list(pairwise(start + (file.size - start) * k // count for k in range(count + 1)))


def buffers(
    file: File, span: Span, size: int = _BUFFER
) -> Iterator[tuple[int, bytearray, int, int]]:
    """Some whole lines at a time, as ``(offset of the buffer, buffer, start, stop)``.

    The buffer starts with ``size`` bytes, and is used again for the next lines.
    """
    offset, end = max(span[0] - 1, 0), span[1]
    if end == span[0]:
        return
    skipping = span[0] > 0  # the line that began before the span
    size = size if file.where.compression else min(size, file.size + 1)
    buffer, held = bytearray(size + SLACK), 0
    ahead: Future[bytes] | None = None
    with file.open() as stream, ThreadPoolExecutor(1) as pool:
        stream.seek(offset)
        while True:
            if held == len(buffer) - SLACK:
                if held >= _LONGEST_LINE:
                    raise error_at(file, offset, f"the line is over {_LONGEST_LINE >> 20} MiB long")
                buffer = buffer + bytes(held)
            if ahead is None:
                count = stream.readinto(memoryview(buffer)[held:-SLACK])  # type: ignore[attr-defined]
            else:
                count = len(ahead.result())
                buffer[held : held + count], ahead = ahead.result(), None
            held += count
            if not count:
                buffer[held] = ord("\n")  # The last line may have no line break.
                held += 1
            stop = buffer.rfind(b"\n", 0, held) + 1
            stop = max(stop, buffer.rfind(b"\r", stop, held) + 1)
            last = end is not None and offset + stop >= end
            if end is not None and last and stop:
                stop = _next_line(buffer, max(end - offset - 1, 0))
            start = _next_line(buffer, 0) if skipping and stop else 0
            skipping &= not stop
            if start < stop:
                # Decompress while the caller parses, unless it may only want the first lines.
                if file.where.compression and count and offset > span[0]:
                    ahead = pool.submit(stream.read, len(buffer) - SLACK - (held - stop))
                yield offset, buffer, start, stop
            if last or not count:
                return
            buffer[: held - stop] = buffer[stop:held]
            offset, held = offset + stop, held - stop


def _decoded(raw: bytes | bytearray) -> str:
    """Bytes that are not UTF-8 are kept, so that a name is the same here as in the kernels."""
    return raw.decode("utf-8-sig", "surrogateescape")


def as_labels(names: Iterable[str]) -> np.ndarray:
    """Names from lines, with any bytes that are not UTF-8 spelled as escapes."""
    coded = (name.encode("utf-8", "surrogateescape") for name in names)
    return np.array([name.decode("utf-8", "backslashreplace") for name in coded], object)


def _next_line(buffer: bytearray, at: int) -> int:
    found = _BREAK.search(buffer, at)
    assert found is not None
    return found.end()
