"""What set-up does with a matrix as plain rows."""

import numpy as np

from ..jit import fusing_kernel, kernel
from ..rowwise import rowwise
from .strips import Spans, span

Array = np.ndarray
u64 = np.uint64
# Jacobi's method smooths best with a weight of about two thirds.
_DAMPING = 0.7


@fusing_kernel
def multiply(strip: int, cuts: Array, rows: Spans, x: Array, y: Array) -> None:
    """y ← Ax."""
    starts, ends, columns, values = rows
    first, last = span(cuts, strip)
    for i in range(first, last):
        total = y.dtype.type(0)
        for k in range(u64(starts[i]), u64(ends[i])):
            total += values[k] * x[columns[k]]
        y[i] = total


@kernel
def scale(
    strip: int, cuts: Array, rows: Spans, left: Array, right: Array | None, out: Array
) -> None:
    """``out`` gets the values, each times its row's factor and its column's."""
    starts, ends, columns, values = rows
    first, last = span(cuts, strip)
    for i in range(first, last):
        for k in range(u64(starts[i]), u64(ends[i])):
            value = left[i] * values[k]
            out[k] = value if right is None else value * right[columns[k]]


@kernel
def select(
    strip: int, cuts: Array, rows: Spans, left: Array, right: Array, diagonal: Array, tops: Array,
    out: tuple[Array, Array, Array],
) -> None:  # fmt: skip
    """As ``scale``, but into CSR arrays with no zeros, from a strip's entry of ``tops`` on.

    A row whose factor is zero gets its entry of ``diagonal``, unless that array is empty. If the
    CSR arrays are, ``tops`` gets the strip's number of entries instead.
    """
    starts, ends, indices, data = rows
    (first, last), (pointers, columns, values) = span(cuts, strip), out
    at = u64(tops[strip])
    for i in range(first, last):
        if left[i] == 0 and len(diagonal):
            if len(pointers):
                columns[at], values[at] = i, diagonal[i]
            at += u64(1)
        for k in range(u64(starts[i]), u64(starts[i] if left[i] == 0 else ends[i])):
            value = left[i] * data[k] * right[indices[k]]
            if value != 0:
                if len(pointers):
                    columns[at], values[at] = indices[k], value
                at += u64(1)
        if len(pointers):
            pointers[i + u64(1)] = at
    if not len(pointers):
        tops[strip] = at


@rowwise("sizes", "image", "v")
@kernel
def relax_positive(sizes: Array, image: Array, v: Array) -> None:
    """A damped Jacobi step on Av = 0, given Av, which keeps v positive by at most halving it."""
    for i in range(len(v)):
        v[i] = max(v[i] - _DAMPING * image[i] / sizes[i], 0.5 * v[i])
