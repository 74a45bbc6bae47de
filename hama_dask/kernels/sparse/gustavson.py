"""The loops of the sparse product, with sorted output.

Gustavson's method: row i of C is summed in a dense accumulator, from the rows of B that row i of
A names. ``sums``, ``seen`` and ``bits`` are all zero between rows.
"""

from typing import Any, TypeAlias

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..jit import inlined_kernel
from ..prefetch import prefetch
from ..views import ONE, ZERO, Csr

Index: TypeAlias = np.uint64
# A word of a bitmap has 64 bits: the shift to its number, and the mask of a place in it.
_SIX, _LOW = Index(6), Index(63)
_UNRELATED = Index(2)
# A row of C is tested for being half full only if C is this narrow, or the row of A this long.
_NARROW, _LONG = 1 << 17, 64
# How many entries ahead the start of a row of B is fetched, and the row itself.
_FAR, _NEAR = Index(16), Index(6)


@inlined_kernel
def product_rows(
    a: Csr,
    b: Csr,
    barred: Csr | None,
    c: Csr,
    first: int,
    floor: float | None,
    heap: np.ndarray,
    sums: np.ndarray,
    seen: np.ndarray,
    found: np.ndarray,
    bits: np.ndarray,
    follows: np.ndarray,
) -> int:
    """Write rows of ``c`` from ``first`` on, and give the row that did not fit, or the height.

    With a ``floor``, a row keeps only its ``len(heap)`` largest values that are not below it. The
    entries of ``barred`` are left out.
    """
    indptr, indices, data = c
    at, count, moved, known = Index(indptr[first]), ZERO, ZERO, False
    width = Index(len(sums))
    for i in range(Index(first), Index(len(indptr) - 1)):
        shift = _shift(a, b, i, follows) if known else _UNRELATED
        if shift != _UNRELATED:  # As in meshes: the row above gives the columns, in order.
            _add_rows(a, b, i, sums)
            _clear(barred, i, sums)
            moved += shift
        else:
            moved = ZERO
            could_fill = width < _NARROW or a[0][i + ONE] - a[0][i] > _LONG
            full = could_fill and _flops(a, b, i) > width >> ONE
            if full:
                _add_rows(a, b, i, sums)
                count = _scan(sums, found)
            else:
                count = _add_and_list_rows(a, b, i, sums, seen, found)
            _clear(barred, i, sums)
            known = not full and floor is None
            if floor is not None:
                count = _keep_best(sums, seen, found, count, floor, heap)
            if not full or floor is not None:
                _sort(seen, found, count, bits, width)
        if at + count > len(data):
            for s in range(count):
                sums[found[s] + moved] = 0
            return int(np.int64(i))
        for s in range(count):
            j = found[s] + moved
            value = sums[j]
            sums[j] = 0
            indices[at], data[at] = j, value
            at += Index(value != 0)
        indptr[i + ONE] = at
    return len(indptr) - 1


@inlined_kernel
def _clear(barred: Csr | None, i: Index, sums: np.ndarray) -> None:
    if barred is not None:
        for p in range(barred[0][i], barred[0][i + ONE]):
            sums[barred[1][p]] = 0


@inlined_kernel
def _follows(indptr: np.ndarray, indices: np.ndarray, i: Index, shift: Index) -> bool:
    """Whether row i has the pattern of the row above, moved right by ``shift``."""
    start, length = Index(indptr[i]), Index(indptr[i + ONE] - indptr[i])
    if start - indptr[i - ONE] != length:
        return False
    for p in range(start, start + length):  # noqa: SIM110  Numba has no all() of a generator
        if indices[p] != indices[p - length] + shift:
            return False
    return True


@inlined_kernel
def _shift(a: Csr, b: Csr, i: Index, follows: np.ndarray) -> Index:
    """By how much, 0 or 1, row i of the product has the pattern above it moved to the right.

    ``follows`` remembers ``_follows`` for the rows of B: 0 not asked, 1 yes, 2 no.
    """
    indptr, indices, _ = a
    above, start, stop = Index(indptr[i - ONE]), Index(indptr[i]), Index(indptr[i + ONE])
    if start == stop or start - above != stop - start:
        return _UNRELATED
    shift = Index(indices[start]) - Index(indices[above])
    if shift > ONE or not _follows(indptr, indices, i, shift):
        return _UNRELATED
    if shift == ONE:
        for p in range(start, stop):
            k = Index(indices[p])
            if follows[k] == 0:
                follows[k] = 1 if _follows(b[0], b[1], k, ONE) else 2
            if follows[k] == 2:
                return _UNRELATED
    return shift


@inlined_kernel
def _flops(a: Csr, b: Csr, i: Index) -> Index:
    total = ZERO
    for p in range(a[0][i], a[0][i + ONE]):
        k = Index(a[1][p])
        total += b[0][k + ONE] - b[0][k]
    return total


@inlined_kernel
def _add_rows(a: Csr, b: Csr, i: Index, sums: np.ndarray) -> None:
    indptr, indices, data = b
    for p in range(a[0][i], a[0][i + ONE]):
        k, x = Index(a[1][p]), a[2][p]
        for q in range(indptr[k], indptr[k + ONE]):
            sums[indices[q]] += x * data[q]


@inlined_kernel
def _add_and_list_rows(
    a: Csr, b: Csr, i: Index, sums: np.ndarray, seen: np.ndarray, found: np.ndarray
) -> Index:
    """As ``_add_rows``, and list the columns touched in ``found``, marked in ``seen``."""
    indptr, indices, data = b
    count, last = ZERO, Index(len(a[1])) - ONE
    for p in range(Index(a[0][i]), Index(a[0][i + ONE])):
        prefetch(indptr, a[1][min(p + _FAR, last)])
        soon = indptr[a[1][min(p + _NEAR, last)]]
        prefetch(indices, soon)
        prefetch(data, soon)
        prefetch(data, soon + _NEAR)
        k, x = Index(a[1][p]), a[2][p]
        for q in range(indptr[k], indptr[k + ONE]):
            j = indices[q]
            sums[j] += x * data[q]
            found[count] = j  # No branch: it would be mispredicted half of the time.
            count += ONE - seen[j]
            seen[j] = 1
    return count


@inlined_kernel
def _scan(sums: np.ndarray, found: np.ndarray) -> Index:
    count = ZERO
    for j in range(Index(len(sums))):
        found[count] = j
        count += Index(sums[j] != 0)
    return count


@inlined_kernel
def _sort(
    seen: np.ndarray, found: np.ndarray, count: Index, bits: np.ndarray, width: Index
) -> None:
    """Sort distinct columns in linear time, through a bitmap with two summaries above it."""
    middle = (width >> _SIX) + ONE
    top = middle + (middle >> _SIX) + ONE
    if not count:
        return
    low, high = width, ZERO
    for s in range(count):
        j = Index(found[s])
        seen[j] = 0
        u, v = j >> _SIX, j >> _SIX >> _SIX
        bits[u] |= ONE << (j & _LOW)
        bits[middle + v] |= ONE << (u & _LOW)
        low, high = min(low, v), max(high, v)
    close = high - low < count  # Marking the whole range is then less work than each column.
    for s in range(high + ONE - low if close else count):
        v = low + s if close else Index(found[s]) >> _SIX >> _SIX
        bits[top + (v >> _SIX)] |= ONE << (v & _LOW)
    at = ZERO
    for word in range(low >> _SIX, (high >> _SIX) + ONE):
        w = Index(word)
        vs, bits[top + w] = bits[top + w], 0
        while vs:
            v = (w << _SIX) + Index(trailing_zeros(vs))
            vs &= vs - ONE
            us, bits[middle + v] = bits[middle + v], 0
            while us:
                u = (v << _SIX) + Index(trailing_zeros(us))
                us &= us - ONE
                js, bits[u] = bits[u], 0
                while js:
                    found[at] = (u << _SIX) + Index(trailing_zeros(js))
                    js &= js - ONE
                    at += ONE


@inlined_kernel
def _worse(sums: np.ndarray, j: Index, other: Index) -> Any:
    """The order of ``top_k``: ties go to the left."""
    x, y = sums[j], sums[other]
    return x < y or (x == y and j > other)


@inlined_kernel
def _keep_best(
    sums: np.ndarray,
    seen: np.ndarray,
    found: np.ndarray,
    count: Index,
    floor: float,
    heap: np.ndarray,
) -> Index:
    """Leave only the best columns in ``found``, and clear the sums of the others."""
    size, kept, bar = len(heap), 0, floor
    crowded = count > size
    for s in range(count):
        j = found[s]
        value, seen[j] = sums[j], 0
        if not value >= bar or value == 0:  # This drops NaN too.
            sums[j] = 0
        elif kept < size:  # The worst column rises to the root.
            at = kept
            while crowded and at > 0 and _worse(sums, j, heap[(at - 1) // 2]):
                heap[at] = heap[(at - 1) // 2]
                at = (at - 1) // 2
            heap[at] = j
            kept += 1
        elif _worse(sums, j, heap[0]):
            sums[j] = 0
        else:
            sums[heap[0]] = 0
            at, child = 0, 1
            while child < size:
                child += child + 1 < size and _worse(sums, heap[child + 1], heap[child])
                if _worse(sums, j, heap[child]):
                    break
                heap[at] = heap[child]
                at, child = child, 2 * child + 1
            heap[at] = j
            bar = sums[heap[0]]
    for at in range(kept):
        found[at] = heap[at]
    return Index(kept)


@inlined_kernel
def masked_rows(a: Csr, b: Csr, mask: Csr, slots: np.ndarray, out: np.ndarray) -> None:
    """Add the product's value at entry p of the mask to ``out[p]``. ``slots`` starts as zeros."""
    indptr, indices, data = b
    for i in range(Index(len(a[0]) - 1)):
        start, stop = Index(mask[0][i]), Index(mask[0][i + ONE])
        if start == stop:
            continue
        for p in range(start, stop):
            slots[mask[1][p]] = p + ONE
        for p in range(a[0][i], a[0][i + ONE]):
            k, x = Index(a[1][p]), a[2][p]
            for q in range(indptr[k], indptr[k + ONE]):
                slot = slots[indices[q]]
                if slot > start:  # Slots of earlier rows are all lower.
                    out[slot - ONE] += x * data[q]
