"""Incomplete LU with no fill (Saad, Iterative Methods for Sparse Linear Systems, 10.3).

A ≈ (I + L)·D·(I + U). Each triangle is CSR with sorted rows and unsigned indices.
"""

from typing import Any

import numpy as np

from ..jit import fusing_kernel, kernel

Array = np.ndarray
# A row of U this many times longer than the row that it updates is searched, not walked.
# Otherwise one full row and column would take quadratic time.
_LOPSIDED = 16


@kernel
def count_triangles(indptr: Array, indices: Array, lower: Array, upper: Array) -> None:
    """Fill in the index pointers of the two triangles."""
    for i in range(len(indptr) - 1):
        below = above = 0
        for k in range(indptr[i], indptr[i + 1]):
            below += indices[k] < i
            above += indices[k] > i
        lower[i + 1], upper[i + 1] = lower[i] + below, upper[i] + above


@kernel
def _look_up(i: int, wanted: Array, value: Any, right: Array, values: Array, work: Array) -> None:
    """Take ``value`` times a row of U from ``work``, in column i and the ``wanted`` ones only."""
    for k in range(len(wanted) + 1):
        column = wanted[k] if k < len(wanted) else i
        low, high = 0, len(right) - 1
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if right[middle] < column else (low, middle)
        if right[low] == column and (column != i or k == len(wanted)):
            work[column] -= value * values[low]


@kernel
def factor(
    indptr: Array, indices: Array, data: Array, shift: float, tiny: float, definite: bool,
    lower: Array, left: Array, l_values: Array, upper: Array, right: Array, u_values: Array,
    inverse: Array, work: Array,
) -> bool:  # fmt: skip
    """Factor A with each diagonal entry grown by ``shift`` times its row's largest.

    ``inverse`` gets 1/D. Pivots below ``tiny`` times the row's largest entry are replaced by
    it. If ``definite``, gives False when a pivot falls that low or changes sign.
    """
    for i in range(len(indptr) - 1):
        size, work[i] = 0.0, 0
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            work[np.uint64(indices[k])] = data[k]
            size = max(size, abs(data[k]))
        sign = -1.0 if work[i].real < 0 else 1.0
        size = size or 1.0
        work[i] += sign * shift * size
        own = abs(work[i])
        # Fill lands in places of ``work`` that this row never reads.
        entry = np.uint64(indptr[i])
        for at in range(np.uint64(lower[i]), np.uint64(lower[i + 1])):
            j = np.uint64(indices[entry])
            value = work[j]
            left[at], l_values[at] = j, value * inverse[j]
            first, last = np.uint64(upper[j]), np.uint64(upper[j + np.uint64(1)])
            entry += np.uint64(1)
            if last - first > _LOPSIDED * (indptr[i + 1] - indptr[i]):
                span = slice(first, last)
                _look_up(
                    i, indices[entry : indptr[i + 1]], value, right[span], u_values[span], work
                )
                continue
            for m in range(first, last):
                work[right[m]] -= value * u_values[m]
        pivot = work[i]
        if definite and own and not sign * pivot.real > tiny * own:
            return False
        if not abs(pivot) > tiny * (own or size):
            pivot = sign * size
        inverse[i] = 1 / pivot
        entry = np.uint64(indptr[i + 1] - (upper[i + 1] - upper[i]))
        for at in range(np.uint64(upper[i]), np.uint64(upper[i + 1])):
            j = np.uint64(indices[entry])
            right[at], u_values[at] = j, work[j] * inverse[i]
            entry += np.uint64(1)
    return True


@fusing_kernel
def substitute(
    lower: Array, left: Array, l_values: Array, upper: Array, right: Array, u_values: Array,
    inverse: Array, r: Any, z: Any,
) -> None:  # fmt: skip
    """z ← (I + U)⁻¹·D⁻¹·(I + L)⁻¹·r, for a vector or a panel."""
    for i in range(len(inverse)):
        total = r[i]
        for k in range(np.uint64(lower[i]), np.uint64(lower[i + 1])):
            total -= l_values[k] * z[left[k]]
        z[i] = total
    for back in range(len(inverse)):
        row = np.uint64(len(inverse) - 1 - back)
        total = inverse[row] * z[row]
        # Farthest first: the nearest entry is the one that was written last.
        first, at = np.uint64(upper[row]), np.uint64(upper[row + np.uint64(1)])
        while at > first:
            at -= np.uint64(1)
            total -= u_values[at] * z[right[at]]
        z[row] = total
