"""Matrices from triples, diagonals, constants and random numbers."""

from functools import partial
from numbers import Real
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..algebra import banded, generate, regroup
from ..algebra.arguments import is_scalar, parse_shape, seed_key, whole_number
from ..blocks.from_arrays import require_known_chunks
from ..blocks.ranges import extent
from ..errors import InputError, ShapeError
from ..io.columns import triple_columns
from ..io.frames import is_frame
from ..kernels.gallery.generators import random_dense, random_rows
from ..kernels.sparse.blocks import fills, require_unmasked
from ..kernels.sparse.csr import check_range, value_dtype
from ..matrix import Matrix, asmatrix
from ..matrix.inputs import unwrapped


def from_triples(
    rows: Any,
    cols: Any = None,
    values: Any = None,
    shape: tuple[int, int] | None = None,
    chunks: Any = None,
) -> Matrix:
    """A sparse matrix from its entries, in any order. Duplicates add up.

    Parameters
    ----------
    rows, cols, values : NumPy, pandas or dask vectors
        Of one length. Positions start at 0; those in dask vectors are checked when computed.
        Strings in memory become labels. ``rows`` may instead be a DataFrame, and then
        the others are left out.
    shape : (int, int), optional
        By default, the least that holds the entries.
    chunks : optional
        Block sizes, as for :func:`asmatrix`.

    Examples
    --------
    >>> from_triples([0, 1, 0], [1, 0, 1], [2, 5, 1], (2, 2)).toarray()
    array([[0, 3],
           [5, 0]])
    >>> from_triples(["ann", "bo"], ["tea", "jam"], [2, 5]).column_labels
    array(['jam', 'tea'], dtype=object)
    """
    if is_frame(rows) and cols is None and values is None:
        rows, cols, values = _triple_columns(rows)
    if cols is None or values is None:
        raise InputError("from_triples takes rows, cols and values, or one DataFrame")
    (rows, row_labels), (cols, column_labels) = _numbered(rows), _numbered(cols)
    vectors = list(map(_as_array, (rows, cols, values)))
    if shape is None:
        shape = _extent(vectors[0], row_labels), _extent(vectors[1], column_labels)
    shape = parse_shape(shape)
    if any(vector.ndim != 1 for vector in vectors):
        raise ShapeError(f"rows, cols and values must be vectors, not {[p.shape for p in vectors]}")
    unknown = [vector for vector in vectors if np.isnan(vector.shape[0])]
    if unknown and (len(unknown) < 3 or len({vector.numblocks for vector in unknown}) > 1):
        require_known_chunks(unknown[0])
    if not unknown and len({len(vector) for vector in vectors}) > 1:
        raise ShapeError(f"rows, cols and values differ in length: {[len(p) for p in vectors]}")
    for vector, size, name in zip(vectors, shape, ("row", "column"), strict=False):
        if vector.shape != (0,):
            check_range(
                vector if isinstance(vector, np.ndarray) else np.empty(0, vector.dtype), size, name
            )
    matrix = Matrix(regroup.from_triples(vectors, shape))
    return asmatrix(matrix, chunks, row_labels=row_labels, column_labels=column_labels)


def _as_array(given: Any) -> Any:
    require_unmasked(given := unwrapped(given))
    return given if isinstance(given, da.Array) else np.asarray(given)


def _triple_columns(frame: Any) -> list[Any]:
    """Without a column of values, each entry is 1."""
    names = list(map(str, frame.columns))
    try:
        columns = [frame[frame.columns[k]] for k in triple_columns(names, None)]
    except ValueError as error:
        raise InputError(
            "it is not clear which of the DataFrame's columns are the rows, the columns and the "
            "values; give those three instead"
        ) from error
    return [*columns, np.ones(len(frame), int)][:3]


def _numbered(ids: Any) -> tuple[Any, np.ndarray | None]:
    """Positions; and if the ids are names or categories, the label of each position."""
    if dask.is_dask_collection(ids):
        if ids.dtype.kind in "OUT":
            raise InputError("names become labels only in memory; compute() rows and cols first")
        return ids, None
    if hasattr(ids, "cat") and ids.cat.categories.dtype.kind not in "iu":
        codes, labels = ids.cat.codes, ids.cat.categories
    elif np.asarray(ids).dtype.kind not in "OUT":
        return ids, None
    elif hasattr(ids, "factorize"):
        codes, labels = ids.factorize(sort=True)
    else:
        labels, codes = np.unique(ids, return_inverse=True)
    if (codes < 0).any():
        raise InputError("rows or cols has missing values; drop those entries first")
    return codes, np.asarray(labels, object)


def _extent(positions: Any, labels: np.ndarray | None) -> int:
    if labels is not None:
        return len(labels)
    return (
        max(0, int(positions.max()) + 1) if positions.size and positions.dtype.kind in "iu" else 0
    )


def zeros(shape: tuple[int, int], dtype: Any = float, *, chunks: Any = None) -> Matrix:
    """A sparse matrix with no entries. For a dense one, use ``full(shape, 0.0)``.

    Examples
    --------
    >>> zeros((3, 4)).nnz
    0
    """
    return Matrix(generate.zeros(parse_shape(shape), value_dtype(dtype), True, chunks))


def full(shape: tuple[int, int], v: complex, dtype: Any = None, *, chunks: Any = None) -> Matrix:
    """A dense matrix with the value ``v`` everywhere.

    Examples
    --------
    >>> full((1, 3), 7).compute()
    array([[7, 7, 7]])
    """
    if not is_scalar(v):
        raise InputError(f"the value must be one number, not {v!r}")
    typed = _typed(v, dtype)
    return Matrix(
        generate.generate("full", parse_shape(shape), typed.dtype, partial(_full, typed), chunks)
    )


@fills
def _full(value: np.ndarray, rows: slice, columns: slice, out: Any = None) -> np.ndarray:
    out = np.empty(extent(rows, columns), value.dtype) if out is None else out
    out.fill(value)
    return out


def _typed(values: Any, dtype: Any) -> np.ndarray:
    dtype = value_dtype(np.asarray(values).dtype if dtype is None else dtype)
    try:
        return np.array(values, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"cannot use the values as {dtype}: {error}") from error


def eye(
    n: int, m: int | None = None, k: int = 0, dtype: Any = float, *, chunks: Any = None
) -> Matrix:
    """A sparse n × m matrix with ones on diagonal k: by default, the identity of order n.

    Examples
    --------
    >>> eye(10**7).nnz
    10000000
    """
    shape = parse_shape((n, n if m is None else m))
    bands = {whole_number(k, "k", -(2**62)): _typed(1, dtype)}
    return Matrix(banded.from_diagonals(bands, shape, value_dtype(dtype), chunks))


def diags(
    diagonals: Any,
    offsets: Any = 0,
    shape: tuple[int, int] | None = None,
    dtype: Any = None,
    *,
    chunks: Any = None,
) -> Matrix:
    """A sparse matrix from its diagonals, as ``scipy.sparse.diags_array`` makes it.

    Parameters
    ----------
    diagonals : vector, or sequence of vectors
        NumPy or dask vectors, one for each offset. A number is repeated along its diagonal.
        Zeros are not stored.
    offsets : int, or sequence of int
        0 is the main diagonal; positive ones lie above it.
    shape : (int, int), optional
        By default, the square that the first diagonal fills.
    dtype : optional
        By default, that of the values.
    chunks : optional
        Block sizes, as for :func:`asmatrix`.

    Examples
    --------
    >>> diags([-1, 2, -1], [-1, 0, 1], shape=(3, 3)).compute().toarray()
    array([[ 2, -1,  0],
           [-1,  2, -1],
           [ 0, -1,  2]])
    """
    if not np.iterable(offsets):
        nested = (
            isinstance(diagonals, list | tuple) and len(diagonals) == 1 and np.ndim(diagonals[0])
        )
        diagonals, offsets = diagonals if nested else [diagonals], [offsets]
    offsets = [whole_number(offset, "an offset", -(2**62)) for offset in offsets]
    if not hasattr(diagonals, "__len__") or not 0 < len(set(offsets)) == len(offsets) == len(
        diagonals
    ):
        raise ShapeError(f"there must be one diagonal for each of the distinct offsets {offsets}")
    lines = list(map(_as_array, diagonals))
    dtype = value_dtype(np.result_type(*(line.dtype for line in lines)) if dtype is None else dtype)
    for line in lines:
        require_known_chunks(line)
    shape = parse_shape((lines[0].size + abs(offsets[0]),) * 2 if shape is None else shape)
    for line, offset in zip(lines, offsets, strict=True):
        length = banded.length(shape, offset)
        if length < 0 or line.shape not in ((), (1,), (length,)):
            raise ShapeError(
                f"diagonal {offset} of shape {shape} has {max(length, 0)} entries, "
                f"but its values have shape {line.shape}"
            )
    bands = {
        offset: line.astype(dtype, copy=False) for offset, line in zip(offsets, lines, strict=True)
    }
    return Matrix(banded.from_diagonals(bands, shape, dtype, chunks))


def random(
    shape: tuple[int, int],
    density: float | None = None,
    seed: Any = None,
    *,
    dtype: Any = float,
    chunks: Any = None,
) -> Matrix:
    """Uniform random values between 0 and 1, made block by block.

    Parameters
    ----------
    shape : (int, int)
    density : float, optional
        If given, the matrix is sparse, and each entry is present with this probability.
    seed : int, optional
        One seed gives one matrix, whatever the chunks, the budget or the cluster.
    dtype : {float64, float32}
    chunks : optional
        Block sizes, as for :func:`asmatrix`.

    Examples
    --------
    >>> A = random((1000, 1000), density=0.01, seed=1)
    >>> 9_500 < A.nnz < 10_500
    True
    """
    shape, dtype, key = parse_shape(shape), value_dtype(dtype), seed_key(seed)
    if dtype.kind != "f":
        raise InputError(f"random values are float64 or float32, not {dtype}; use astype after")
    if density is None:
        dense = partial(random_dense, key, shape[1], dtype)
        return Matrix(generate.generate("random", shape, dtype, dense, chunks))
    if not isinstance(density, Real) or not 0 <= float(density) <= 1:
        raise InputError(f"density must be from 0 to 1, not {density!r}")
    if density == 0:
        return zeros(shape, dtype, chunks=chunks)
    rule = generate.from_rows(random_rows, key, shape[1], float(density), dtype)
    return Matrix(
        generate.generate("random", shape, dtype, rule, chunks, density * shape[0] * shape[1])
    )
