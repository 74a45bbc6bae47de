"""A sparse matrix from vectors, or a frame, of rows, columns and values."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from ..algebra.arguments import parse_shape
from ..algebra.layout import regroup
from ..blocks.budget import allowance
from ..blocks.from_arrays import is_from, require_known_chunks
from ..blocks.graphs import new_name
from ..errors import InputError, ShapeError
from ..io.columns import triple_columns
from ..io.frames import is_frame
from ..io.vocabulary import require_labels
from ..kernels.sparse.csr import check_range
from ..matrix import Matrix, asmatrix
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
    series = [x for x in (rows, cols, values) if is_from(x, "pandas", "Series")]
    if not all(x.index.equals(series[0].index) for x in series):
        rows, cols, values = in_one_order([rows, cols, values], [1])
    (rows, row_labels), (cols, column_labels) = (_numbered(x, ids) for x in (rows, cols))
    vectors = list(map(as_array, (rows, cols, values)))
    if shape is None:
        shape = _extent(vectors[0], row_labels), _extent(vectors[1], column_labels)
    _check(vectors, shape := parse_shape(shape))
    matrix = Matrix(regroup.from_triples(vectors, shape))
    return asmatrix(matrix, chunks, row_labels=row_labels, column_labels=column_labels)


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


def _numbered(given: Any, ids: str | None) -> tuple[Any, np.ndarray | None]:
    """Positions; and if the ids are names or categories, the label of each position."""
    given = given if hasattr(given, "dtype") else np.asarray(given)
    lazy, categories = dask.is_dask_collection(given), getattr(given.dtype, "categories", None)
    kind = (given.dtype if categories is None else categories.dtype).kind
    if kind not in "OUTM" and not (ids == "names" and kind in "iu"):
        return given, None
    if lazy:
        return _numbered_lazily(given)
    if categories is not None and hasattr(given, "cat") and kind not in "iu":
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
    if isinstance(given, da.Array):
        labels = da.unique(given).compute()
        require_labels(len(labels), labels.dtype.kind not in "iu", allowance())
        shared = dask.delayed(labels, traverse=False)
        positions = da.map_blocks(np.searchsorted, shared, given, meta=np.empty(0, np.intp))
        return positions, _as_labels(labels)
    import pandas

    distinct = given.unique(split_out=1).compute()
    if distinct.isna().any():
        raise InputError(_MISSING)
    require_labels(len(distinct), distinct.dtype.kind not in "iu", allowance())
    index = pandas.Index(np.asarray(distinct)).sort_values()
    index.get_indexer(index[:1])  # Its hash table is made now: threads must not make it at once.
    # ``dask.delayed`` would wrap the index in a task, which breaks when Dask gives it another key
    # and fuses it with a frame of one partition. A bare value in the graph survives that.
    key = new_name("ids")
    shared = Delayed(key, HighLevelGraph.from_collections(key, {key: index}))
    return given.map_partitions(_positions, shared, meta=(None, np.intp)), index.to_numpy()


def _positions(ids: Any, index: Any) -> Any:
    codes, distinct = ids.factorize()
    return type(ids)(index.get_indexer(np.asarray(distinct))[codes], ids.index)


def _extent(positions: Any, labels: np.ndarray | None) -> int:
    if labels is not None:
        return len(labels)
    return (
        max(0, int(positions.max()) + 1) if positions.size and positions.dtype.kind in "iu" else 0
    )
