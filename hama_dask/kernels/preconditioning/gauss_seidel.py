"""The sweeps of a multigrid cycle, for one vector or for a panel of several.

The matrix is D(I - L - U). A triangle is CSR without the diagonal. Of a Hermitian matrix only L is
stored, and ``upper`` is None: a sweep then gathers along each row of L, and scatters along it too.

Starting from zero, a forward sweep reads only L, and its residual is DUx. So a whole cycle, with
the residual that goes to the next level, reads the matrix twice.

Rows are short, so the loops over them cost more than their sums. Each row therefore has at least a
fixed number of entries, padded with zeros, and the compiler unrolls the loop over those.
"""

from typing import Any

import numpy as np

from ..formats.panels import zero_of
from ..jit import fusing_kernel, inlined_fusing_kernel, kernel
from ..lanes import items

Array = np.ndarray
#: Row pointers, columns and values, with unsigned indices; and a tuple that is as long as the
#: shortest row, since the compiler knows a tuple's length.
Triangle = tuple[Array, Array, Array, tuple[int, ...]]
u64 = np.uint64


@kernel
def survey_rows(
    indptr: Array, indices: Array, data: Array, diagonal: Array, sums: Array, lower: Array
) -> None:
    """Each row's diagonal entry, the sum of the others' sizes, and its entries in L."""
    for i in range(u64(len(diagonal))):
        own, others, count = data.dtype.type(0), 0.0, u64(0)
        for k in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
            j = u64(indices[k])
            count += u64(j < i)
            own = data[k] if j == i else own
            others += 0.0 if j == i else abs(data[k])
        diagonal[i], sums[i], lower[i] = own, others, count


@kernel
def take_triangle(
    indptr: Array,
    indices: Array,
    data: Array,
    diagonal: Array,
    used: Array,
    below: bool,
    out: Triangle,
) -> None:
    """Fill L or U with the ``used`` columns. Its arrays need one spare place."""
    pointers, columns, values, least = out
    at = u64(0)
    for i in range(u64(len(diagonal))):
        first, factor = at, -1 / diagonal[i]
        for k in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
            j = u64(indices[k])
            columns[at], values[at] = j, factor * data[k]
            at += u64((j < i if below else j > i) & used[j])
        while at < first + u64(len(least)):
            # Padding lies a little way off, where it waits for nothing that was just written.
            away = np.int64(at - first) + 8
            columns[at] = (
                max(np.int64(i) - away, 0) if below else min(np.int64(i) + away, len(used) - 1)
            )
            values[at], at = 0, at + u64(1)
        pointers[i + u64(1)] = at
        # A sweep has only just written the nearest unknown, so that one is needed last.
        for k in range(first, at):
            if u64(columns[k]) == (i - u64(1) if below else i + u64(1)):
                last = at - u64(1)
                columns[k], columns[last] = columns[last], columns[k]
                values[k], values[last] = values[last], values[k]


@inlined_fusing_kernel
def _row(triangle: Triangle, i: Any) -> tuple[Any, ...]:
    """The columns and values of row i's fixed entries, and the range of its further ones.

    As tuples they stay in registers, where the compiler would read an array again after each store.
    """
    pointers, columns, values, least = triangle
    start = u64(pointers[i])
    further = start + u64(len(least)), u64(pointers[i + u64(1)])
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
def forward(d: Array, lower: Triangle, upper: Triangle | None, r: Any, x: Any, rest: Any) -> None:
    """Sweep from x = 0. ``rest`` gets the residual."""
    zero = zero_of(x)
    if len(d):
        x[0] = zero  # The first row's padding reads this.
    for i in range(u64(len(d))):
        row = _row(lower, i)
        x[i] = value = _gather(lower, row, x, (1 / d[i]) * r[i])
        if upper is None:
            rest[i] = zero
            _scatter(lower, row, d[i] * value, rest)
    if upper is not None:
        times_triangle(d, upper, x, rest)


@fusing_kernel
def times_triangle(d: Array, triangle: Triangle, x: Any, y: Any) -> None:
    """y ← D·triangle·x."""
    for i in range(u64(len(d))):
        y[i] = d[i] * _gather(triangle, _row(triangle, i), x, zero_of(x))


@fusing_kernel
def backward(d: Array, lower: Triangle, upper: Triangle | None, r: Any, x: Any, rest: Any) -> None:
    """Sweep x towards the solution for r + ``rest``. ``rest`` gets the change in x."""
    for back in range(len(d)):
        i = u64(len(d) - 1 - back)
        row = _row(lower, i)
        total = _gather(lower, row, x, zero_of(x))
        if upper is None:
            scaled = (r[i] + d[i] * total) + rest[i]
            _scatter(lower, row, scaled, rest)
            total = (1 / d[i]) * scaled
        else:
            total = _gather(upper, _row(upper, i), x, total + (1 / d[i]) * (r[i] + rest[i]))
        rest[i], x[i] = total + -1.0 * x[i], total


@fusing_kernel
def add_border(rows: Array, block: tuple[Array, Array, Array], ghosts: Any, y: Any) -> None:
    """y[rows] ← y[rows] + block·ghosts."""
    pointers, columns, values = block
    for at in range(len(rows)):
        total = y[rows[at]]
        for k in range(u64(pointers[at]), u64(pointers[at + 1])):
            total += values[k] * ghosts[columns[k]]
        y[rows[at]] = total


@fusing_kernel
def restrict(aggregates: Array, weights: Array | None, size: int, rest: Any, coarse: Any) -> None:
    """coarse ← Pᴴ·rest, and rest ← 0. See ``Prolongation``."""
    zero = zero_of(rest)
    for at in range(u64(size)):
        coarse[at] = zero
    for i in range(u64(len(aggregates))):
        if aggregates[i] >= 0:
            if weights is None:
                coarse[u64(aggregates[i])] += rest[i]
            else:
                first = u64(aggregates[i] * weights.shape[1])
                for c in range(u64(weights.shape[1])):
                    coarse[first + c] += np.conj(weights[i, c]) * rest[i]
        rest[i] = zero


@fusing_kernel
def prolong(aggregates: Array, weights: Array | None, coarse: Any, x: Any) -> None:
    """x ← x + P·coarse."""
    for i in range(u64(len(aggregates))):
        if aggregates[i] >= 0:
            if weights is None:
                x[i] += coarse[u64(aggregates[i])]
            else:
                first, total = u64(aggregates[i] * weights.shape[1]), x[i]
                for c in range(u64(weights.shape[1])):
                    total += weights[i, c] * coarse[first + c]
                x[i] = total
