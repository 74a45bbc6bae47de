"""MATLAB's .mat files. SciPy reads versions 4 to 7 whole; version 7.3 is HDF5."""

import zlib
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
from scipy.io.matlab import (
    MatlabFunction,
    MatlabOpaque,
    MatReadError,
    matfile_version,
    varmats_from_mat,
)

from ..blocks.budget import allowance, require
from ..errors import HamaError
from .eager import checked_whole
from .file import File, Location
from .stored import StoredMatrix

_HDF5_MAGIC = b"\x89HDF"
# Classes of variables that hold no matrix.
_NO_MATRIX = "char", "cell", "function", "object", "opaque"


def read(where: Location, key: str | None = None) -> StoredMatrix:
    file = File(where)
    try:
        with file.open() as stream:
            if stream.read(4) != _HDF5_MAGIC and matfile_version(stream)[0] < 2:
                return StoredMatrix(checked_whole(where, _load(file, stream, key)))
    except (MatReadError, ValueError, TypeError, IndexError, zlib.error) as error:
        if isinstance(error, HamaError):
            raise
        raise where.error(
            f"cannot read it as a MATLAB file ({error}); if it is text, pass format='csv'"
        ) from error
    from .hdf5 import reading

    return reading.read(where, key)


def _load(file: File, stream: Any, key: str | None) -> Any:
    what, limit = f"{file.where.name}, which is read whole unless saved with -v7.3,", allowance()
    require(2 * file.size, limit, what)  # SciPy's array, and our copy in rows
    listed = {
        name: (size, kind) for name, size, kind in _variables(stream) if kind not in _NO_MATRIX
    }
    key = key and key.strip("/").replace("/", ".")
    usual = "Problem.A" if "Problem" in listed else "X"
    variable = (key or usual).partition(".")[0]
    names = [variable] if variable in listed else list(listed)
    dense = sum(8 * prod(listed[name][0]) for name in names if listed[name][1] == "double")
    require(2 * dense, limit, what)
    loaded = scipy.io.loadmat(stream, variable_names=names)
    found = dict(pair for name in names for pair in _matrices(name, loaded[name]))
    larger = [name for name, value in found.items() if value.shape != (1, 1)] or list(found)
    chosen = key or (usual if usual in found else larger[0] if len(larger) == 1 else "")
    if chosen not in found:
        raise file.where.no_matrix(key or None, list(found))
    # MATLAB saves whole numbers in the narrowest type that holds them, whatever their class.
    # SciPy does not give the class of a struct's field. Doubles hold all but 64-bit integers.
    matrix = found[chosen]
    likely = "double" if matrix.dtype.itemsize < 8 else matrix.dtype.name
    kind = listed[chosen][1] if chosen in listed else likely
    if kind == "logical":
        return matrix.astype(bool)
    if matrix.dtype.kind in "iu":
        return matrix.astype("double" if sp.issparse(matrix) else kind, copy=False)
    return matrix


def _variables(stream: Any) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """Each one's name, shape and class. SciPy cannot list a file that has a string or a table."""
    if matfile_version(stream)[0] == 0:
        yield from scipy.io.whosmat(stream)
        return
    for name, alone in varmats_from_mat(stream):
        if name not in ("", "None"):  # SciPy's names for objects, and for the data behind them
            yield from scipy.io.whosmat(alone)


def _matrices(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A variable if it is a matrix, or the matrices among the fields of a struct."""
    if isinstance(value, MatlabOpaque | MatlabFunction):  # Their numbers are only handles.
        return
    if sp.issparse(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
        yield key, value
    elif isinstance(value, np.ndarray) and value.size == 1:
        for name in value.dtype.names or ():
            yield from _matrices(f"{key}.{name}", value[name].item())
