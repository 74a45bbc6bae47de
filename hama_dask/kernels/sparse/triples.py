"""CSR rows from pieces of triples in any order, in two passes and with no temporary copies."""

import numpy as np

from ..jit import kernel

Array = np.ndarray


@kernel
def count_inside(rows: Array, columns: Array, width: int, counts: Array) -> int:
    """Count each row's entries within ``len(counts)`` × ``width``. Gives how many lie outside."""
    outside = 0
    for k in range(len(rows)):
        if rows[k] < len(counts) and columns[k] < width:
            counts[np.uint64(rows[k])] += 1
        else:
            outside += 1
    return outside


@kernel
def take_outside(
    rows: Array, columns: Array, values: Array, height: int, width: int,
    new_rows: Array, new_columns: Array, new_values: Array,
) -> None:  # fmt: skip
    """Copy the entries that were not counted."""
    at = 0
    for k in range(len(rows)):
        if rows[k] >= height or columns[k] >= width:
            new_rows[at], new_columns[at], new_values[at] = rows[k], columns[k], values[k]
            at += 1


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
