"""Nearest neighbours."""

import math
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..algebra.entrywise.operators import require_same_shape
from ..algebra.nearest import NeighbourSearch, neighbours, suits_sparse_search
from ..algebra.statistics import reductions
from ..blocks import progress
from ..errors import InputError, ShapeError
from ..matrix import Matrix, as_operand, asmatrix
from ..matrix.matching import aligned_to, in_order_of
from ..matrix.remembered import labelled
from . import arguments
from .creation import eye, zeros
from .operands import require_room


def kneighbors(
    X: Any, k: int, queries: Any = None, metric: str = "euclidean", *, exclude: Any = None
) -> tuple[da.Array, da.Array]:
    """The k rows of X that are nearest to each query. The search is exact, and runs at once.

    Parameters
    ----------
    X : Matrix, or whatever :func:`asmatrix` takes
        A point in each row; dense or sparse.
    k : int
    queries : Matrix or array, optional
        By default the rows of X, and then no row is its own neighbour.
    metric : {"euclidean", "cosine"}
        The cosine distance is 1 - cos. A row of zeros is at distance 1 from every row.
    exclude : Matrix or array, optional
        With a row for each query and a column for each point. A pair where it is not zero is left
        out. If fewer than k points remain, the last distances are inf and the last indices -1.

    Returns
    -------
    distances, indices : dask.array.Array
        Of shape (queries, k), nearest first.

    Examples
    --------
    >>> distances, indices = kneighbors([[0, 0], [3, 4], [3, 5]], 1)
    >>> distances.compute().ravel(), indices.compute().ravel()
    (array([5., 1., 1.]), array([1, 2, 1]))
    """
    arguments.one_of(metric, ("euclidean", "cosine"), "metric")
    X, k, alone = asmatrix(X), arguments.whole(k, "k", 1), queries is None
    Q = X if alone else in_order_of(X.axes[1], _as_rows(queries), 1, "the points and the queries")
    if Q.shape[1] != X.shape[1]:
        raise ShapeError(f"the queries have {Q.shape[1]} columns, but the points have {X.shape[1]}")
    if k > (most := max(0, X.shape[0] - alone)):
        raise InputError(f"k is {k}, but a query has only {most} points to choose from")
    if "c" in (X.dtype.kind, Q.dtype.kind):
        raise InputError("kneighbors needs real values; use hd.hstack([X.real, X.imag])")
    single = X.dtype == Q.dtype == np.float32
    shape, dtype = (Q.shape[0], X.shape[0]), np.dtype(np.float32 if single else float)
    excluded = eye(shape[0], dtype=bool) if alone else zeros(shape, bool)
    if exclude is not None:
        exclude = aligned_to((Q.axes[0], X.axes[0]), asmatrix(exclude), "the pairs and exclude")
        require_same_shape("exclude pairs with", exclude.shape, shape)
        excluded = excluded + (exclude != 0).to_sparse()
    require_room(shape[0] * k * (8 + dtype.itemsize), f"kneighbors with k={k}")
    sparse = suits_sparse_search(Q.blocks, X.blocks) and (X.is_sparse or Q.is_sparse)
    search = NeighbourSearch(
        k, metric == "cosine", sparse, _exponent([X] if alone else [X, Q]), dtype
    )
    with progress.tasks("Searching") as hooks:
        found = dask.persist(*neighbours(search, Q.blocks, X.blocks, excluded.blocks), **hooks)
    distances, indices = (labelled(array, Q.axes[0].read()) for array in found)
    return distances, indices


def _as_rows(queries: Any) -> Matrix:
    return as_operand(queries, 0)[0] if getattr(queries, "ndim", 2) == 1 else asmatrix(queries)


def _exponent(matrices: list[Matrix]) -> int:
    """That of a power of two which is above every value, and whose inverse is finite."""
    largest = np.max(dask.compute(*(reductions.norm(x.blocks, "max") for x in matrices)))
    if not np.isfinite(largest):
        raise InputError(f"kneighbors needs finite values, but met {largest}; see np.nan_to_num")
    return max(math.frexp(largest)[1], np.finfo(float).minexp)
