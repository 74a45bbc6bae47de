"""The sweeps of a multigrid cycle, for one vector or for a panel of several.

The matrix is D(I - L - U). A triangle is CSR without the diagonal. Of a Hermitian matrix only L is
stored, and ``upper`` is None: a sweep then gathers along each row of L, and scatters along it too.

Starting from zero, a forward sweep reads only L, and its residual is DUx. So a whole cycle, with
the residual that goes to the next level, reads the matrix twice.
"""

from typing import Any

import numpy as np

from .jit import fusing_kernel, kernel
from .panels import zero_of

Array = np.ndarray
#: Row pointers, columns and values, with unsigned indices.
Triangle = tuple[Array, Array, Array]
u64 = np.uint64


@kernel
def survey_rows(
    indptr: Array, indices: Array, data: Array, diagonal: Array, sums: Array, lower: Array
) -> None:
    """Each row's diagonal entry and the sum of the others' sizes; and L's row pointers."""
    count = u64(0)
    for i in range(u64(len(diagonal))):
        own, others = data.dtype.type(0), 0.0
        for k in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
            j = u64(indices[k])
            count += u64(j < i)
            own = data[k] if j == i else own
            others += 0.0 if j == i else abs(data[k])
        diagonal[i], sums[i], lower[i + u64(1)] = own, others, count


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
    pointers, columns, values = out
    at = u64(0)
    for i in range(u64(len(diagonal))):
        first, factor = at, -1 / diagonal[i]
        for k in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
            j = u64(indices[k])
            columns[at], values[at] = j, factor * data[k]
            at += u64((j < i if below else j > i) & used[j])
        pointers[i + u64(1)] = at
        # A sweep has only just written the nearest unknown, so that one is needed last.
        for k in range(first, at):
            if u64(columns[k]) == (i - u64(1) if below else i + u64(1)):
                last = at - u64(1)
                columns[k], columns[last] = columns[last], columns[k]
                values[k], values[last] = values[last], values[k]


@fusing_kernel
def forward(d: Array, lower: Triangle, upper: Triangle | None, r: Any, x: Any, rest: Any) -> None:
    """Sweep from x = 0. ``rest`` gets the residual."""
    pointers, columns, values = lower
    zero, end = zero_of(x), u64(0)
    for i in range(u64(len(d))):
        start, end = end, u64(pointers[i + u64(1)])
        value = (1 / d[i]) * r[i]
        for k in range(start, end):
            value += values[k] * x[columns[k]]
        x[i] = value
        if upper is None:
            rest[i], value = zero, d[i] * value
            for k in range(start, end):
                rest[columns[k]] += np.conj(values[k]) * value
    if upper is not None:
        times_triangle(d, upper, x, rest)


@fusing_kernel
def times_triangle(d: Array, triangle: Triangle, x: Any, y: Any) -> None:
    """y ← D·triangle·x."""
    pointers, columns, values = triangle
    for i in range(u64(len(d))):
        total = zero_of(x)
        for k in range(u64(pointers[i]), u64(pointers[i + u64(1)])):
            total += values[k] * x[columns[k]]
        y[i] = d[i] * total


@fusing_kernel
def backward(d: Array, lower: Triangle, upper: Triangle | None, r: Any, x: Any, rest: Any) -> None:
    """Sweep x towards the solution for r + ``rest``. ``rest`` gets the change in x."""
    pointers, columns, values = lower
    for back in range(len(d)):
        i = u64(len(d) - 1 - back)
        start, end = u64(pointers[i]), u64(pointers[i + u64(1)])
        total = zero_of(x)
        for k in range(start, end):
            total += values[k] * x[columns[k]]
        if upper is None:
            scaled = (r[i] + d[i] * total) + rest[i]
            for k in range(start, end):
                rest[columns[k]] += np.conj(values[k]) * scaled
            total = (1 / d[i]) * scaled
        else:
            total += (1 / d[i]) * (r[i] + rest[i])
            for k in range(u64(upper[0][i]), u64(upper[0][i + u64(1)])):
                total += upper[2][k] * x[upper[1][k]]
        rest[i], x[i] = total + -1.0 * x[i], total


@fusing_kernel
def add_border(rows: Array, block: Triangle, ghosts: Any, y: Any) -> None:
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
