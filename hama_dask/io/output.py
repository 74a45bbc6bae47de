"""Writing a file or store so that it is whole or absent, and never costs what it replaces."""

import errno
import glob
import os
import shutil
import socket
import stat
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import BinaryIO

import psutil

from ..blocks.machine import current_client
from ..errors import ClusterError
from ..shuffle.scratch import ScratchError
from .file import Location
from .filesystems import for_each, reaching

# On a shared disk, a draft's process id means something only on the machine that made it.
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
# Of an output's name, so that a draft's stays under 255 bytes even at four bytes a character.
_NAME_KEPT = 50
# The files that make a folder a Zarr group or array.
_METADATA = ("zarr.json", ".zattrs", ".zarray", ".zgroup")


def check_free(where: Location, overwrite: bool) -> bool:
    """Refuse a path that is taken or out of reach. Gives whether something is there."""
    where.fs.invalidate_cache()
    exists = where.fs.exists(where.path)
    if exists and not overwrite:
        raise taken(where)
    folder = where.paths.dirname(where.path)
    if where.local and not os.path.isdir(folder):
        raise FileNotFoundError(f"cannot write {where.name}: there is no folder {folder}")
    if where.local and not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write {where.name}: the folder {folder} is not writable")
    return exists


def taken(where: Location) -> FileExistsError:
    return FileExistsError(
        f"{where.name} exists; to replace it, pass overwrite=True (--overwrite in a command)"
    )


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
    folder, name = where.paths.split(where.path)
    return where.paths.join(folder, f".{name[:_NAME_KEPT]}.")


def _new_draft(where: Location) -> str:
    for path in leftovers(where, "partial"):
        _remove(where, path)
    return beside(where, "partial")


def _remove(where: Location, path: str) -> None:
    """Remove a draft or a replaced store, as far as that can be done."""
    with suppress(OSError), reaching(where.name):
        if not where.local:
            where.fs.invalidate_cache()
            for_each(where.fs.rm_file, where.fs.find(path))
        elif os.path.isdir(path):
            # Renaming comes first, so that tasks which still run cannot add files.
            os.rename(path, path := beside(where, "partial"))
            shutil.rmtree(path)
        else:
            os.remove(path)


def _sync(path: str) -> None:
    """Have a file or folder reach the disk, before it takes the place of data that is there."""

    def sync(file: str) -> None:
        with open(file, "rb+") as stream:
            os.fsync(stream.fileno())

    inside = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    for_each(sync, inside or [path])


def _inherit_access(old: str, draft: str, added: int = 0) -> None:
    """Give a draft the group and mode of what it will replace, with the ``added`` bits."""
    with suppress(FileNotFoundError):
        status = os.stat(old)
        with suppress(OSError, LookupError):  # We may not belong to that group.
            if status.st_gid != os.stat(draft).st_gid:
                shutil.chown(draft, group=status.st_gid)
        os.chmod(draft, stat.S_IMODE(status.st_mode) | added)


@contextmanager
def _naming_full_disk(where: Location) -> Iterator[None]:
    """Say which output a full disk stopped. Errors about scratch name their own folder."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if not full or isinstance(error, ScratchError):
            raise
        cause = os.strerror(error.errno or 0)
        raise OSError(
            error.errno, f"cannot write {where.name}: {cause}; nothing was replaced"
        ) from error


@contextmanager
def new_file(where: Location, overwrite: bool) -> Iterator[BinaryIO]:
    """A stream, compressed if the name says so, that takes the path only once it is complete."""
    with draft_file(where, overwrite) as draft, where.open("wb", draft) as stream:
        yield stream


@contextmanager
def draft_file(where: Location, overwrite: bool) -> Iterator[str]:
    """A hidden path to write a file at. It takes the place of ``where`` once it is complete."""
    draft = _new_draft(where)
    try:
        with _naming_full_disk(where), reaching(where.name):
            if where.local:
                open(draft, "xb").close()
                _inherit_access(where.path, draft, stat.S_IRUSR | stat.S_IWUSR)
            yield draft
            check_file(where, overwrite)
            if where.local:
                _publish_file(draft, where, overwrite)
                return
            try:
                where.fs.cp_file(draft, where.path)
            except NotImplementedError:  # SFTP and the like can rename, but cannot copy.
                where.fs.mv(draft, where.path)
    finally:
        _remove(where, draft)


def _publish_file(draft: str, where: Location, overwrite: bool) -> None:
    if not overwrite:
        try:
            os.link(draft, where.path)  # Unlike renaming, this fails if another writer came first.
            return
        except FileExistsError:
            raise taken(where) from None
        except OSError:  # This file system has no hard links.
            pass
    if os.path.exists(where.path):
        _sync(draft)
        _inherit_access(where.path, draft)
    os.replace(draft, where.path)


@dataclass(frozen=True)
class FolderOutput:
    """A Zarr array or group to write, which workers fill in parallel."""

    where: Location
    overwrite: bool
    #: The content of a zarr.json that says that the store is incomplete.
    marker: bytes
    #: Called just before the draft takes the path. It may refuse that.
    before_replacing: Callable[[], None]
    #: The store that ``where`` is in, if any. Drafts go beside it, where its readers do not look.
    outer: Location | None = None

    @contextmanager
    def draft(self) -> Iterator[Location]:
        """A folder to write in, which takes the path only once it is complete."""
        where, home = self.where, self.outer or self.where
        # An object store cannot rename, so what replaces nothing is written where it belongs.
        in_place = not where.local and self.outer is None and self._claim()
        draft = where if in_place else replace(where, path=_new_draft(home))
        try:
            with _naming_full_disk(where):
                if where.local:
                    os.mkdir(draft.path)
                    guide = where if os.path.exists(where.path) else home
                    _inherit_access(guide.path, draft.path, stat.S_IRWXU)
                if not in_place:
                    where.fs.pipe_file((draft / "zarr.json").path, self.marker)
                _require_shared(draft)
                yield draft
                if in_place:
                    return
                self.before_replacing()
                if where.local and os.path.exists(where.path):
                    _sync(draft.path)
        except BaseException:
            _remove(home, draft.path)
            raise
        (self._swap if where.local else self._copy_over)(draft)

    def _claim(self) -> bool:
        """Mark a free remote path as ours. Of several writers, the server lets one succeed."""
        fs, top = self.where.fs, (self.where / "zarr.json").path
        if fs.exists(self.where.path):
            return False
        try:
            fs.pipe_file(top, self.marker, mode="create")
        except (OSError, ValueError, NotImplementedError):
            fs.invalidate_cache()
            if fs.exists(top):
                return False
            fs.pipe_file(top, self.marker)  # This server has no conditional writes.
        return True

    def _swap(self, draft: Location) -> None:
        where, home = self.where, self.outer or self.where
        old = beside(home, "old")
        try:
            if self.overwrite:
                with suppress(FileNotFoundError):
                    os.rename(where.path, old)
            os.rename(draft.path, where.path)  # This fails if another writer came first.
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY):
                raise taken(where) from None
            raise
        finally:
            if not os.path.exists(where.path) and os.path.exists(old):
                os.rename(old, where.path)
            _remove(home, draft.path)
            if os.path.exists(where.path):
                for path in old, *leftovers(where, "old"):
                    _remove(home, path)

    def _copy_over(self, draft: Location) -> None:
        """Replace a store where there is no renaming. The draft stays until the copy is whole."""
        where, fs = self.where, self.where.fs
        try:
            if stale := where.files():
                fs.pipe_file((where / "zarr.json").path, self.marker)
                for_each(fs.rm_file, [(where / n).path for n in stale if n != "zarr.json"])
            names = draft.files()
            for last in False, True:
                some = [name for name in names if (name in _METADATA) == last]
                for_each(fs.cp_file, *([(at / n).path for n in some] for at in (draft, where)))
            if stale and "zarr.json" not in names:  # Zarr 2 has no such file to replace the marker.
                fs.rm_file((where / "zarr.json").path)
        except BaseException as error:
            error.add_note(f"The new matrix is whole at {fs.unstrip_protocol(draft.path)}")
            raise
        _remove(where, draft.path)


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
