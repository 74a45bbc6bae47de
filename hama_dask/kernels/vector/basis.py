"""Sweeps over many vectors, held one a row. Each row is read once, four side by side.

In ``project`` and ``subtract``, the rows may be padded beyond the length of w.
"""

import numpy as np

from ..formats.panels import square
from ..jit import summing_kernel
from ..python_strips import map_stretches
from ..rowwise import rowwise
from ..team import launch, strip_count, strip_range

Array = np.ndarray
# Entries of each vector that are worked on together, so that the shared ones stay in cache.
_STRETCH = 4096


def project(rows: Array, count: int, w: Array) -> Array:
    """The products of the first ``count`` rows with the last of them, and then with w."""
    strips = strip_count(len(w))
    return launch(_project, strips, strips, rows, count, w, np.empty(0, np.result_type(w, float)))


def components(rows: Array, x: Array) -> Array:
    """The product of each row's conjugate with x; or with each row of x, which gives a column."""
    found = map_stretches(lambda span: rows[:, span] @ x[..., span].conj().T, *rows.shape[::-1])
    return np.sum(found, axis=0).conj()


def subtract(rows: Array, weights: Array, w: Array) -> float:
    """w ← w - Σ weights[i]·rows[i]. Gives ‖w‖². A row whose weight is 0 is not read."""
    strips = strip_count(len(w))
    return launch(_subtract, strips, strips, rows, weights.nonzero()[0], weights, w)


@summing_kernel
def _project(strip: int, strips: int, rows: Array, count: int, x: Array, like: Array) -> Array:
    last, out = count - 1, np.zeros((2, count), like.dtype)
    first, end = strip_range(strip, strips, len(x))
    for start in range(first, end, _STRETCH):
        span = slice(start, min(start + _STRETCH, end))
        v, w = rows[last][span], x[span]
        for i in range(0, count, 4):
            a, b = rows[i][span], rows[min(i + 1, last)][span]
            c, d = rows[min(i + 2, last)][span], rows[min(i + 3, last)][span]
            av = bv = cv = dv = aw = bw = cw = dw = rows.dtype.type(0)
            for k in range(len(w)):
                p, q, r, s = np.conj(a[k]), np.conj(b[k]), np.conj(c[k]), np.conj(d[k])
                av, bv, cv, dv = av + p * v[k], bv + q * v[k], cv + r * v[k], dv + s * v[k]
                aw, bw, cw, dw = aw + p * w[k], bw + q * w[k], cw + r * w[k], dw + s * w[k]
            for j in range(min(4, count - i)):
                out[0, i + j] += (av, bv, cv, dv)[j]
                out[1, i + j] += (aw, bw, cw, dw)[j]
    return out


@summing_kernel
def _subtract(strip: int, strips: int, rows: Array, used: Array, weights: Array, w: Array) -> float:
    first, end = strip_range(strip, strips, len(w))
    last, total, zero = len(used) - 1, 0.0, w.dtype.type(0)
    # Backwards, since what ``project`` read last is still in cache.
    for start in range(first + (end - first - 1) // _STRETCH * _STRETCH, first - 1, -_STRETCH):
        span = slice(start, min(start + _STRETCH, end))
        out = w[span]
        for i in range(0, last + 1, 4):
            a, b = rows[used[i]][span], rows[used[min(i + 1, last)]][span]
            c, d = rows[used[min(i + 2, last)]][span], rows[used[min(i + 3, last)]][span]
            p, q = weights[used[i]], weights[used[i + 1]] if i + 1 <= last else zero
            r = weights[used[i + 2]] if i + 2 <= last else zero
            s = weights[used[i + 3]] if i + 3 <= last else zero
            for k in range(len(out)):
                out[k] -= p * a[k] + q * b[k] + r * c[k] + s * d[k]
        for k in range(len(out)):
            total += square(out[k])
    return total


@rowwise("w", "u", "v")
@summing_kernel
def subtract_two(weights: Array, u: Array, v: Array, w: Array) -> float:
    """w ← weights[2]·w - weights[0]·u - weights[1]·v. Gives ‖w‖²."""
    a, b, c, total = weights[0], weights[1], weights[2].real, 0.0
    for k in range(len(w)):
        value = c * w[k] - a * u[k] - b * v[k]
        w[k] = value
        total += square(value)
    return total


def rotate(rows: Array, mixing: Array) -> None:
    """Replace the first rows by mixingᵀ·rows, in place."""
    count, kept = mixing.shape
    weights = np.ascontiguousarray(mixing.T, rows.dtype)

    def turn(span: slice) -> None:
        rows[:kept, span] = weights @ rows[:count, span]

    map_stretches(turn, rows.shape[1], count)


def as_columns(rows: Array) -> Array:
    """A copy, made by the team."""
    columns = np.empty(rows.shape[::-1], rows.dtype)
    map_stretches(lambda span: np.copyto(columns[span], rows[:, span].T), *columns.shape)
    return columns


def as_rows(columns: Array, order: Array) -> Array:
    """A copy of the columns in this order, made by the team."""
    rows = np.empty((len(order), len(columns)), columns.dtype)
    map_stretches(lambda span: np.copyto(rows[:, span], columns[span].T[order]), *columns.shape)
    return rows
