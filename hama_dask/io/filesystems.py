"""Where fsspec's file systems are unsafe as they come: shared positions, patterns, raw errors."""

import io
import os
import shutil
import tarfile
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from fsspec.implementations.memory import MemoryFileSystem
from fsspec.implementations.tar import TarFileSystem

from ..errors import HamaError

_NETWORK_LIBRARIES = ("aiohttp", "aiobotocore", "botocore")
# Each request mostly waits, for a server or a disk.
_REQUESTS_AT_ONCE = 16
# An older download is deleted, and fetched again if it is still wanted.
_COPIES_KEPT = 8
# Each read passes through fsspec's event loop, so it should be long.
_DOWNLOADED_AT_ONCE = 1 << 20
_downloading = threading.Lock()


class RemoteError(HamaError, ConnectionError):
    """A server could not be reached, or refused a request."""


@contextmanager
def reaching(name: str) -> Iterator[None]:
    """Turn the errors of the network libraries into one that is an ``OSError``."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in _NETWORK_LIBRARIES:
            raise
        raise RemoteError(f"cannot reach {name}: {error}") from error


def for_threads(fs: Any) -> Any:
    """A file system in which each open file has a position of its own."""
    if type(fs) is MemoryFileSystem:
        return _Memory(*fs.storage_args, **fs.storage_options)
    if type(fs) is TarFileSystem:
        # A new instance would read through the whole archive again, to list its members.
        fs.__class__ = _Tar
        fs.remember_archive()
    return fs


class _Memory(MemoryFileSystem):
    def _open(self, path: str, mode: str = "rb", *args: Any, **kwargs: Any) -> Any:
        file = super()._open(path, mode, *args, **kwargs)
        return io.BytesIO(file.getvalue()) if mode == "rb" else file


class _Tar(TarFileSystem):
    """Opens the archive anew for each member, where fsspec shares one handle among them."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.remember_archive()

    def remember_archive(self) -> None:
        self.identity = self.of.fs.ukey(self.of.path)

    def _open(self, path: str, mode: str = "rb", **kwargs: Any) -> Any:
        super()._open(path, mode, **kwargs)  # It refuses folders, missing members and writing.
        if self.of.fs.ukey(self.of.path) != self.identity:
            raise FileNotFoundError(f"{self.of.path} has changed since it was opened")
        raw = for_threads(self.of.fs).open(self.of.path, "rb", compression="infer")
        member = tarfile.TarFile.open(fileobj=raw).extractfile(self.tar.getmember(path))
        weakref.finalize(member, raw.close)
        return member


def is_http(fs: Any) -> bool:
    return "http" in fs.protocol


def serves_ranges(fs: Any, path: str, size: int | None) -> bool:
    """Whether an HTTP server says how long a file is, and sends any part of it."""
    if size is None:
        return False
    try:
        with fs.open(path, "rb", cache_type="none", size=size) as stream:
            stream.seek(1)
            stream.read(1)
    except ValueError:
        return False
    return True


def downloaded(fs: Any, path: str, token: str) -> str:
    """The path of a local copy of a file. A process makes one for each ``token``."""
    with _downloading:
        return os.path.join(_download(fs, path, token).name, "copy")


@lru_cache(maxsize=_COPIES_KEPT)
def _download(fs: Any, path: str, token: str) -> tempfile.TemporaryDirectory:
    folder = tempfile.TemporaryDirectory(prefix="hama-dask-")
    with fs.open(path, "rb", block_size=0) as source, open(f"{folder.name}/copy", "wb") as copy:
        shutil.copyfileobj(source, copy, _DOWNLOADED_AT_ONCE)
    return folder


def for_each(action: Callable[..., Any], *paths: Iterable[str]) -> None:
    """Act on many files at once, each by its exact name.

    fsspec's own ``rm``, ``mv`` and ``copy`` take ``[``, ``*`` and ``?`` for patterns.
    """
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        list(pool.map(action, *paths))
