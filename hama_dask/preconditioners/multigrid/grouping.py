"""How a level's unknowns are grouped: as scalars, or by nodes with a near null space."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ...operators.vector import IndexMap, Vector
from . import nodes
from .aggregates import aggregate
from .prolongation import Prolongation

Array = np.ndarray
# The smoother alone deals with a row whose diagonal is this many times all the rest.
DOMINANT = 5
# Passes of pairing. Scalars get aggregates of 8, and coarse nodes of 4, which converge far better.
_SCALAR_PASSES, _NODE_PASSES = 3, 2
# The least strength of a pair. Its inverse bounds the condition number of a two-level cycle. It is
# lower where the matrix is not Hermitian, since a row then shows only half of each coupling.
_STRONG = {True: 1 / 5, False: 1 / 6}


class Grouped(NamedTuple):
    """Of some consecutive unknowns of one part."""

    P: Prolongation
    #: PᴴAP, where finding P gave that too.
    coarse: sp.csr_array | None
    #: The next level's near null space.
    vectors: Array | None


@dataclass
class Grouping:
    #: The unknowns of a node, and whether nodes are runs of global indices; see ``find_nodes``.
    node_size: int = 1
    by_index: bool = True
    #: The near null space, a vector in each column. None stands for the translations.
    vectors: Vector | None = None
    passes: int = _SCALAR_PASSES
    #: The least strength of a pair.
    least: float = 0.0

    @classmethod
    def finest(
        cls, index_map: IndexMap, samples: list[sp.csr_array], given: Vector | None, hermitian: bool
    ) -> "Grouping":
        """From the first rows and columns of each part, and vectors in rows. Communicates."""
        votes = index_map.comm.total(
            nodes.node_size_votes, Vector(samples, index_map), index_map.indices
        )
        votes[:, :2], most = 0, 0.7 * index_map.size
        by_index = bool(votes[0].max() < most)
        size = int(votes[int(by_index)].argmax()) if votes.max() >= most else 1
        width = size if given is None else len(given[0])
        # The next level gets about a seventh of the unknowns.
        passes = max(2, round(math.log2(7 * width / size)))
        vectors = given and index_map.make(np.transpose, given)
        return cls(size, by_index, vectors, passes, _STRONG[hermitian])

    @property
    def scalar(self) -> bool:
        return self.node_size == 1 and self.vectors is None

    def following(self, vectors: list[Array | None], index_map: IndexMap) -> "Grouping":
        """That of the next level, given each part's ``Grouped.vectors``."""
        if self.scalar:
            return Grouping(least=self.least)
        handed = Vector((own for own in vectors if own is not None), index_map)
        width = handed[0].shape[1]
        return Grouping(width, True, handed, _NODE_PASSES if width > 1 else _SCALAR_PASSES)

    def group(
        self, A: sp.csr_array, diagonal: Array, left_out: Array, indices: Array,
        vectors: Array | None, hint: dict[str, Any],
    ) -> Grouped:  # fmt: skip
        """``hint`` holds the aggregates of a matrix with this pattern, or else gets ours."""
        old: Prolongation | None = hint.get("groups")
        if old is not None and not np.array_equal(old.aggregates < 0, left_out):
            old = None
        if self.scalar and old is not None and A.dtype.kind != "c":  # Phases follow the values.
            return Grouped(old, None, None)
        if self.scalar:
            hint["groups"], coarse = aggregate(A, diagonal, left_out, self.passes, self.least)
            if hint["groups"].count > 0.7 * len(diagonal):  # Weak aggregates are better than none.
                hint["groups"], coarse = aggregate(A, diagonal, left_out, self.passes, 0.0)
            return Grouped(hint["groups"], coarse, None)
        layout = indices, self.node_size, self.by_index
        found = nodes.find_nodes(A, *layout)
        hint["groups"] = old or nodes.aggregate_nodes(A, diagonal, left_out, found, self.passes)
        if vectors is None:
            vectors = nodes.translations(found, *layout)
        vectors = vectors.astype(np.result_type(vectors, A.dtype), copy=False)
        P, handed = nodes.fit(hint["groups"], vectors, diagonal)
        return Grouped(P, None, handed)
