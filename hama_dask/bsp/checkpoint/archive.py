"""The checkpoint file: a NumPy ``.npz`` that is written whole or not at all, with no pickles."""

import json
import posixpath
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from typing import IO, Any, NamedTuple

import numpy as np

from ...errors import FormatError, InputError
from ...io.file import Location
from ...io.filesystems import reaching
from ...io.output import beside, new_file
from ...operators.links import raw

FORMAT, VERSION = "hama_dask checkpoint", 1
_FILE, _HEADER = "checkpoint.npz", "header.json"
_DAMAGE = zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError, NotImplementedError


class Stream(NamedTuple):
    """An array that comes in runs of rows, so that no process need hold all of it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: Iterable[np.ndarray]


class Archive:
    """The checkpoint in the folder at a path or fsspec URL."""

    def __init__(self, folder: Location) -> None:
        self.url, self.fs, self.folder = folder.name, folder.fs, folder.path
        self.file = folder / _FILE

    def prepare(self) -> None:
        """Find out now, not hours later, whether we can write. Clears drafts left by a crash."""
        try:
            with reaching(self.url):
                if self.fs.isfile(self.folder):
                    raise NotADirectoryError("it is a file, and a checkpoint needs a folder")
                # Object stores need no folders, and asking for one would create a mistyped bucket.
                if not self.fs.async_impl:
                    self.fs.makedirs(self.folder, exist_ok=True)
                self.fs.pipe_file(beside(self.file, "partial"), b"")
                self.fs.invalidate_cache()
                for path in self.fs.ls(self.folder, detail=False):  # fsspec lists with "/".
                    if fnmatch(posixpath.basename(path), f".{_FILE}.*.partial"):
                        self.fs.rm_file(path)
        except OSError as error:
            raise InputError(f"cannot write a checkpoint to {self.url}: {error}") from error

    def write(self, header: dict[str, Any], arrays: Mapping[str, Stream]) -> None:
        with new_file(self.file, overwrite=True) as file:
            _pack(file, {"format": FORMAT, "version": VERSION, **header}, arrays)

    @contextmanager
    def read(self) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]] | None]:
        """The header and the arrays, if there is a checkpoint. Using them wrongly means damage."""
        self.fs.invalidate_cache(self.folder)
        with reaching(self.url):
            exists = self.fs.exists(self.file.path)
        if not exists:
            yield None
            return
        try:
            with (
                reaching(self.url),
                self.file.open("rb") as file,
                np.lib.npyio.NpzFile(file) as members,
            ):
                header = json.loads(bytes(members[_HEADER]))
                if header["format"] != FORMAT:
                    raise ValueError("it is in another format")
                if header["version"] != VERSION:
                    raise FormatError(
                        f"the checkpoint in {self.url} has format version {header['version']}, "
                        f"but this release of hama_dask reads version {VERSION}"
                    )
                yield header, members
        except (FormatError, InputError):
            raise
        except _DAMAGE as error:
            raise FormatError(
                f"{_FILE} in {self.url} is damaged or is not a checkpoint ({error}); "
                "remove it to start afresh"
            ) from error

    def remove(self) -> None:
        with suppress(FileNotFoundError), reaching(self.url):
            self.fs.rm_file(self.file.path)


def _pack(file: IO[bytes], header: dict[str, Any], arrays: Mapping[str, Stream]) -> None:
    with zipfile.ZipFile(file, "w") as members:
        members.writestr(_HEADER, json.dumps(header))
        for name, (shape, dtype, chunks) in arrays.items():
            with members.open(f"{name}.npy", "w", force_zip64=True) as member:
                layout = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, layout)
                for chunk in chunks:
                    member.write(raw(np.ascontiguousarray(chunk, dtype)))
