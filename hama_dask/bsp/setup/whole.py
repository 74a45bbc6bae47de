"""Set-up of one part, from a sparse matrix that this process has in memory.

No entry changes hands, so there is no layout to choose and no task to run.
"""

import numpy as np
import scipy.sparse as sp

from ...blocks.heap import release_freed
from ...kernels.formats.choice import suits_tiles
from ...kernels.sparse.ordering import inverse, permuted_rows
from ...kernels.sparse.strips import balanced_cuts, sort_rows
from ...kernels.team import team
from ...kernels.vector.elementwise import counting
from ...operators.vector import Side
from ...partitioning.census import Census
from ...partitioning.pattern import Pattern, Renumbering, reorder
from ...partitioning.plan import Halo, Outline
from ...partitioning.selection import Selection
from ...partitioning.stretches import stretch_cost
from ..operator import Operator, layout_tokens
from ..part import Part
from ..staged_graph import StagedGraph
from .assembly import Recipe, assemble_stretch
from .plain_part import PlainPart
from .search import Disorder, Request
from .trial import SIDES

Array = np.ndarray


def lay_out_whole(block: sp.csr_array, request: Request, recipe: Recipe) -> Operator:
    staged, outlines, chunks = StagedGraph(local=True), dict[Side, Outline](), dict[Side, list]()
    with team(recipe.threads):
        ordering = _ordering(block, request)
        part = _part(block, ordering, recipe)
        for side, size in zip(SIDES, block.shape, strict=True):
            outlines[side] = Outline((size,), not ordering.found, [size], [[0]], [[]], [[]])
            chunks[side] = []
            if ordering.found:
                every = Selection(counting(0, size, block.indices.dtype), {0: slice(0, size)})
                chunks[side] = staged.hold("plan-chunk", [every])
    if ordering.found or not isinstance(part, PlainPart):
        release_freed(block.data.nbytes + block.indices.nbytes)
    return Operator(
        shape=block.shape,
        dtype=block.dtype,
        sparse=True,
        shared=request.shared,
        scheme="reordered rows" if ordering.local and request.scheme == "auto" else "rows",
        cost=stretch_cost([block.nnz], [{}]),
        loads=[block.nnz],
        nbytes=part.nbytes,
        overhead=4 * sum(block.shape),
        streamed=False,
        staged=staged,
        parts=staged.hold("build-part", [part]),
        chunks=chunks,
        outlines=outlines,
        layouts=layout_tokens(outlines, request.shared),
        reordered=ordering.found,
        threads=recipe.threads,
    )


def _ordering(block: sp.csr_array, request: Request) -> Renumbering:
    disorder = Disorder(request, block.shape, block.nnz, parts=1)
    if not disorder.possible or not disorder.pays_to_mend(census := Census.sampled(block, 0)):
        return Renumbering()
    found = reorder(Pattern.of(block), disorder.narrow)
    return found if found.local or disorder.scattered(census) else Renumbering()


def _part(block: sp.csr_array, ordering: Renumbering, recipe: Recipe) -> Part:
    (height, width), index = block.shape, block.indices.dtype
    u, ranks = _halo(height, ordering.rows, index)
    v, ranks = (u, ranks) if height == width else _halo(width, ordering.columns, index)
    if ordering.found:
        block = permuted_rows(block, u.owned, ranks, sort=ordering.local)
    # Scattered rows go to tiles, which need no sorting and are several times faster than CSR.
    scattered = suits_tiles(block.indptr, block.indices, width)
    if ordering.found and not (ordering.local or scattered):
        sort_rows(block, balanced_cuts(block.indptr, recipe.threads))
    rows = [(block.indptr, block.indices, block.data)]
    if recipe.plain and not scattered:
        return PlainPart.of(recipe, u, v, rows)
    return assemble_stretch(recipe, u, v, slice(0, width), rows)


def _halo(size: int, order: Array | None, index: np.dtype) -> tuple[Halo, Array]:
    """Of a part that owns everything; and the place of each entry in that order."""
    nothing = Selection(np.empty(0, index), {})
    if order is None:
        return Halo(owned := counting(0, size, index), nothing, nothing, None), owned
    ranks = inverse(order := order.astype(index, copy=False))
    return Halo(order, nothing, nothing, Selection(ranks, {0: slice(0, size)})), ranks
