"""How a level's unknowns are grouped: as scalars, or by nodes with a near null space."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ...kernels.preconditioning.aggregation import measure_slack
from ...kernels.preconditioning.strips import Spans, on_strips, rows_of
from ...kernels.sparse.csr import row_slice
from ...kernels.sparse.ordering import entries_of
from ...operators.vector import IndexMap, Vector
from . import nodes
from .aggregates import Pairing, aggregate
from .node_layout import node_layout
from .prolongation import Prolongation

Array = np.ndarray
# Passes of pairing. Scalars get aggregates of 8, and coarse nodes of 4, which converge far better.
_SCALAR_PASSES, _NODE_PASSES = 3, 2
# The second level gets about one unknown for this many of the first.
_COARSENING = 7
# A pair of this strength is always good enough. Its inverse bounds the condition number of a
# two-level cycle. Just under a quarter lets a square of a uniform grid join the next.
_STRONG = 0.24
# A flow weakens the couplings across it. Refusing those makes levels costlier than they are worth.
_STRONG_IN_A_FLOW = 0.19
# The rows that give a typical strength, and the entries that are read of each.
_TYPICAL_ROWS, _TYPICAL_ENTRIES = 300, 500
# Old aggregates serve until an unknown's slack changes this much. A link that fails adds about 1.
_SLACKENED = 0.3
# The rows in which mirrored entries are compared, and the share by which their phases may differ.
_SAMPLE, _SAME_PHASE = 2000, 1e-9


class Unknowns(NamedTuple):
    """Some consecutive unknowns of one part, which are grouped together."""

    block: sp.csr_array
    #: Between its strips.
    cuts: Array
    #: It has no zeros.
    diagonal: Array
    #: Whether each needs no aggregate.
    left_out: Array
    #: Their global indices, and their rows of the near null space.
    indices: Array
    vectors: Array | None


class Grouped(NamedTuple):
    """Of some ``Unknowns``."""

    P: Prolongation
    #: PᴴAP, where finding P gave that too.
    coarse: sp.csr_array | None
    #: The next level's near null space.
    vectors: Array | None


class Hint(NamedTuple):
    """What a matrix leaves for another with the same pattern."""

    groups: Prolongation
    #: Of the matrix that the groups were made for; see ``measure_slack``.
    slack: Array


@dataclass
class Grouping:
    pairing: Pairing
    #: The unknowns of a node, and whether nodes are runs of global indices; see ``find_nodes``.
    node_size: int = 1
    by_index: bool = True
    #: The near null space, a vector in each column. None stands for the translations.
    vectors: Vector | None = None

    @classmethod
    def finest(
        cls, index_map: IndexMap, samples: list[sp.csr_array], given: Vector | None, hermitian: bool
    ) -> "Grouping":
        """From the first rows and columns of each part, and vectors in rows. Communicates."""
        comm, blocks = index_map.comm, Vector(samples, index_map)
        size, by_index = node_layout(blocks)
        width = size if given is None else len(given[0])
        passes = max(2, round(math.log2(_COARSENING * width / size)))
        phases = blocks.dtype.kind == "c" and (hermitian or comm.largest(_phases_wander, blocks))
        vectors = given and index_map.make(np.transpose, given)
        least = _STRONG if hermitian else _STRONG_IN_A_FLOW
        return cls(Pairing(passes, least, bool(phases)), size, by_index, vectors)

    @property
    def scalar(self) -> bool:
        return self.node_size == 1 and self.vectors is None

    def following(self, vectors: list[Array | None], index_map: IndexMap) -> "Grouping":
        """That of the next level, given each part's ``Grouped.vectors``."""
        if self.scalar:
            return Grouping(self.pairing._replace(passes=_SCALAR_PASSES))
        handed = Vector((own for own in vectors if own is not None), index_map)
        width = handed[0].shape[1]
        return Grouping(Pairing(_NODE_PASSES if width > 1 else _SCALAR_PASSES), width, True, handed)

    def group(self, own: Unknowns, hints: dict[str, Any] | None = None, name: str = "") -> Grouped:
        """``hints[name]`` may hold a ``Hint``. If that does not fit, it gets ours."""
        rows, old = rows_of(own.block), hints.get(name) if hints else None
        # Phases follow the values, so only new aggregates have the right ones.
        if old is None or (self.scalar and self.pairing.phases) or not _fits(old, rows, own):
            old = None
        if self.scalar:
            groups, coarse = (old.groups, None) if old else self._aggregated(rows, own)
            grouped = Grouped(groups, coarse, None)
        else:
            layout, sizes = (own.indices, self.node_size, self.by_index), abs(own.diagonal)
            found, passes = nodes.find_nodes(rows, own.cuts, *layout), self.pairing.passes
            groups = (
                old.groups
                if old
                else nodes.aggregate_nodes(rows, sizes, own.left_out, found, passes)
            )
            vectors = nodes.translations(found, *layout) if own.vectors is None else own.vectors
            vectors = vectors.astype(np.result_type(vectors, own.diagonal), copy=False)
            P, handed = nodes.fit(groups, vectors, sizes)
            grouped = Grouped(P, None, handed)
        if hints is not None and old is None:
            hints[name] = Hint(groups, _slack(groups, rows, own))
        return grouped

    def _aggregated(self, rows: Spans, own: Unknowns) -> tuple[Prolongation, sp.csr_array]:
        typical = _typical_strength(own, self.pairing.phases)
        least = min(self.pairing.least, self.pairing.of_typical * typical)
        pairing = self.pairing._replace(least=least)
        return aggregate(rows, own.cuts, own.diagonal, own.left_out, pairing)


def _typical_strength(own: Unknowns, phases: bool) -> float:
    """The median, over some rows, of the strength of a row's best pair; see ``pair_up``."""
    block, diagonal = own.block, own.diagonal
    picked = np.arange(0, len(diagonal), len(diagonal) // _TYPICAL_ROWS | 1)
    picked = picked[~own.left_out[picked]]
    which, at = entries_of(block.indptr, picked, _TYPICAL_ENTRIES)
    i, j, values = picked[which], block.indices[at], block.data[at]
    links = (j != i) & (phases | ((values / diagonal[i]).real < 0))
    best = np.zeros(len(picked))
    np.fmax.at(best, which, links * (abs(values / diagonal[i]) + abs(values / diagonal[j])))
    return float(np.median(best)) if len(best) else 0.0


def _slack(groups: Prolongation, rows: Spans, own: Unknowns) -> Array:
    slack = np.empty(len(own.diagonal), np.float32)
    on_strips(measure_slack, own.cuts, rows, own.diagonal, groups.aggregates, slack)
    return slack


def _fits(old: Hint, rows: Spans, own: Unknowns) -> bool:
    """Whether old aggregates leave out the same unknowns, and hold together as they did."""
    if not np.array_equal(old.groups.aggregates < 0, own.left_out):
        return False
    return bool(abs(_slack(old.groups, rows, own) - old.slack).max(initial=0) < _SLACKENED)


def _phases_wander(block: sp.csr_array) -> float:
    """1 if mirrored entries differ in phase, beyond their signs.

    They agree where a real problem is turned by a phase, or has complex coefficients. Its smoothest
    vectors are then nearly constant.
    """
    top = max(0, (block.shape[0] - _SAMPLE) // 2)
    bottom = min(block.shape[0], top + _SAMPLE)
    sample = row_slice(block, top, bottom)[:, top:bottom]
    sample.data = np.sign(sample.data)
    turns = sample.multiply(sample.T.conj()).data
    return float(np.square(turns.imag).sum() > _SAME_PHASE * len(turns))
