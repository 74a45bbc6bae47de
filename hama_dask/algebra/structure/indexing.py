"""``A[key]``, with NumPy's meanings."""

from typing import Any

import dask.array as da
import numpy as np

from ...blocks.grid import Blocks
from ..arguments import PositionError, parse_index
from ..layout.convert import to_vector
from .select import pick, select


def both_axes(key: Any) -> list[Any]:
    """An index of the rows and one of the columns."""
    axes = [at for at in (key if isinstance(key, tuple) else (key,)) if at is not ...]
    if len(axes) > 2:
        raise PositionError(f"a matrix takes at most 2 indices, not {len(axes)}")
    rest = [slice(None)] * (2 - len(axes))
    return rest + axes if isinstance(key, tuple) and key and key[0] is ... else axes + rest


def index(blocks: Blocks, axes: list[Any]) -> tuple[Blocks, Any, Any] | da.Array:
    """If both axes are kept, a matrix and its rows and columns. If not, a dask array."""
    shapes: list[tuple[int, ...]] = [getattr(at, "shape", ()) for at in axes]
    crossed = len(shapes[0]) == len(shapes[1]) == 2 and shapes[0][1] == shapes[1][0] == 1
    if crossed:  # as np.ix_ gives them
        axes = [at.ravel() for at in axes]
    rows, columns = map(parse_index, axes, blocks.shape, ("row", "column"))
    if not crossed and not any(isinstance(at, slice) for at in axes):
        return _entries(blocks, rows, columns)
    down, across = (slice(at, at + 1) if isinstance(at, int) else at for at in (rows, columns))
    chosen = select(blocks, down, across)
    line = isinstance(rows, int) or isinstance(columns, int)
    return to_vector("take-line", chosen) if line else (chosen, down, across)


def _entries(blocks: Blocks, rows: Any, columns: Any) -> da.Array:
    try:
        pairs = np.broadcast_arrays(rows, columns)
    except ValueError as error:
        raise PositionError(
            f"{len(rows)} rows and {len(columns)} columns do not pair up; "
            "for every row with every column, use A[np.ix_(rows, columns)]"
        ) from error
    values = pick(blocks, pairs[0].ravel(), pairs[1].ravel())
    return values if pairs[0].ndim else values[0]
