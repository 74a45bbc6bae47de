"""Reading and writing matrices."""

import importlib
import posixpath
from types import ModuleType
from typing import Any

import numpy as np

from ..errors import FormatError
from ..io.file import Location, Path, locate
from ..io.output import check_file, new_file
from ..matrix import Matrix, asmatrix

_READ = {"mtx": "mtx", "mm": "mtx"}
_WRITE = ("mtx",)


def read(path: Path, key: str | None = None, format: str | None = None) -> Matrix:
    """Open a matrix in a file."""
    where = locate(path)
    return Matrix(_module(_format(where, format, tuple(_READ.values()))).read(where))


def write(A: Any, path: Path, overwrite: bool = False) -> None:
    """Compute a matrix, or a vector as one column, and write it."""
    check_output(path, overwrite)
    where = locate(path)
    if not isinstance(A, Matrix) and np.ndim(A) == 1:
        A = (A if hasattr(A, "reshape") else np.asarray(A)).reshape((-1, 1))
    with new_file(where, overwrite) as stream:
        _module(_format(where, None, _WRITE)).write(asmatrix(A).blocks, stream)


def check_output(path: Path, overwrite: bool = False) -> None:
    """Raise now what :func:`write` would raise about ``path``, before any long work."""
    where = locate(path)
    _format(where, None, _WRITE)
    check_file(where, overwrite)


def _format(where: Location, given: str | None, known: tuple[str, ...]) -> str:
    name = posixpath.splitext(where.name)[0] if where.compression else where.name
    suffix = (given or posixpath.splitext(name)[1]).lower().lstrip(".")
    if _READ.get(suffix) not in known:
        raise FormatError(f"{where.name}: unknown format {suffix!r}; use {', '.join(known)}")
    return _READ[suffix]


def _module(format: str) -> ModuleType:
    return importlib.import_module(f"..io.{format}", __package__)
