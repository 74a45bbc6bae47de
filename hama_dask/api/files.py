"""Reading and writing matrices."""

import inspect
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..blocks import progress
from ..errors import InputError, ShapeError
from ..io import formats
from ..io.file import Location, Path, locate
from ..io.output import check_file, new_file
from ..io.stored import LabelReader
from ..matrix import Matrix, asmatrix, from_stored


def read(
    path: Path,
    key: str | None = None,
    format: str | None = None,
    *,
    shape: tuple[int, int] | None = None,
    header: bool | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Matrix:
    """Open a matrix in a file. Its values are read by the tasks that need them.

    Parameters
    ----------
    path : str or path
        A path or an fsspec URL, ending in .zarr, .mtx, .npy, .npz, .h5ad, .h5, .parquet or .csv.
        Text may be compressed: .mtx.gz, .csv.bz2 and so on.
    key : str, optional
        Which matrix of a Zarr, HDF5 or .npz file, such as ``"layers/counts"``; by default ``"X"``
        or the only one. For Parquet, the columns, as in ``"row,col,value"``.
    format : str, optional
        The suffix to assume, such as ``"mtx"``.
    shape : (int, int), optional
        For Parquet triples. By default, the least that holds the entries.
    header : bool, optional
        Whether a CSV file starts with column names, where that cannot be seen.
    storage_options : dict, optional
        Passed to fsspec: credentials, an endpoint.

    Returns
    -------
    Matrix
        It also has ``row_labels`` and ``column_labels``, which are None if the file has none.

    Raises
    ------
    FormatError
        If the file breaks its format. A fault deep in a large file is raised by the computation
        that meets it.
    """
    where = locate(path, storage_options)
    reader = formats.reader(formats.format_to_read(where, format))
    options = {"key": key, "shape": shape, "header": header}
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - inspect.signature(reader).parameters.keys():
        raise InputError(f"{where.name}: {name} does not apply to this format")
    if not isinstance(key, str | None):
        raise InputError(f"key must be a string, not {key!r}")
    with progress.showing("Reading"):
        return from_stored(reader(where, **given))


def write(
    A: Any,
    path: Path,
    overwrite: bool = False,
    *,
    row_labels: Any = None,
    column_labels: Any = None,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Compute a matrix and write it, within the memory budget.

    The path takes the new matrix only once that is whole, so ``A`` may be read from it.

    Parameters
    ----------
    A : Matrix or array
        Whatever :func:`asmatrix` takes, or a vector. Only .npy and .npz keep that 1-D.
    path : str or path
        A path or an fsspec URL, ending in .zarr, .mtx, .npz, .npy, .csv, .tsv or .txt. Text may be
        compressed: .mtx.gz, .csv.bz2 and so on.
    overwrite : bool
        Whether to replace a file, or a Zarr store of one matrix. No other folder is replaced.
    row_labels, column_labels : sequence of str or int, optional
        Kept in a Zarr store. By default, those of the matrix.
    storage_options : dict, optional
        Passed to fsspec.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write([[1, 2], [3, 4]], f"{folder}/a.zarr", row_labels=["x", "y"])
    ...     A = read(f"{folder}/a.zarr")
    ...     print(A.row_labels, A[1].compute())
    ['x' 'y'] [3 4]
    """
    where = locate(path, storage_options)
    kind, (matrix, vector) = _checked(where, overwrite), _as_matrix(A)
    if kind == "store":
        labels = _labels(matrix, row_labels, column_labels)
        with progress.showing("Writing"):
            formats.writer(kind).write(matrix.blocks, where, overwrite, labels)
        return
    if row_labels is not None or column_labels is not None:
        raise InputError(f"{where.name} cannot hold labels; write a .zarr store")
    if kind in ("npy", "csv") and matrix.is_sparse:
        raise InputError(
            f"{where.name} cannot hold a sparse matrix; write .npz, .zarr or .mtx, "
            "or make it dense first (to_dense(), or --dense in convert)"
        )
    if kind == "csv" and (matrix.dtype.kind == "c" or 0 in matrix.shape):
        raise InputError(f"{where.name} cannot hold a complex or empty matrix; write .mtx or .npy")
    options: dict[str, Any] = {}
    if kind == "csv":
        options["separator"] = {"csv": ",", "tsv": "\t", "txt": " "}[where.suffix]
    elif kind in ("npy", "npz"):
        options["vector"] = vector
    with progress.showing("Writing"), new_file(where, overwrite) as stream:
        formats.writer(kind).write(matrix.blocks, stream, **options)


def check_output(path: Path, overwrite: bool = False) -> None:
    """Raise now what :func:`write` would raise about ``path``, before any long work."""
    _checked(locate(path), overwrite)


def _checked(where: Location, overwrite: bool) -> str:
    kind = formats.format_to_write(where)
    (formats.writer(kind).check if kind == "store" else check_file)(where, overwrite)
    return kind


def _as_matrix(A: Any) -> tuple[Matrix, bool]:
    """A vector becomes one column. Also gives whether it was one."""
    if isinstance(A, list | tuple) and not (A and np.iterable(A[0])):
        A = np.asarray(A)
    if vector := getattr(A, "ndim", 2) == 1:
        if sp.issparse(A):
            A = A.reshape((-1, 1))
        else:
            A = (A if isinstance(A, da.Array) else np.asanyarray(A))[:, None]
    return asmatrix(A), vector


def _labels(matrix: Matrix, *given: Any) -> LabelReader:
    found: list[np.ndarray | None] = []
    for name, labels, size in zip(
        ("row_labels", "column_labels"), given, matrix.shape, strict=True
    ):
        labels = getattr(matrix, name, None) if labels is None else labels
        if labels is not None:
            array = np.asarray(labels, None if hasattr(labels, "dtype") else object)
            if array.shape != (size,):
                raise ShapeError(f"{name} has shape {array.shape}, but the matrix needs ({size},)")
            if array.dtype.kind not in "iu" and not all(isinstance(x, str) for x in array):
                array = np.array(array.tolist())
                if array.dtype.kind not in "iu":
                    raise InputError(f"{name} must be all strings or all integers")
            labels = array
        found.append(labels)
    return found.__getitem__
