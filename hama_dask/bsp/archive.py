"""The checkpoint file: a NumPy ``.npz`` that is written whole or not at all, with no pickles."""

import json
import os
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

import numpy as np
from fsspec.core import url_to_fs

from ..errors import FormatError, InputError
from .exchange import raw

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

    def __init__(self, url: str) -> None:
        self.url = url
        try:
            self.fs, self.folder = url_to_fs(url)
        except (ValueError, ImportError) as error:
            raise InputError(f"cannot use {url} for a checkpoint: {error}") from error
        self.path = f"{self.folder.rstrip('/')}/{_FILE}"

    def prepare(self) -> None:
        """Find out now, not hours later, whether we can write. Clears drafts left by a crash."""
        try:
            if self.fs.isfile(self.folder):
                raise NotADirectoryError("it is a file, and a checkpoint needs a folder")
            self.fs.makedirs(self.folder, exist_ok=True)
            self.fs.pipe_file(self._draft(), b"")
            for path in self.fs.ls(self.folder, detail=False):
                name = path.rpartition("/")[2]
                if name.startswith(f"{_FILE}.") and name.endswith(".draft"):
                    self.fs.rm_file(path)
        except OSError as error:
            raise InputError(f"cannot write a checkpoint to {self.url}: {error}") from error

    def write(self, header: dict[str, Any], arrays: Mapping[str, Stream]) -> None:
        draft = self._draft()
        try:
            with self.fs.open(draft, "wb") as file:
                _pack(file, {"format": FORMAT, "version": VERSION, **header}, arrays)
                file.flush()
                with suppress(OSError):  # Only local files have a descriptor.
                    os.fsync(file.fileno())
            self.fs.mv(draft, self.path)
        except BaseException:
            with suppress(OSError):
                self.fs.rm_file(draft)
            raise

    @contextmanager
    def read(self) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]] | None]:
        """The header and the arrays, if there is a checkpoint. Using them wrongly means damage."""
        self.fs.invalidate_cache(self.folder)
        if not self.fs.exists(self.path):
            yield None
            return
        try:
            with self.fs.open(self.path, "rb") as file, np.lib.npyio.NpzFile(file) as members:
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
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path)

    def _draft(self) -> str:
        return f"{self.path}.{uuid.uuid4().hex}.draft"


def _pack(file: IO[bytes], header: dict[str, Any], arrays: Mapping[str, Stream]) -> None:
    with zipfile.ZipFile(file, "w") as members:
        members.writestr(_HEADER, json.dumps(header))
        for name, (shape, dtype, chunks) in arrays.items():
            with members.open(f"{name}.npy", "w", force_zip64=True) as member:
                layout = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, layout)
                for chunk in chunks:
                    member.write(raw(np.ascontiguousarray(chunk, dtype)))
