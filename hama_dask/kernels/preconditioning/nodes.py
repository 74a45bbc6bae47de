"""The loops for systems with several unknowns at each point."""

from typing import Any

import numpy as np

from ..jit import fusing_kernel, kernel
from .strips import Spans, span

Array = np.ndarray
u64 = np.uint64
# What is left of a column after orthogonalising is rounding below this share of its squared length.
_DEPENDENT = 1e-22


@kernel
def hash_columns(strip: int, cuts: Array, rows: Spans, keys: Array) -> None:
    """Rows get equal keys if they have the same columns, in any order."""
    starts, ends, columns, _ = rows
    first, last = span(cuts, strip)
    for i in range(first, last):
        key = u64(0)
        for k in range(u64(starts[i]), u64(ends[i])):
            mixed = (u64(columns[k]) + u64(1)) * u64(0x9E3779B97F4A7C15)
            key += (mixed ^ (mixed >> u64(29))) * u64(0xBF58476D1CE4E5B9) >> u64(1)
        keys[i] = key


@kernel
def lead_nodes(
    strip: int, cuts: Array, rows: Spans, keys: Array, leaders: Array, tallies: Array
) -> None:
    """An unknown's leader is the first of its neighbours to have its key."""
    starts, ends, columns, _ = rows
    first, last = span(cuts, strip)
    led = 0
    for i in range(first, last):
        leader: Any = i
        for k in range(u64(starts[i]), u64(ends[i])):
            j = u64(columns[k])
            leader = min(leader, j if keys[j] == keys[i] else i)
        leaders[i], led = leader, led + int(leader == i)
    tallies[strip] = led


@kernel
def make_laplacian(
    strip: int, cuts: Array, starts: Array, ends: Array, values: Array, degrees: Array, alone: Array
) -> None:
    """Turn rows that start with their diagonal entry into a graph's, whose weights are the squares.

    ``degrees`` gets the new diagonal, with 1 for 0. ``alone`` tells which rows had no entries.
    """
    first, last = span(cuts, strip)
    for a in range(first, last):
        degree, top = 0.0, u64(starts[a])
        for k in range(top + u64(1), u64(ends[a])):
            values[k] = -(values[k] ** 2)
            degree -= values[k]
        alone[a], degrees[a] = values[top] == 0, degree if degree > 0 else 1.0
        values[top] = degree


@fusing_kernel
def orthonormalise(
    batch: int, batches: Array, starts: Array, members: Array, given: Array, sizes: Array,
    vectors: Array, out: Array,
) -> None:  # fmt: skip
    """Factor each aggregate's rows of ``given`` as QR, where Qᴴ·diag(sizes)·Q = I.

    Q goes to ``vectors`` and R to ``out``. A column that adds nothing to those before it gets 0.
    """
    width = vectors.shape[1]
    for a in range(batches[batch], batches[batch + 1]):
        own, top = members[starts[a] : starts[a + 1]], a * width
        for c in range(width):
            before = 0.0
            for i in own:
                vectors[i, c] = given[i, c] * np.sqrt(sizes[i])
                before += abs(vectors[i, c]) ** 2
            for earlier in range(2 * c):  # Twice, as one pass leaves too much after cancellation.
                e, product = earlier % c, vectors.dtype.type(0)
                for i in own:
                    product += np.conj(vectors[i, e]) * vectors[i, c]
                for i in own:
                    vectors[i, c] -= product * vectors[i, e]
                out[top + e, c] += product
            after = 0.0
            for i in own:
                after += abs(vectors[i, c]) ** 2
            length = np.sqrt(after) if after > _DEPENDENT * before else 0.0
            out[top + c, c] = length
            for i in own:
                vectors[i, c] = vectors[i, c] / length if length else 0
        for i in own:
            for c in range(width):
                vectors[i, c] /= np.sqrt(sizes[i])
