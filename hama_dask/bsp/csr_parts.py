"""A layout that costs nothing to make, for traversals, which read each entry about once.

Encoding the entries and decoding them again would make a traversal four to nine times as slow.
Each part is a stretch of CSR rows as they stand, with global column numbers, and borrows every
column that it does not own. So it suits only sparse exchanges, and takes a few numbers a vertex.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task

from ..algebra.layout.rechunk import row_blocks
from ..blocks.graphs import constant
from ..blocks.grid import Blocks
from ..blocks.ranges import spans
from ..blocks.sizes import balanced_chunks, even_chunks, quantile_chunks
from ..kernels.sparse.csr import block_nbytes, index_dtype
from ..partitioning.distribution import Cost, imbalance_of
from ..partitioning.plan import Halo, Outline
from ..partitioning.selection import Selection
from .operator import Operator
from .part import Part
from .placement import assign, worker_threads
from .staged_graph import StagedGraph, may_block


@dataclass
class CsrPart(Part):
    """It has no pieces, and so no product."""

    block: Any = None
    top: int = 0

    def as_rows(self) -> tuple[sp.csr_array, int]:
        return self.block, self.top

    @property
    def nbytes(self) -> int:
        return block_nbytes(self.block)


def lay_out_as_csr(blocks: Blocks, parts: int) -> Operator:
    """A sparse square matrix of at least one row, in at most ``parts`` parts."""
    with may_block():
        n = blocks.shape[0]
        if blocks.whole is not None:
            heights = balanced_chunks(blocks.whole.indptr, parts)
        elif (blocks := row_blocks(blocks)).nnz is None:
            heights = even_chunks(n, parts)
        else:
            weight = np.cumsum([0, *(blocks.nnz.sum(axis=1) + blocks.chunks[0])])
            heights = quantile_chunks(np.array(blocks.boundaries[0]), weight, parts)
        staged, count = StagedGraph(blocks.graph), len(heights)
        homes = [] if staged.client is None else assign([()] * count, worker_threads(staged.client))
        nodes = (
            Task(None, _part, blocks.region(rows), constant(heights), p)
            for p, rows in enumerate(spans(heights))
        )
        refs = staged.stage("part", nodes, homes)
        loads, sizes = zip(
            *staged.run(refs, [Task(None, _facts, ref) for ref in refs]), strict=True
        )
        staged.keep_only(refs)
    # The cost of a dense vector bounds that of any frontier.
    words = n * (count - 1)
    others = [[q for q in range(count) if q != p] for p in range(count)]
    own, alone = [[p] for p in range(count)], [list[int]() for _ in range(count)]
    rows = Outline(heights, True, list(heights), own, alone, alone)
    return Operator(
        shape=blocks.shape,
        dtype=blocks.dtype,
        sparse=True,
        shared=True,
        scheme="csr",
        cost=Cost(words, words, 0, count * (count - 1), imbalance_of(loads), max(loads)),
        loads=list(loads),
        nbytes=sum(sizes),
        streamed=False,
        overhead=4 * n * (count + 1),
        staged=staged,
        parts=refs,
        chunks={"u": [], "v": []},
        outlines={"u": rows, "v": Outline(heights, True, list(heights), own, others, others)},
        layouts={"u": rows.new_token(), "v": rows.new_token()},
    )


def _part(block: sp.csr_array, heights: tuple[int, ...], number: int) -> CsrPart:
    n, size, top = sum(heights), heights[number], sum(heights[:number])
    every = np.arange(n, dtype=index_dtype(n))
    others = [q for q in range(len(heights)) if q != number]
    lent = Selection(every[:size], dict.fromkeys(others, slice(0, size)))
    lenders = dict(zip(others, spans([heights[q] for q in others]), strict=True))
    borrowed = Selection(np.concatenate([every[:top], every[top + size :]]), lenders)
    owned, nothing = every[top : top + size], Selection(every[:0], {})
    u, v = Halo(owned, nothing, nothing, None), Halo(owned, lent, borrowed, None)
    return CsrPart(u, v, [], {}, None, None, block.dtype, block=block, top=top)


def _facts(part: CsrPart) -> tuple[int, int]:
    return part.block.nnz, part.nbytes
