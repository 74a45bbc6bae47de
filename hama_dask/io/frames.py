"""Triples or edges from the columns of a pandas or Dask DataFrame."""

import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task

from ..blocks.budget import allowance, require
from ..blocks.graphs import constant, deferred, new_name
from ..errors import InputError
from ..kernels.text.names import Names
from ..shuffle.entries import batch_length
from .file import Location
from .triples import Ids, Listing, TripleBatch
from .vocabulary import as_ids

_FRAME = Location(None, "", "the DataFrame")
_NAMES = "rows", "cols", "values"
# A lazy frame's size is not known, so it counts as too large to be read at once.
_LAZY_BYTES = 1 << 40
# Of two ids and a weight.
_EDGE_BYTES = 24
# A task takes this many batches of a frame in memory, since it has no text to hold beside them.
_BATCHES = 4
# Reading a partition from Parquet took three to five times its bytes.
_COPIES = 4
# The share of the budget for partitions that are being loaded. Entries on their way have the rest.
_LOADING_SHARE = 0.4
# This process's semaphore for each number of partitions that may be loaded at once.
_turns: dict[int, threading.Semaphore] = {}


def is_frame(obj: Any) -> bool:
    return hasattr(obj, "columns") and hasattr(obj, "dtypes") and hasattr(obj, "iloc")


def plain_dtype(dtype: Any) -> Any:
    """That of a column's values, or of its categories."""
    categories = getattr(dtype, "categories", None)
    return dtype if categories is None else categories.dtype


def side_by_side(series: Sequence[Any]) -> Any:
    """One Dask frame of Series whose partitions match, whatever their indexes are."""
    import dask.dataframe as dd

    meta = [(name, column.dtype) for name, column in zip(_NAMES, series, strict=True)]
    options = {"meta": meta, "align_dataframes": False, "enforce_metadata": False}
    return dd.map_partitions(_joined, *series, **options)


def _joined(*series: Any) -> Any:
    import pandas

    if len(set(map(len, series))) > 1:
        raise InputError("the partitions of rows, cols and values differ in length")
    return pandas.DataFrame({k: x.array for k, x in zip(_NAMES, series, strict=True)}, copy=False)


def frame_listing(frame: Any, axes: Sequence[Ids], dtype: np.dtype) -> Listing:
    """The columns are the ids of rows and of columns, and any values, which get this ``dtype``."""
    read = partial(_batches, axes, dtype)
    if not dask.is_dask_collection(frame):
        frame, step = frame.copy(), _BATCHES * batch_length()
        parts = (frame.iloc[top : top + step] for top in range(0, len(frame), step))
        readers = [constant(partial(read, part)) for part in parts]
        return Listing(_FRAME, readers, _EDGE_BYTES * len(frame), axes)
    # The last step of making a partition, such as reading it, is done in turns by our own tasks.
    frame, limit = frame.optimize(), allowance()
    turns = max(1, int(_LOADING_SHARE * limit / _need(frame.partitions[0].compute(), limit)))
    _release_arrow_memory()
    graph = HighLevelGraph.from_collections(new_name("frame"), dict(frame.__dask_graph__()))
    in_turn = constant(partial(_in_turn, turns, limit, read))
    readers = [Task(None, partial, in_turn, deferred(graph[key])) for key in frame.__dask_keys__()]
    return Listing(_FRAME, readers, _LAZY_BYTES, axes, [graph])


def _need(partition: Any, limit: int) -> int:
    need = _COPIES * int(partition.memory_usage(deep=True).sum())
    what = "a partition of this Dask frame (read smaller ones, or give the file itself)"
    require(need, limit, what)
    return max(need, 1)


def _release_arrow_memory() -> None:
    """Arrow keeps what each thread has freed, outside our budget."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()


def _in_turn(
    turns: int, limit: int, read: Callable[..., Any], load: Callable[[], Any], *wanted: Any
) -> list[TripleBatch]:
    with _turns.setdefault(turns, threading.Semaphore(turns)):
        _need(partition := load(), limit)
        batches = read(partition, *wanted)
        del partition
        _release_arrow_memory()
    return batches


def _batches(
    axes: Sequence[Ids], dtype: np.dtype, part: Any, count: int, names: Sequence[Any]
) -> list[TripleBatch]:
    """As a ``TripleReader``."""
    columns = [part.iloc[:, k] for k in range(min(count, part.shape[1]))]
    for column in columns[: 3 if len(axes) == 1 else 2]:  # A matrix may hold NaN, but not a graph.
        if column.isna().any():
            raise InputError(f"the column {column.name!r} has missing values; drop or fill them")
    options = {"na_value": np.nan} if dtype.kind == "f" else {}
    values = [column.to_numpy(dtype, **options) for column in columns[2:]]
    return [(*map(_ids, columns, (axes[0].dtype, axes[-1].dtype), names), *values)]


def _ids(column: Any, dtype: np.dtype | None, names: Names | None) -> np.ndarray:
    if names is not None:
        codes, distinct = column.factorize()
        return names.numbers_of(map(str, np.asarray(distinct).tolist()))[codes]
    try:
        return as_ids(np.array(column), dtype)
    except ValueError as error:
        raise InputError(str(error)) from None
