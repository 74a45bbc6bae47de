"""Reading and writing matrices."""

import inspect
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..blocks import progress
from ..blocks.grid import Blocks
from ..errors import HamaError, InputError
from ..io import formats
from ..io.annotated import checked_key
from ..io.file import Location, Path, locate
from ..io.filesystems import reaching
from ..io.label_text import storable
from ..io.stored import StoredMatrix, no_labels
from ..matrix import Matrix, asmatrix, from_stored
from ..matrix.inputs import labels_along, unwrapped
from ..matrix.labels import UNLABELLED, known
from ..matrix.matching import has_lost_another_order, in_order_of
from . import arguments


def read(
    path: Path,
    key: str | None = None,
    format: str | None = None,
    *,
    shape: tuple[int, int] | None = None,
    ids: str | None = None,
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    index_col: int | str | None = None,
    comment: str | None = None,
    skiprows: int | Sequence[int] | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Matrix:
    """Open a matrix in a file. Its values are read by the tasks that need them.

    A text file's layout is found from the file. Where it could be read in two ways, the error
    names the line and the option below that settles it.

    Parameters
    ----------
    path : str or path
        A path or an fsspec URL, ending in .zarr, .mtx, .npy, .npz, .h5ad, .h5, .parquet, .csv, .mat
        or .hb; or a 10x Genomics folder. Text may be compressed: .mtx.gz, .csv.bz2 and so on.
    key : str, optional
        Which matrix of a Zarr, HDF5, MATLAB or .npz file, such as ``"layers/counts"``; by default
        ``"X"`` or the only one. For triples in Parquet or CSV, the columns: ``"row,col,value"``.
    format : str, optional
        The suffix to assume, such as ``"mtx"``.
    shape : (int, int), optional
        For triples. By default, the least that holds the entries.
    ids : {"names"}, optional
        For triples: integer ids are labels too, and not positions. Strings always are.
    header : bool, optional
        Whether a text table starts with column names.
    sep : str, optional
        The one character between fields, or ``"whitespace"`` for any run of blanks and tabs.
    decimal : {".", ","}, optional
        The decimal mark.
    index_col : int, str or False, optional
        The position or name of the column of row labels; False if there is none.
    comment : str, optional
        One or two characters, each of which starts a comment line; ``""`` if none does.
    skiprows : int or sequence of int, optional
        How many lines to leave out at the top of a text file, or which ones, from 0.
    storage_options : dict, optional
        Passed to fsspec: credentials, an endpoint.

    Returns
    -------
    Matrix
        It also has ``row_labels`` and ``column_labels``, which are None if the file has none.
        Single-cell data comes as cells by genes.

    Raises
    ------
    FormatError
        If the file breaks its format. A fault deep in a large file is raised by the computation
        that meets it.
    """
    if not isinstance(key, str | None):
        raise InputError(f"key must be a string, not {key!r}")
    where = locate(path, storage_options)
    arguments.one_of(ids, (None, "names"), "ids")
    options = {"key": key, "shape": shape, "ids": ids, "index_col": index_col, "skiprows": skiprows}
    options |= {"header": header, "sep": sep, "decimal": decimal, "comment": comment}
    given = {name: value for name, value in options.items() if value is not None}
    with reaching(where.name), progress.showing("Reading"):
        reader = formats.module(formats.format_to_read(where, format), "reader").read
        for name in given.keys() - inspect.signature(reader).parameters.keys():
            raise InputError(f"{where.name}: {name} does not apply to this format")
        return from_stored(reader(where, **given))


def write(
    A: Any,
    path: Path,
    overwrite: bool = False,
    *,
    key: str | None = None,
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
        A path or an fsspec URL, ending in .zarr, .h5ad, .mtx, .npz, .npy, .parquet, .csv, .tsv or
        .txt. Text may be compressed: .mtx.gz, .csv.bz2 and so on.
    overwrite : bool
        Whether to replace a file, a Zarr store of one matrix, or the matrix at ``key``. No other
        folder is replaced.
    key : str, optional
        Add the matrix to the AnnData file or store at ``path``, as ``"X"`` or under ``layers``,
        ``obsm``, ``varm``, ``obsp`` or ``varp``: for example ``"layers/norm"``.
    row_labels, column_labels : sequence of strings, integers or dates, optional
        By default, the matrix's own. .mtx, .npy and .npz hold none, and warn if they drop some.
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
    with reaching(where.name), progress.showing("Writing"):
        kind, key = _checked(where, overwrite, key)
        matrix, vector = _as_matrix(A)
        if kind not in formats.LABELLED and (row_labels is not None or column_labels is not None):
            raise InputError(f"{where.name} cannot hold labels; write {formats.LABELLED_SUFFIXES}")
        matrix = asmatrix(matrix, row_labels=row_labels, column_labels=column_labels)
        if key is not None:
            arrange = partial(_in_file_order, A, matrix, f"{where.name}/{key}")
            formats.module(kind, "adder").write_key(matrix.shape, arrange, where, key, overwrite)
            return
        # A dask array shows no labels, so nobody misses them.
        may_drop = kind not in formats.LABELLED and not isinstance(A, da.Array)
        drops = may_drop and any(labels.values is not None for labels in matrix.axes)
        tables = _tables(matrix, where).__getitem__ if kind == "h5ad" else no_labels
        stored = StoredMatrix(matrix.blocks, partial(_storable_labels, matrix), tables, vector)
        formats.module(kind, "writer").write(stored, where, overwrite)
    if drops:
        warnings.warn(
            f"{where.name} cannot hold labels, so they were dropped; write "
            f"{formats.LABELLED_SUFFIXES} to keep them, or use without_labels",
            stacklevel=2,
        )


def _storable_labels(matrix: Matrix, axis: int) -> np.ndarray | None:
    labels = matrix.axes[axis].values
    return None if labels is None else storable(labels)


def _tables(matrix: Matrix, where: Location) -> list[Any]:
    """Its obs and var. Their own file may be gone by now, or anndata may not be installed."""
    try:
        return [matrix.row_table, matrix.column_table]
    except HamaError as error:
        warnings.warn(f"{where.name} gets only the names of obs and var: {error}", stacklevel=3)
        return [None, None]


def _in_file_order(given: Any, matrix: Matrix, name: str, names: list[Any]) -> Blocks:
    """The blocks of the ``matrix`` that was made from what the caller has ``given``."""
    for axis, theirs in enumerate(map(known, names)):
        if matrix.axes[axis].values is None and has_lost_another_order(given, axis, theirs):
            raise InputError(
                f"this array has no labels, and comes from a matrix whose labels are not in the "
                f"order of {name}; give its own as {('row', 'column')[axis]}_labels"
            )
        matrix = in_order_of(theirs, matrix, axis, f"{name} and the matrix")
    return matrix.blocks


def check_output(path: Path, overwrite: bool = False, key: str | None = None) -> None:
    """Raise now what :func:`write` would raise about ``path``, before any long work."""
    where = locate(path)
    with reaching(where.name):
        _checked(where, overwrite, key)


def keeps_labels(path: Path) -> bool:
    return formats.format_of(locate(path).suffix) in formats.LABELLED


def _checked(where: Location, overwrite: bool, key: str | None) -> tuple[str, str | None]:
    """The format to write, and the key in an existing file to write at."""
    kind = formats.format_to_write(where)
    if kind == "h5ad" and key == "X" and not where.fs.exists(where.path):
        key = None
    if key is None:
        formats.check_path(kind, where, overwrite)
    elif formats.can_add_to(kind):
        key = checked_key(where, key)
        formats.module(kind, "adder").check_key(where, key, overwrite)
    else:
        raise InputError(f"{where.name}: key applies only to AnnData's .h5ad and .zarr")
    return kind, key


def _as_matrix(A: Any) -> tuple[Matrix, bool]:
    """A vector becomes one column. Also gives whether it was one."""
    if isinstance(A, list | tuple) and not (A and np.iterable(A[0])):
        A = np.asarray(A)
    if getattr(A, "ndim", 2) == 1:
        if sp.issparse(A):
            return asmatrix(A.reshape((-1, 1))), True
        labels, A = labels_along(A, 0), unwrapped(A)
        column = asmatrix((A if isinstance(A, da.Array) else np.asanyarray(A))[:, None])
        return Matrix(column.blocks, (labels, UNLABELLED)), True
    return asmatrix(A), False
