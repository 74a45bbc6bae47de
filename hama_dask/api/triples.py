"""A sparse matrix from vectors, or a frame, of rows, columns and values."""

from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..algebra.arguments import parse_shape
from ..algebra.layout import regroup
from ..blocks.budget import allowance
from ..blocks.from_arrays import is_from, require_known_chunks
from ..errors import InputError, ShapeError
from ..io.columns import triple_columns
from ..io.frames import frame_listing, is_frame, plain_dtype, side_by_side
from ..io.triples import Ids, survey
from ..io.vocabulary import require_labels, widest
from ..kernels.sparse.csr import check_range, value_dtype
from ..matrix import Matrix, asmatrix, from_stored
from ..matrix.inputs import common_dtype
from ..matrix.matching import in_one_order
from . import arguments
from .creation import as_array

_MISSING = "rows or cols has missing values; drop those entries first"


def from_triples(
    rows: Any,
    cols: Any = None,
    values: Any = None,
    shape: tuple[int, int] | None = None,
    chunks: Any = None,
    *,
    ids: str | None = None,
) -> Matrix:
    """A sparse matrix from its entries, in any order. Duplicates add up.

    Parameters
    ----------
    rows, cols, values : NumPy, pandas or Dask vectors
        Of one length. Integers are positions from 0; those in Dask vectors are checked when
        computed. Strings and dates become labels, in ascending order along each axis. ``rows``
        may instead be a DataFrame, and then the others are left out.
    shape : (int, int), optional
        By default, the least that holds the entries.
    chunks : optional
        Block sizes, as for :func:`asmatrix`.
    ids : {"names"}, optional
        Integers become labels too, so they may be of any size.

    Examples
    --------
    >>> from_triples([0, 1, 0], [1, 0, 1], [2, 5, 1], (2, 2)).toarray()
    array([[0, 3],
           [5, 0]])
    >>> from_triples(["ann", "bo"], ["tea", "jam"], [2, 5]).column_labels
    array(['jam', 'tea'], dtype=object)
    >>> from_triples([10**15, 7], [3, 3], [2, 5], ids="names").shape
    (2, 1)
    """
    arguments.one_of(ids, (None, "names"), "ids")
    if is_frame(rows) and cols is None and values is None:
        rows, cols, values = _triple_columns(rows)
    if cols is None or values is None:
        raise InputError("from_triples takes rows, cols and values, or one DataFrame")
    given = rows, cols, values
    series = [x for x in given if is_from(x, "pandas", "Series")]
    if not all(x.index.equals(series[0].index) for x in series):
        rows, cols, values = in_one_order([rows, cols, values], [1])
    if all(_is_plain_lazy_series(x) and x.npartitions == rows.npartitions for x in given):
        return asmatrix(_from_lazy_series(given, shape, ids), chunks)
    (rows, row_labels), (cols, column_labels) = (_numbered(x, ids) for x in (rows, cols))
    vectors = list(map(as_array, (rows, cols, values)))
    if shape is None:
        shape = _extent(vectors[0], row_labels), _extent(vectors[1], column_labels)
    _check(vectors, shape := parse_shape(shape))
    matrix = Matrix(regroup.from_triples(vectors, shape))
    return asmatrix(matrix, chunks, row_labels=row_labels, column_labels=column_labels)


def _is_plain_lazy_series(given: Any) -> bool:
    """Dates with a time zone are left to pandas' own objects."""
    return is_from(given, "dask", "Series") and getattr(given.dtype, "tz", None) is None


def _from_lazy_series(series: Sequence[Any], shape: Any, ids: str | None) -> Matrix:
    sizes = (None, None) if shape is None else parse_shape(shape)
    axes = [
        Ids(size, widest(plain_dtype(x.dtype)) if _are_labels(x, ids) else None)
        for x, size in zip(series, sizes, strict=False)
    ]
    own = plain_dtype(series[2].dtype)
    own = own if isinstance(own, np.dtype) else common_dtype(series[2])
    dtype = value_dtype(object if own is None else own)
    listing = frame_listing(side_by_side(series), axes, dtype)
    return from_stored(survey(listing).matrix("triples", dtype))


def _check(vectors: list[Any], shape: tuple[int, int]) -> None:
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


def _triple_columns(frame: Any) -> list[Any]:
    """Without a column of values, each entry is 1."""
    levels = getattr(frame.index, "names", [frame.index.name])
    # A named index has ids, unless the three columns are there without it.
    in_index = len(frame.columns) < 3 and all(name is not None for name in levels)
    frame = frame.reset_index() if in_index else frame
    names, ordered = list(map(str, frame.columns)), not in_index or len(levels) > 1
    try:
        columns = [frame[frame.columns[k]] for k in triple_columns(names, None, ordered)]
    except ValueError as error:
        raise InputError(
            "it is not clear which of the DataFrame's columns are the rows, the columns and the "
            "values; give those three instead"
        ) from error
    # The ones are worked out from a column, so that they are lazy if it is.
    return columns if len(columns) == 3 else [*columns, columns[0].isna() * 0 + 1]


def _are_labels(given: Any, ids: str | None) -> bool:
    kind = plain_dtype(given.dtype).kind
    return kind in "OUTM" or (ids == "names" and kind in "iu")


def _numbered(given: Any, ids: str | None) -> tuple[Any, np.ndarray | None]:
    """Positions; and if the ids are names or categories, the label of each position."""
    given = given if hasattr(given, "dtype") else np.asarray(given)
    if not _are_labels(given, ids):
        return given, None
    if dask.is_dask_collection(given):
        return _numbered_lazily(given)
    categories = getattr(given.dtype, "categories", None)
    if categories is not None and hasattr(given, "cat") and categories.dtype.kind not in "iu":
        codes, labels = given.cat.codes, categories
    elif hasattr(given, "factorize"):
        codes, labels = given.factorize(sort=True)
    else:
        try:
            labels, codes = np.unique(given, return_inverse=True)
        except TypeError as error:
            raise InputError(f"the ids cannot be sorted ({error}); are some missing?") from None
    if (codes < 0).any():
        raise InputError(_MISSING)
    return codes, _as_labels(labels)


def _as_labels(distinct: Any) -> np.ndarray:
    labels = np.asarray(distinct)
    return labels.astype(object) if labels.dtype.kind in "UT" else labels


def _numbered_lazily(given: Any) -> tuple[Any, np.ndarray]:
    """One pass finds the labels, which every task that looks ids up then shares."""
    if not isinstance(given, da.Array):
        if given.isna().any().compute():
            raise InputError(_MISSING)
        given = given if _is_plain_lazy_series(given) else given.astype(object)
        given = given.to_dask_array().compute_chunk_sizes()
    labels = da.unique(given).compute()
    require_labels(len(labels), labels.dtype.kind not in "iu", allowance())
    shared = dask.delayed(labels, traverse=False)
    positions = da.map_blocks(np.searchsorted, shared, given, meta=np.empty(0, np.intp))
    return positions, _as_labels(labels)


def _extent(positions: Any, labels: np.ndarray | None) -> int:
    if labels is not None:
        return len(labels)
    return (
        max(0, int(positions.max()) + 1) if positions.size and positions.dtype.kind in "iu" else 0
    )
