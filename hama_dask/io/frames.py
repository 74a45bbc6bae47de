"""Edges from the columns of a pandas or Dask DataFrame."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask
import numpy as np

from ..errors import InputError
from ..kernels.text.names import Names
from ..shuffle.entries import batch_length
from .columns import Chosen, edge_columns
from .text.edges import Edges

#: What ``edge_columns`` calls each kind of dtype that is not text.
KINDS = {"i": "integers", "u": "integers", "f": "reals", "b": "reals"}


def is_frame(obj: Any) -> bool:
    return hasattr(obj, "columns") and hasattr(obj, "dtypes") and hasattr(obj, "iloc")


def column_names(frame: Any) -> list[str]:
    """Empty for a column that has only a number."""
    return [name if isinstance(name, str) else "" for name in frame.columns]


def edge_readers(frame: Any, chosen: Chosen, ids: str | None) -> tuple[list[Callable], bool, int]:
    """Functions that each give some of the edges, whether vertices are names, and the bytes."""
    kinds = [_kind(dtype) for dtype in frame.dtypes]
    try:
        at = list(edge_columns(column_names(frame), [KINDS.get(k, "text") for k in kinds], chosen))
    except ValueError as error:
        raise InputError(str(error)) from None
    ends, weights = {kinds[k] for k in at[:2]}, {kinds[k] for k in at[2:]}
    if not (ends <= set("iu" if ids == "integers" else "iuO") and weights <= set("biuf")):
        raise InputError(
            f"the ends of edges must be {ids or 'integers or names'}, and weights real numbers, "
            f"but the columns hold {', '.join(str(frame.dtypes.iloc[k]) for k in at)}"
        )
    named, frame = ids == "names" or "O" in ends, frame.iloc[:, at]
    if dask.is_dask_collection(frame):
        return [partial(_edges, part) for part in frame.to_delayed()], named, 1 << 40
    frame, step = frame.copy(), 4 * batch_length()
    parts = (frame.iloc[top : top + step] for top in range(0, len(frame), step))
    return [partial(_edges, part) for part in parts], named, 24 * len(frame)


def _kind(dtype: Any) -> str:
    categories = getattr(dtype, "categories", None)
    return (dtype if categories is None else categories.dtype).kind.replace("U", "O")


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
    ids = np.asarray(column)
    if int(ids.max(initial=0)) >> 63:
        raise InputError("an id is 2**63 or more; pass ids='names'")
    return ids.astype(np.int64)
