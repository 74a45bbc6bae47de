"""The sweeps of a multigrid cycle, for one vector or for a panel of several.

Within a strip the matrix is D(I - L - U); see ``splitting``. Of a Hermitian matrix only L is
stored, and ``upper`` is None: a sweep then gathers along each row of L, and scatters along it too.

Starting from zero, a forward sweep reads only L, and its residual is DUx. So a whole cycle, with
the residual that goes to the next level, reads the matrix twice.

Rows are short, so the loops over them cost more than their sums. Each row therefore has at least a
fixed number of entries, padded with zeros, and the compiler unrolls the loop over those.
"""

from typing import Any

import numpy as np

from ..formats.panels import zero_of
from ..jit import fusing_kernel, inlined_fusing_kernel
from ..lanes import items
from .splitting import Seam, Triangle
from .strips import span

Array = np.ndarray
u64 = np.uint64


@inlined_fusing_kernel
def _row(triangle: Triangle, strip: int, i: Any) -> tuple[Any, ...]:
    """The columns and values of row i's fixed entries, and the range of its further ones.

    As tuples they stay in registers, where the compiler would read an array again after each store.
    """
    pointers, columns, values, least = triangle
    start = u64(pointers[i + u64(strip)])
    further = start + u64(len(least)), u64(pointers[i + u64(strip + 1)])
    return items(columns, start, least), items(values, start, least), further


@inlined_fusing_kernel
def _gather(triangle: Triangle, row: tuple[Any, ...], x: Any, total: Any) -> Any:
    """``total`` plus the row times x."""
    _, columns, values, least = triangle
    first_columns, first_values, (k, end) = row
    for c in range(len(least)):
        total += first_values[c] * x[first_columns[c]]
    while k < end:
        total, k = total + values[k] * x[columns[k]], k + u64(1)
    return total


@inlined_fusing_kernel
def _scatter(triangle: Triangle, row: tuple[Any, ...], value: Any, y: Any) -> None:
    """Add ``value`` times the conjugate of the row to y."""
    _, columns, values, least = triangle
    first_columns, first_values, (k, end) = row
    for c in range(len(least)):
        y[first_columns[c]] += np.conj(first_values[c]) * value
    while k < end:
        y[columns[k]] += np.conj(values[k]) * value
        k += u64(1)


@fusing_kernel
def forward(
    strip: int, cuts: Array, d: Array, lower: Triangle, upper: Triangle | None, r: Any, x: Any,
    rest: Any,
) -> None:  # fmt: skip
    """Sweep from x = 0. ``rest`` gets the residual, but for the seam's share."""
    (first, last), zero = span(cuts, strip), zero_of(x)
    if first < last:
        x[first] = zero  # The first row's padding reads this.
    for i in range(first, last):
        row = _row(lower, strip, i)
        x[i] = value = _gather(lower, row, x, (1 / d[i]) * r[i])
        if upper is None:
            rest[i] = zero
            _scatter(lower, row, d[i] * value, rest)
    if upper is not None:
        for i in range(first, last):
            rest[i] = d[i] * _gather(upper, _row(upper, strip, i), x, zero)


@fusing_kernel
def backward(
    strip: int, cuts: Array, d: Array, lower: Triangle, upper: Triangle | None, r: Any, x: Any,
    rest: Any,
) -> None:  # fmt: skip
    """Sweep x towards the solution for r + ``rest``. ``rest`` gets the change in x."""
    first, last = span(cuts, strip)
    for back in range(last - first):
        i = last - u64(1) - back
        row = _row(lower, strip, i)
        total = _gather(lower, row, x, zero_of(x))
        if upper is None:
            scaled = (r[i] + d[i] * total) + rest[i]
            _scatter(lower, row, scaled, rest)
            total = (1 / d[i]) * scaled
        else:
            total = _gather(upper, _row(upper, strip, i), x, total + (1 / d[i]) * (r[i] + rest[i]))
        rest[i], x[i] = total + -1.0 * x[i], total


@fusing_kernel
def times_triangle(strip: int, cuts: Array, d: Array, triangle: Triangle, x: Any, y: Any) -> None:
    """y ← D·triangle·x."""
    first, last = span(cuts, strip)
    for i in range(first, last):
        y[i] = d[i] * _gather(triangle, _row(triangle, strip, i), x, zero_of(x))


@fusing_kernel
def add_seam(strip: int, cuts: Array, seam: Seam, x: Any, y: Any) -> None:
    """y ← y + seam·x. The strips are of the seam's own list of rows."""
    rows, pointers, columns, values = seam
    first, last = span(cuts, strip)
    for at in range(first, last):
        total = y[rows[at]]
        for k in range(u64(pointers[at]), u64(pointers[at + u64(1)])):
            total += values[k] * x[columns[k]]
        y[rows[at]] = total
