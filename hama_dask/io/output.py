"""Writing a file so that it is whole or absent, and never costs the one that it replaces."""

import errno
import os
import posixpath
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from fsspec.compression import compr

from .file import Location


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
    """A new hidden path in the same folder."""
    folder, name = posixpath.split(where.path)
    return posixpath.join(folder, f".{name[:100]}.{uuid.uuid4().hex[:12]}.{purpose}")


@contextmanager
def naming_full_disk(where: Location) -> Iterator[None]:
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
    draft = beside(where, "partial")
    try:
        with naming_full_disk(where), ExitStack() as stack:
            stream = stack.enter_context(
                open(draft, "wb") if where.local else where.fs.open(draft, "wb")  # noqa: SIM115
            )
            if where.local:
                stack.callback(os.fsync, stream.fileno())
                stack.callback(stream.flush)
            if where.compression == "gzip":
                # The default level is several times slower for a few percent.
                options = {"compresslevel": 3, "filename": ""}
                stream = stack.enter_context(compr["gzip"](stream, mode="wb", **options))
            elif where.compression:
                stream = stack.enter_context(compr[where.compression](stream, mode="wb"))
            yield stream
        check_file(where, overwrite)
        if where.local:
            with suppress(FileNotFoundError):
                shutil.copymode(where.path, draft)
            os.replace(draft, where.path)
        else:
            where.fs.mv(draft, where.path)
    except BaseException:
        with suppress(OSError):
            where.fs.rm_file(draft)
        raise
