"""Arrays set aside on the local disk."""

import json
import mmap
import os
import sys
import tempfile
import threading
import weakref
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import dask
import numpy as np

from ..dask_compat import task_worker

Record = tuple[np.ndarray, ...]

# Arrays start on a cache line, so that kernels can use mapped ones as they lie.
_ALIGN = 64
# Linux can read and map all pages in one call, rather than at a fault for each few.
_EAGER: dict[str, Any] = (
    {"flags": mmap.MAP_SHARED | mmap.MAP_POPULATE} if sys.platform == "linux" else {}
)


def scratch_folder() -> str:
    """Dask's local directory for this process."""
    worker = task_worker()
    if worker is not None:
        return worker.local_directory
    return os.fspath(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


class ScratchError(OSError):
    """Scratch data could not be written."""


class Scratch:
    """A file of numbered records, each a tuple of arrays that is written once.

    The file has no name, so the system frees it when this object is released or the process
    ends, even by a kill. Threads may share it. Pickling copies all of it through memory; to
    leave a large one where it is, pass a ticket from :func:`.worker_store.keep`.
    """

    def __init__(self) -> None:
        self.folder = scratch_folder()
        self._ends = array("q", [0])
        self._lock = threading.Lock()
        self._failure: OSError | None = None
        try:
            os.makedirs(self.folder, exist_ok=True)
            self._file = tempfile.TemporaryFile(prefix="hama-", dir=self.folder)  # noqa: SIM115
        except OSError as error:
            raise self._explain(error) from error
        self._discard = weakref.finalize(self, _discard, self._file)

    def close(self) -> None:
        """Give the space back now. Writing to it afterwards is an error."""
        with self._lock:
            self._discard()

    @property
    def closed(self) -> bool:
        return not self._discard.alive

    def __len__(self) -> int:
        return len(self._ends) - 1

    @property
    def nbytes(self) -> int:
        """The bytes on disk."""
        return self._ends[-1]

    def size(self, number: int) -> int:
        """The bytes of a record."""
        return self._ends[number + 1] - self._ends[number]

    def append(self, *arrays: np.ndarray) -> int:
        """Write a record, and give its number."""
        header = json.dumps([(a.dtype.str, a.shape) for a in arrays]).encode()
        contents = [len(header).to_bytes(4, "little") + header]
        contents += [np.ascontiguousarray(a).reshape(-1).view(np.uint8).data for a in arrays]  # type: ignore[misc]
        with self._lock:
            self._check()
            try:
                self._file.seek(self._ends[-1])
                for content in contents:
                    self._file.write(content)
                    self._file.write(bytes(-len(content) % _ALIGN))
                self._file.flush()
            except OSError as error:
                self._discard()
                self._failure = OSError(*error.args)
                raise self._explain(error) from error
            self._ends.append(self._file.tell())
            return len(self) - 1

    def read(self, number: int) -> Record:
        """A copy of a record's arrays."""
        size = self.size(number)
        buffer = np.empty(size, np.uint8)
        with self._lock:
            self._check()
            self._file.seek(self._ends[number])
            if self._file.readinto(buffer.data) != size:
                raise OSError(f"could not read back {size} bytes of scratch in {self.folder}")
        return _unpack(buffer)

    def map(self, number: int) -> Record:
        """A record's arrays, read into the page cache and mapped for as long as they live."""
        return self._mapped(number, _EAGER)[0]

    def map_lazily(self, number: int) -> tuple[Record, Callable[[], None] | None]:
        """As ``map``, but pages come when they are read. The function lets them go again."""
        arrays, pages = self._mapped(number, {})
        advice = getattr(mmap, "MADV_DONTNEED", None)
        return arrays, None if advice is None else partial(pages.madvise, advice)

    def _mapped(self, number: int, options: dict[str, Any]) -> tuple[Record, mmap.mmap]:
        self._check()
        skip = self._ends[number] % mmap.ALLOCATIONGRANULARITY
        length, start = skip + self.size(number), self._ends[number] - skip
        pages = mmap.mmap(self._file.fileno(), length, offset=start, **options)
        return _unpack(np.frombuffer(pages, np.uint8, offset=skip)), pages

    def __iter__(self) -> Iterator[Record]:
        return map(self.read, range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (list(self),)

    def _check(self) -> None:
        if self._failure is not None:
            raise self._explain(self._failure)

    def _explain(self, error: OSError) -> OSError:
        return ScratchError(
            error.errno,
            f"cannot write scratch data in {self.folder}: {error.strerror or error}; free some "
            "space, raise hama.memory, or set Dask's temporary-directory to a larger disk",
        )


def _unpack(buffer: np.ndarray) -> Record:
    at = 4 + int.from_bytes(buffer[:4].tobytes(), "little")
    arrays = []
    for dtype, shape in json.loads(buffer[4:at].tobytes()):
        at += -at % _ALIGN
        arrays.append(np.ndarray(shape, dtype, buffer, at))
        at += arrays[-1].nbytes
    return tuple(arrays)


def _discard(file: Any) -> None:
    with suppress(OSError):  # on a full disk, closing tries the failed write again
        file.close()


def _restore(records: list[Record]) -> Scratch:
    scratch = Scratch()
    for record in records:
        scratch.append(*record)
    return scratch
