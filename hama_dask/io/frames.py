"""Edges from the columns of a pandas or Dask DataFrame."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import dask
import numpy as np

from ..errors import InputError
from ..kernels.text.names import Names
from ..shuffle.entries import batch_length
from .columns import Chosen
from .edge_source import Edges, EdgeSource, signed_ids, typed_edge_columns

# A lazy frame's size is not known, so it counts as too large to be read at once.
_LAZY_BYTES = 1 << 40
# Of two ids and a weight.
_EDGE_BYTES = 24
# A task takes this many batches of a frame in memory, since it has no text to hold beside them.
_BATCHES = 4


def is_frame(obj: Any) -> bool:
    return hasattr(obj, "columns") and hasattr(obj, "dtypes") and hasattr(obj, "iloc")


def frame_source(frame: Any, chosen: Chosen, ids: str | None) -> EdgeSource:
    # A column that has only a number counts as unnamed.
    names = [name if isinstance(name, str) else "" for name in frame.columns]
    try:
        at, named = typed_edge_columns(names, list(map(_value_dtype, frame.dtypes)), chosen, ids)
    except ValueError as error:
        raise InputError(str(error)) from None
    frame = frame.iloc[:, list(at)]
    if dask.is_dask_collection(frame):
        parts, nbytes = frame.to_delayed(), _LAZY_BYTES
    else:
        frame, step = frame.copy(), _BATCHES * batch_length()
        parts = [frame.iloc[top : top + step] for top in range(0, len(frame), step)]
        nbytes = _EDGE_BYTES * len(frame)
    return EdgeSource(None, [partial(_edges, part) for part in parts], named, nbytes)


def _value_dtype(dtype: Any) -> Any:
    categories = getattr(dtype, "categories", None)
    return dtype if categories is None else categories.dtype


def _edges(part: Any, names: Names | None) -> Iterator[Edges]:
    part = part.compute(scheduler="synchronous") if dask.is_dask_collection(part) else part
    if len(gaps := part.columns[part.isna().any()]):
        raise InputError(f"the column {gaps[0]!r} has missing values; drop or fill them first")
    source, target, *weight = (part.iloc[:, k] for k in range(part.shape[1]))
    yield _ids(source, names), _ids(target, names), *(x.to_numpy(float) for x in weight)


def _ids(column: Any, names: Names | None) -> np.ndarray:
    if names is not None:
        codes, distinct = column.factorize()
        return names.numbers_of(map(str, distinct))[codes]
    try:
        return signed_ids(np.array(column))
    except ValueError as error:
        raise InputError(str(error)) from None
