"""A file to read, as tasks on any worker can open it."""

import gzip
import lzma
import os
import posixpath
import re
import tarfile
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import fsspec
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression
from isal import igzip, isal_zlib

from ..dask_compat import task_worker
from ..errors import ClusterError, FormatError, InputError, MissingExtraError, import_extra
from .filesystems import downloaded, for_threads, is_http, reaching, serves_ranges

# What decompressors and archives raise for bad data.
_DAMAGE: Any = (
    EOFError,
    OSError,
    zlib.error,
    isal_zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)
# How many times text of numbers shrinks.
_USUAL_COMPRESSION = 4
_NO_MEMBER = re.compile(r"/$|^__MACOSX/|(^|/)\.DS_Store$")

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Location:
    """A path on a file system, and the name that the user gave it.

    What is not in a file has only a name, for errors.
    """

    fs: Any
    path: str
    name: str

    def __truediv__(self, name: str) -> "Location":
        name = name.strip("/")
        member, chained, archive = self.name.partition("::")
        shown = f"{member}/{name}{chained}{archive}" if "://" in member else f"{self.name}/{name}"
        return Location(self.fs, self.paths.join(self.path, name), shown)

    @property
    def local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def paths(self) -> Any:
        """The module that splits and joins this file system's paths."""
        return os.path if self.local else posixpath

    @property
    def compression(self) -> str | None:
        return infer_compression(self._bare_name)

    @property
    def sequential(self) -> bool:
        """Whether reaching a byte may mean decompressing all those before it."""
        return self.compression is not None or isinstance(self.fs, AbstractArchiveFileSystem)

    @property
    def suffix(self) -> str:
        """Such as "mtx", also for a.mtx.gz."""
        name = self.paths.splitext(self._bare_name)[0] if self.compression else self._bare_name
        return self.paths.splitext(name)[1][1:].lower()

    @property
    def _bare_name(self) -> str:
        """The name without a URL's query, or the archive that a chained URL ends with."""
        if "://" not in self.name:
            return self.name
        name = next(link for link in self.name.split("::") if "://" in link or "." in link)
        before_query = name.partition("?")[0]
        return before_query if posixpath.splitext(before_query)[1] else name

    def children(self) -> list[str]:
        """The names of what is directly in this folder."""
        paths = self.fs.ls(self.path, detail=False)
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)

    def files(self) -> list[str]:
        """The files in and under this folder, by their relative paths with ``/``, sorted."""
        self.fs.invalidate_cache()
        found = (self.paths.relpath(path, self.path) for path in self.fs.find(self.path))
        return sorted(name.replace(self.paths.sep, "/") for name in found)

    @contextmanager
    def open(self, mode: str, path: str | None = None) -> Iterator[Any]:
        """A stream of bytes, compressed if the name says so: at this path, or at a draft of it."""
        with (open if self.local else self.fs.open)(path or self.path, mode) as stream:
            if self.compression is None:
                yield stream
                return
            decode = _gzip if self.compression == "gzip" else compr[self.compression]
            unzip = (self.compression, mode) == ("zip", "rb")
            with self._only_member(stream) if unzip else decode(stream, mode=mode) as coded:
                yield coded

    def _only_member(self, stream: Any) -> Any:
        """The one file in a ZIP archive. macOS adds hidden ones of its own."""
        archive = zipfile.ZipFile(stream)
        names = [name for name in archive.namelist() if not _NO_MEMBER.search(name)]
        if len(names) == 1:
            return archive.open(names[0])
        raise self.error(
            f"the archive holds {len(names)} files ({', '.join(names[:8])}); name one, as in "
            f"zip://{(names or ['NAME'])[0]}::{self.name}"
        )

    def error(self, cause: str) -> FormatError:
        return FormatError(f"{self.name}: {cause}")

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Make a ValueError, from code that knows of no file, an error about this one."""
        try:
            yield
        except ValueError as error:
            raise self.error(str(error)) from None

    def no_matrix(self, key: str | None, keys: Sequence[str]) -> FormatError:
        """The error for a file that has the matrices ``keys``, of which ``key`` picks none."""
        if not keys and key is None:
            return self.error("it holds no matrix")
        problem = (
            "say which matrix to read" if key is None else f"there is no matrix at key {key!r}"
        )
        return self.error(f"{problem}; the keys are {', '.join(keys)}" if keys else problem)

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
            with reaching(name):
                fs, inner = fsspec.url_to_fs(name, **(storage_options or {}))
        else:
            fs, inner = LocalFileSystem(), os.path.expanduser(name)
    except ImportError as error:
        raise MissingExtraError(f"cannot open {name}: {error}") from error
    except ValueError as error:
        raise InputError(f"cannot open {name}: {error}") from error
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, gzip.BadGzipFile) as error:
        raise FormatError(f"{name}: the archive is cut short or damaged ({error})") from error
    if isinstance(fs, LocalFileSystem):
        inner = os.path.realpath(inner)
    return Location(for_threads(fs), inner.rstrip("/") or inner, name.rstrip("/") or name)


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
        #: Names this reading's local copies of a file whose server only sends it whole.
        self._token: str | None = None
        if is_http(where.fs) and not serves_ranges(where.fs, where.path, info["size"]):
            self._token = uuid.uuid4().hex
            self.size = os.path.getsize(downloaded(where.fs, where.path, self._token))

    @property
    def likely_size(self) -> int:
        """About its bytes once decompressed, which a compressed file does not state."""
        return self.size * (_USUAL_COMPRESSION if self.where.compression else 1)

    @property
    def sequential(self) -> bool:
        """Whether one task should read it all, since reading by ranges would repeat work."""
        return self.where.sequential or self._token is not None

    def _readable(self) -> Location:
        if self._token is None:
            return self.where
        copy = downloaded(self.where.fs, self.where.path, self._token)
        if os.path.getsize(copy) != self.size:
            raise self.where.changed(missing=False)
        return Location(LocalFileSystem(), copy, self.where.name)

    def error(self, cause: str) -> FormatError:
        return self.where.error(cause)

    def check(self) -> None:
        self.where.fs.invalidate_cache(self.where.path)
        try:
            with reaching(self.where.name):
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
            with reaching(self.where.name), self._readable().open("rb") as stream:
                yield stream
        except _DAMAGE as error:
            # Decompressors report bad data as an OSError with no number. Others are the system's.
            from_decompressor = type(error) in (OSError, gzip.BadGzipFile)
            if isinstance(error, OSError) and (error.errno or not from_decompressor):
                raise
            raise self.error(f"the file is cut short or damaged ({error})") from error


def _stamp(info: dict[str, Any]) -> tuple[Any, ...]:
    """What changes when a file does. Each kind of file system gives only some of these."""
    return (
        info["size"],
        info.get("mtime"),
        info.get("ETag"),
        info.get("CRC"),
        None if "mtime" in info else info.get("created"),
    )
