"""Writing a file or store so that it is whole or absent, and never costs what it replaces."""

import errno
import glob
import os
import posixpath
import shutil
import socket
import uuid
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import BinaryIO

import psutil

from ..blocks.machine import current_client
from ..errors import ClusterError
from .file import Location

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"


def check_free(where: Location, overwrite: bool) -> bool:
    """Refuse a path that is taken or out of reach. Gives whether something is there."""
    where.fs.invalidate_cache()
    exists = where.fs.exists(where.path)
    if exists and not overwrite:
        raise FileExistsError(
            f"{where.name} exists; to replace it, pass overwrite=True (--overwrite in a command)"
        )
    folder = posixpath.dirname(where.path)
    if where.local and not os.path.isdir(folder):
        raise FileNotFoundError(f"cannot write {where.name}: there is no folder {folder}")
    if where.local and not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write {where.name}: the folder {folder} is not writable")
    return exists


def check_file(where: Location, overwrite: bool) -> None:
    if check_free(where, overwrite) and not where.fs.isfile(where.path):
        raise FileExistsError(f"{where.name} is a folder or a device, so it will not be replaced")


def beside(where: Location, purpose: str) -> str:
    """A new hidden path in the same folder, which says what process made it."""
    return f"{_hidden(where)}{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}.{purpose}"


def leftovers(where: Location, purpose: str) -> list[str]:
    """Paths from ``beside`` whose process, on this machine, is gone."""
    if not where.local:
        return []
    start = f"{_hidden(where)}{_HOST}-"
    owners = {
        path: path[len(start) :].split("-")[0]
        for path in glob.glob(f"{glob.escape(start)}*.{purpose}")
    }
    return [
        path for path, pid in owners.items() if pid.isdigit() and not psutil.pid_exists(int(pid))
    ]


def _hidden(where: Location) -> str:
    folder, name = posixpath.split(where.path)
    return posixpath.join(folder, f".{name[:50]}.")


def _new_draft(where: Location) -> str:
    for path in leftovers(where, "partial"):
        _remove(where, path)
    return beside(where, "partial")


def _remove(where: Location, path: str) -> None:
    with suppress(OSError):
        where.fs.invalidate_cache()
        if where.local and os.path.isdir(path):  # First out of reach of tasks that still run.
            os.rename(path, path := beside(where, "partial"))
        if doomed := [path] if where.local else where.fs.find(path):
            where.fs.rm(doomed, recursive=where.local)


def _sync(path: str) -> None:
    """Have a file or folder reach the disk, before it takes the place of data that is there."""

    def sync(file: str) -> None:
        with open(file, "rb+") as stream:
            os.fsync(stream.fileno())

    inside = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(sync, inside or [path]))


@contextmanager
def _naming_full_disk(where: Location) -> Iterator[None]:
    """Say which output a full disk stopped. Errors about scratch name their own folder."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or "scratch data" in str(
            error
        ):
            raise
        cause = os.strerror(error.errno)
        raise OSError(
            error.errno, f"cannot write {where.name}: {cause}; nothing was replaced"
        ) from error


@contextmanager
def new_file(where: Location, overwrite: bool) -> Iterator[BinaryIO]:
    """A stream, compressed if the name says so, that takes the path only once it is complete."""
    draft = _new_draft(where)
    try:
        with _naming_full_disk(where), where.open("wb", draft) as stream:
            yield stream
        check_file(where, overwrite)
        if where.local:
            if os.path.exists(where.path):
                _sync(draft)
                shutil.copymode(where.path, draft)
            os.replace(draft, where.path)
        else:
            where.fs.mv(draft, where.path)
    except BaseException:
        _remove(where, draft)
        raise


@contextmanager
def new_folder(
    where: Location, mark: Callable[[Location], None], check: Callable[[], None]
) -> Iterator[Location]:
    """A folder for workers to write a store in, which takes the path only once it is complete.

    ``mark`` writes a zarr.json that says that a store is not. ``check`` refuses a path that may
    not be replaced.
    """
    # An object store cannot rename, so what replaces nothing is written where it belongs.
    in_place = not where.local and not where.fs.exists(where.path)
    draft = where if in_place else replace(where, path=_new_draft(where))
    try:
        with _naming_full_disk(where):
            if where.local:
                os.mkdir(draft.path)
            mark(draft)
            _require_shared(draft)
            yield draft
            if in_place:
                return
            check()
            if where.local and os.path.exists(where.path):
                _sync(draft.path)
    except BaseException:
        _remove(where, draft.path)
        raise
    if where.local:
        _swap(draft.path, where)
    else:
        _copy_over(draft.path, where, mark)


def _require_shared(draft: Location) -> None:
    client = current_client()
    seen = client.run(_sees, draft / "zarr.json") if client else {}
    if blind := [address for address, found in seen.items() if not found]:
        raise ClusterError(
            f"cannot write {draft.name}: the worker at {blind[0]} does not see that folder. Use a "
            "shared folder or a URL such as s3://, or write .npz, .npy or .mtx, which go through "
            "this process"
        )


def _sees(where: Location) -> bool:
    try:
        return bool(where.fs.cat_file(where.path))
    except OSError:
        return False


def _swap(draft: str, where: Location) -> None:
    old = beside(where, "old")
    try:
        with suppress(FileNotFoundError):
            os.rename(where.path, old)
        os.rename(draft, where.path)
    finally:
        if not os.path.exists(where.path) and os.path.exists(old):
            os.rename(old, where.path)
        for path in draft, *([old, *leftovers(where, "old")] if os.path.exists(where.path) else []):
            _remove(where, path)


def _copy_over(draft: str, where: Location, mark: Callable[[Location], None]) -> None:
    """Replace a store where there is no renaming. The draft stays until the copy is whole."""
    fs, top = where.fs, f"{where.path}/zarr.json"
    try:
        mark(where)
        fs.invalidate_cache()
        if stale := [path for path in fs.find(where.path) if path != top]:
            fs.rm(stale)
        if files := [path for path in fs.find(draft) if path != f"{draft}/zarr.json"]:
            fs.copy(files, [where.path + path[len(draft) :] for path in files], on_error="raise")
        fs.cp_file(f"{draft}/zarr.json", top)
    except BaseException as error:
        error.add_note(f"The new matrix is whole at {fs.unstrip_protocol(draft)}")
        raise
    _remove(where, draft)
