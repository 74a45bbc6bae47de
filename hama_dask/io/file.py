"""A file to read, as tasks on any worker can open it."""

import gzip
import lzma
import os
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import fsspec
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression
from isal import igzip, isal_zlib

from ..dask_compat import task_worker
from ..errors import ClusterError, FormatError, InputError, MissingExtraError, import_extra

_BAD_DATA = OSError, gzip.BadGzipFile
_DAMAGE: Any = EOFError, OSError, zlib.error, isal_zlib.error, lzma.LZMAError, zipfile.BadZipFile

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Location:
    """A path on a file system, and the name that the user gave it."""

    fs: Any
    path: str
    name: str

    def __truediv__(self, name: str) -> "Location":
        name = name.strip("/")
        return Location(self.fs, f"{self.path}/{name}", f"{self.name}/{name}")

    @property
    def local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def compression(self) -> str | None:
        return infer_compression(self._bare_name)

    @property
    def suffix(self) -> str:
        """Such as "mtx", also for a.mtx.gz."""
        name = posixpath.splitext(self._bare_name)[0] if self.compression else self._bare_name
        return posixpath.splitext(name)[1][1:].lower()

    @property
    def _bare_name(self) -> str:
        return self.name.partition("?")[0] if "://" in self.name else self.name

    @contextmanager
    def open(self, mode: str, path: str | None = None) -> Iterator[Any]:
        """A stream of bytes, compressed if the name says so: at this path, or at a draft of it."""
        with (open if self.local else self.fs.open)(path or self.path, mode) as stream:
            if self.compression is None:
                yield stream
                return
            with (_gzip if self.compression == "gzip" else compr[self.compression])(
                stream, mode=mode
            ) as coded:
                yield coded

    def error(self, cause: str) -> FormatError:
        return FormatError(f"{self.name}: {cause}")

    def changed(self, missing: bool) -> Exception:
        """The error for a task that does not find what was there when the matrix was opened."""
        worker = task_worker()
        state = "is missing" if missing else "has changed"
        if worker is None:
            return self.error(f"it {state} since it was opened; read it again")
        return ClusterError(
            f"{self.name} {state} as seen from the worker at {worker.address}. Every worker "
            "must see the same file at that path: use a shared folder or a URL such as s3://, "
            "and read it again if it was replaced"
        )


def _gzip(stream: Any, mode: str) -> Any:
    """ISA-L is several times as fast as zlib, both ways."""
    return igzip.GzipFile("", mode, fileobj=stream)


def locate(path: Path, storage_options: dict[str, Any] | None = None) -> Location:
    """Resolve a path or an fsspec URL. Local paths become absolute, with links followed."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a path or a URL, not a {type(path).__name__}")
    name = os.fspath(path)
    if name.startswith(("s3://", "s3a://")):
        import_extra("s3fs", "s3")
    try:
        if "://" in name:
            fs, inner = fsspec.url_to_fs(name, **(storage_options or {}))
        else:
            fs, inner = LocalFileSystem(), os.path.expanduser(name)
    except ImportError as error:
        raise MissingExtraError(f"cannot open {name}: {error}") from error
    except ValueError as error:
        raise InputError(f"cannot open {name}: {error}") from error
    if isinstance(fs, LocalFileSystem):
        inner = os.path.realpath(inner)
    return Location(fs, inner.rstrip("/") or "/", name.rstrip("/") or name)


class File:
    """A file as it was when first seen. Opening it after it has changed is an error."""

    def __init__(self, where: Location) -> None:
        self.where = where
        where.fs.invalidate_cache(where.path)
        info = where.fs.info(where.path)
        if info["type"] != "file":
            raise where.error("this is a folder or a pipe, not a file")
        self.size: int = info["size"]
        self.stamp = _stamp(info)

    def error(self, cause: str) -> FormatError:
        return self.where.error(cause)

    def check(self) -> None:
        self.where.fs.invalidate_cache(self.where.path)
        try:
            stamp = _stamp(self.where.fs.info(self.where.path))
        except (FileNotFoundError, NotADirectoryError):
            raise self.where.changed(missing=True) from None
        if stamp != self.stamp:
            raise self.where.changed(missing=False)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The file's bytes, decompressed if its name says so."""
        self.check()
        try:
            with self.where.open("rb") as stream:
                yield stream
        except _DAMAGE as error:
            # Decompressors report bad data as an OSError with no number.
            if isinstance(error, OSError) and (error.errno or type(error) not in _BAD_DATA):
                raise
            raise self.error(f"the file is cut short or damaged ({error})") from error


def _stamp(info: dict[str, Any]) -> tuple[Any, ...]:
    return (
        info["size"],
        info.get("mtime"),
        info.get("ETag"),
        None if "mtime" in info else info.get("created"),
    )
