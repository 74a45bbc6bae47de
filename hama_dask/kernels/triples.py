"""CSR rows from pieces of triples in any order, in two passes and with no temporary copies."""

import numpy as np

from .jit import kernel

Array = np.ndarray


@kernel
def count_inside(rows: Array, columns: Array, width: int, counts: Array) -> int:
    """Count each row's entries within ``len(counts)`` × ``width``. Gives those outside both."""
    beyond = 0
    for k in range(len(rows)):
        if rows[k] >= len(counts):
            beyond += columns[k] >= width
        elif columns[k] < width:
            counts[np.uint64(rows[k])] += 1
    return beyond


@kernel
def place_inside(
    rows: Array, columns: Array, values: Array, width: int, cursor: Array, indices: Array,
    data: Array,
) -> None:  # fmt: skip
    """Put the entries that were counted at their rows' cursors."""
    for k in range(len(rows)):
        if rows[k] < len(cursor) and columns[k] < width:
            row = np.uint64(rows[k])
            at = np.uint64(cursor[row])
            cursor[row] += 1
            indices[at], data[at] = columns[k], values[k]
