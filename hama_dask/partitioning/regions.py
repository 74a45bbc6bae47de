"""Compact regions of a square matrix's rows, for meshes that are cut into many parts.

Regions grow by small clumps of rows: pairs, pairs of those, and so on, as multigrid's aggregates
are. Grown row by row, a region of a regular grid has slanting faces that cut through its cubes.
Aggregates then come out ragged all through the part, and multigrid takes 1.7 times the steps.
"""

import numpy as np

from ..kernels.jit import kernel
from ..kernels.views import frozen
from .layout import Layout
from .pattern import Pattern
from .propagation import grow

Array = np.ndarray
# Passes of pairing, and the rows that a part needs for them. Three give the cubes of a solid grid,
# and six those of the next level too, which convection needs. Each part keeps at least 128 clumps,
# so that the parts balance. The smallest grow row by row, which sends the fewest words.
_PASSES = {6: 8192, 3: 1024, 0: 0}


def grown_rows(pattern: Pattern, parts: int) -> Layout:
    indptr = pattern.indptr.astype(np.int64)
    columns = frozen(pattern.columns.astype(np.int32, copy=False))
    clump_of = np.arange(pattern.height, dtype=np.int32)
    for _ in range(max(n for n, rows in _PASSES.items() if pattern.height >= rows * parts)):
        starts, members = _members(clump_of)
        pair_of, counted_by, links = np.full((3, len(starts) - 1), -1, np.int32)
        _pair(indptr, columns, clump_of, starts, members, counted_by, links, pair_of)
        clump_of = pair_of[clump_of]
    weights = np.bincount(clump_of, np.diff(indptr)).astype(np.int64)
    # Each row is a net, which joins the clumps of its columns.
    part_of = grow(indptr, clump_of[columns], *_members(clump_of), weights, parts)
    return Layout(parts, part_of[clump_of])


def _members(clump_of: Array) -> tuple[Array, Array]:
    """Clump c has the rows ``members[starts[c]:starts[c + 1]]``."""
    starts = np.append(0, np.bincount(clump_of).cumsum())
    return starts, np.argsort(clump_of, kind="stable").astype(np.int32)


@kernel
def _pair(
    indptr: Array, columns: Array, clump_of: Array, starts: Array, members: Array,
    counted_by: Array, links: Array, pair_of: Array,
) -> None:  # fmt: skip
    """Each clump in turn takes the free one that it has most entries in; of equals, the first."""
    pairs = 0
    for own in range(len(pair_of)):
        if pair_of[own] >= 0:
            continue
        pair_of[own], best, most = pairs, own, 0
        for row in members[starts[own] : starts[own + 1]]:
            for k in range(indptr[row], indptr[row + 1]):
                other = clump_of[columns[k]]
                if pair_of[other] < 0:
                    links[other] = links[other] + 1 if counted_by[other] == own else 1
                    counted_by[other] = own
                    if links[other] > most or (links[other] == most and other < best):
                        best, most = other, links[other]
        pair_of[best] = pairs
        pairs += 1
