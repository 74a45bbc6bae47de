"""Who owns each vector entry.

After Bisseling and Meesen, "Communication balancing in parallel sparse matrix-vector
multiplication", ETNA 21 (2005). The words are those of the fan-out: the owner of a line that λ
parts hold sends λ - 1 words, and each other holder receives one. The fan-in is its mirror image.
"""

import numpy as np
import scipy.sparse as sp

from ..kernels.jit import kernel
from .sharing import Sharing

Array = np.ndarray
# The most passes of improvement. They end sooner once one gains nothing.
_PASSES = 10


def free_owners(lines: Sharing, count: int, home: Array | None) -> Array:
    """Owners for a vector that no other need match: local bound, greedy, then single moves."""
    owner, counts = _sole_holders(lines), lines.counts
    shared = np.flatnonzero(counts > 1)
    if len(shared):
        shared = shared[np.argsort(counts[shared], kind="stable")]
        ones = np.ones(len(lines.parts), bool)
        table = sp.csr_array((ones, lines.parts, lines.indptr), (len(owner), count))[shared]
        by_part = table.tocsc()
        chosen = np.full(len(shared), -1, np.int32)
        sends, receives = np.zeros(count, np.int64), np.diff(by_part.indptr).astype(np.int64)
        state = table.indptr, table.indices, chosen, sends, receives
        _local_bound(*state, by_part.indptr, by_part.indices, np.zeros((4, count), np.int64))
        _greedy(*state)
        for _ in range(_PASSES):
            if not _improve(*state):
                break
        # Lines that every part holds are alike, so each part may as well own a stretch of them.
        chosen[np.searchsorted(counts[shared], count) :].sort()
        owner[shared] = chosen
    return _place_empty(owner, count, home)


def shared_owners(
    rows: Sharing, columns: Sharing, count: int, home: Array | None, diagonal: Array | None
) -> Array:
    """One owner for both u_i and v_i: a part in row i and column i, or failing that in either.

    On a grid, the part of the ``diagonal`` place stands in for one in both. That may cost a word,
    but any other would send messages across the grid, and so from every part to every other.
    """
    # Where one phase could be empty, as the fan-in of row blocks, keep it so.
    if rows.volume > columns.volume:
        rows, columns = columns, rows
    owner = _sole_holders(rows)
    if diagonal is not None:
        np.copyto(owner, diagonal, where=(rows.counts > 0) & (columns.counts > 0))
    if (owner < 0).any():
        owner = np.where(rows.counts, owner, _sole_holders(columns))
        if ((owner < 0) & (rows.counts + columns.counts > 0)).any():
            words, member = np.zeros((2, 2, count), np.int64), np.zeros(count, np.int64)
            _shared(rows.indptr, rows.parts, columns.indptr, columns.parts, owner, words, member)
    return _place_empty(owner, count, home)


def _sole_holders(lines: Sharing) -> Array:
    owner = np.full(len(lines.indptr) - 1, -1, np.int32)
    if len(lines.parts):
        _sole(lines.indptr, lines.parts, owner)
    return owner


def _place_empty(owner: Array, count: int, home: Array | None) -> Array:
    """Lines without entries cost no words. They go ``home``, or are shared out evenly."""
    empty = owner < 0
    if home is not None:
        return np.where(empty, home, owner) if empty.any() else owner
    boundaries = -(-np.arange(count + 1) * np.count_nonzero(empty) // count)
    owner[empty] = np.repeat(np.arange(count, dtype=owner.dtype), np.diff(boundaries))
    return owner


@kernel
def _sole(indptr: Array, parts: Array, owner: Array) -> None:
    for line in range(len(owner)):
        first = parts[np.uint64(min(indptr[line], len(parts) - 1))]
        owner[line] = first if indptr[line + 1] - indptr[line] == 1 else -1


@kernel
def _local_bound(
    indptr: Array, parts: Array, owner: Array, sends: Array, receives: Array,
    part_ptr: Array, part_lines: Array, plans: Array,
) -> None:  # fmt: skip
    # Part p plans to own the unowned lines of part_lines[head[p]:end[p]], cheapest first. With
    # them it would send planned[p] words and receive bound[p].
    head, end, planned, bound = plans[0], plans[1], plans[2], plans[3]
    for p in range(len(sends)):
        head[p] = end[p] = part_ptr[p]
        bound[p] = receives[p]
    while True:
        taker = -1
        for p in range(len(sends)):
            while end[p] < part_ptr[p + 1]:
                line = part_lines[end[p]]
                if owner[line] < 0:
                    cost = indptr[line + 1] - indptr[line] - 1
                    if planned[p] + cost >= bound[p]:
                        break
                    planned[p] += cost
                    bound[p] -= 1
                end[p] += 1
            if planned[p] > sends[p] and (taker < 0 or bound[p] > bound[taker]):
                taker = p
        if taker < 0:
            return
        while owner[part_lines[head[taker]]] >= 0:
            head[taker] += 1
        line = part_lines[head[taker]]
        cost = indptr[line + 1] - indptr[line] - 1
        owner[line] = taker
        sends[taker] += cost
        receives[taker] -= 1
        for p in parts[indptr[line] : indptr[line + 1]]:
            if p != taker and end[p] > part_ptr[p] and line <= part_lines[end[p] - 1]:
                planned[p] -= cost
                bound[p] += 1


@kernel
def _greedy(indptr: Array, parts: Array, owner: Array, sends: Array, receives: Array) -> None:
    for line in range(len(owner) - 1, -1, -1):  # Those that send most go first.
        if owner[line] < 0:
            best = parts[indptr[line]]
            for p in parts[indptr[line] : indptr[line + 1]]:
                if (sends[p], -receives[p]) < (sends[best], -receives[best]):
                    best = p
            owner[line] = best
            sends[best] += indptr[line + 1] - indptr[line] - 1
            receives[best] -= 1


@kernel
def _improve(indptr: Array, parts: Array, owner: Array, sends: Array, receives: Array) -> bool:
    moved = False
    for line in range(len(owner)):
        cost = indptr[line + 1] - indptr[line] - 1
        for q in parts[indptr[line] : indptr[line + 1]]:
            p = owner[line]
            a, b = max(sends[p], receives[p]), max(sends[q], receives[q])
            c, d = max(sends[p] - cost, receives[p] + 1), max(sends[q] + cost, receives[q] - 1)
            if q != p and (max(c, d), c + d) < (max(a, b), a + b):
                owner[line] = q
                sends[p], receives[p] = sends[p] - cost, receives[p] + 1
                sends[q], receives[q] = sends[q] + cost, receives[q] - 1
                moved = True
    return moved


@kernel
def _shared(
    row_ptr: Array, row_parts: Array, column_ptr: Array, column_parts: Array,
    owner: Array, words: Array, member: Array,
) -> None:  # fmt: skip
    # words[side, 0] counts a part's words as an owner, and words[side, 1] as a holder. Lines
    # whose owner is settled go first, so that the free choices can even the load out.
    for settled in (True, False):
        for i in range(len(owner)):
            holders = row_ptr[i + 1] - row_ptr[i] + column_ptr[i + 1] - column_ptr[i]
            if holders < 2 or (owner[i] >= 0) != settled:  # A lone holder is the owner.
                continue
            sides = (
                row_parts[row_ptr[i] : row_ptr[i + 1]],
                column_parts[column_ptr[i] : column_ptr[i + 1]],
            )
            for side in range(2):
                for p in sides[side]:
                    member[p] += 1 << side
            best, least = owner[i], (1, 0)
            for side in range(0 if settled else 2):
                for p in sides[side]:
                    load = 0
                    for s in range(2):
                        held = member[p] >> s & 1
                        load += max(words[s, 0, p] + len(sides[s]) - held, words[s, 1, p])
                    score = (-1 if member[p] == 3 else 0, load)
                    if score < least:
                        best, least = p, score
            owner[i] = best
            for side in range(2):
                for p in sides[side]:
                    member[p] = 0
                    if p != best:
                        words[side, 0, best] += 1
                        words[side, 1, p] += 1
