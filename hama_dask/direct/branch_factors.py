"""The factors of one branch of the assembly tree, and its share of a solve.

A solve goes up the tree with L and D, and down it with U. Between branches it passes the entries
of a vector that the updates passed for the matrix. Vectors have one column, or a panel's width.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..kernels.direct import substitution
from ..kernels.direct.front import GENERAL, HERMITIAN
from ..kernels.direct.multifrontal import Output
from ..kernels.formats.panels import panels
from ..kernels.views import frozen
from ..once import once
from .factors import BlockDiagonal

Array = np.ndarray


class Links(NamedTuple):
    """The local numbers of an update's rows and columns, in the order of their labels.

    For A, a solve passes rows up the tree and columns down it; for Aᵀ, the other way round.
    """

    rows: Array
    columns: Array


class Summary(NamedTuple):
    pivots: int
    entries: int
    nbytes: int
    #: The rows of its highest front.
    highest: int
    #: The size of the smallest pivot, and whether all are 1 × 1 and positive.
    smallest: float
    positive: bool


@dataclass(eq=False)
class BranchFactors:
    #: In local numbers: the labels ``own`` and then ``others``, counted from 0.
    fronts: Output
    symmetry: int
    own: slice
    others: Array
    #: To its parent, and to each child.
    up: Links
    down: list[Links]

    @property
    def pivots(self) -> BlockDiagonal:
        return BlockDiagonal(self.fronts.diagonal, self.fronts.coupling)

    @property
    def nbytes(self) -> int:
        arrays = [*self.fronts, self.others, *self.up, *(a for pair in self.down for a in pair)]
        return sum({id(array): array.nbytes for array in arrays}.values())

    def __sizeof__(self) -> int:
        return self.nbytes

    @once
    def summary(self) -> Summary:
        pivots, highest = len(self.fronts.diagonal), int(self.fronts.heights.max(initial=0))
        entries = pivots + len(self.fronts.lower) * (2 if self.symmetry == GENERAL else 1)
        return Summary(pivots, entries, self.nbytes, highest, *self.pivots.survey())

    def forward(self, b: Array, below: list[Array], turned: bool) -> tuple[Array, Array]:
        """Gives D⁻¹L⁻¹b for its pivots, and what its parent must add. ``turned`` is for Aᵀ."""
        fronts = self.fronts
        labels, L = (fronts.columns, fronts.upper) if turned else (fronts.rows, fronts.lower)
        y = np.concatenate([b, np.zeros((len(self.others), *b.shape[1:]), b.dtype)])
        for links, change in zip(self.down, below, strict=True):
            y[links[turned]] += change
        z = np.empty((len(fronts.diagonal), *b.shape[1:]), b.dtype)
        substitution.forward(*self._as_read(labels, L), *as_panels(y, z, self._front_vector(y)))
        substitution.divide(*map(frozen, self.pivots), self.symmetry, *as_panels(z))
        return z, y[self.up[turned]]

    def scaled_noise(self, z: Array, below: list[Array], turned: bool) -> tuple[Array, Array]:
        """In place of ``forward``, this makes a solve give L⁻ᴴD^(-1/2)z."""
        return np.ascontiguousarray((z.T / np.sqrt(self.fronts.diagonal.real)).T), z[:0]

    def backward(self, z: Array, above: Array, turned: bool) -> tuple[Array, list[Array]]:
        """Gives x for its own unknowns, and for those that each child needs.

        Lᴴx = z is Lᵀx̄ = z̄, so if the matrix is Hermitian it takes and gives the conjugate of x.
        """
        fronts, count = self.fronts, self.own.stop - self.own.start
        labels, L = (fronts.rows, fronts.lower) if turned else (fronts.columns, fronts.upper)
        x = np.empty((count + len(self.others), *z.shape[1:]), z.dtype)
        x[self.up[not turned]] = above
        if self.symmetry == HERMITIAN:
            z = z.conj()
        substitution.backward(*self._as_read(labels, L), *as_panels(z, x, self._front_vector(x)))
        return x[:count], [x[links[not turned]] for links in self.down]

    def _front_vector(self, like: Array) -> Array:
        return np.empty((self.summary.highest, *like.shape[1:]), like.dtype)

    def _as_read(self, labels: Array, values: Array) -> list[Array]:
        return [frozen(x) for x in (self.fronts.widths, self.fronts.heights, labels, values)]

    def pivot_labels(self) -> tuple[Array, Array]:
        """The labels of each pivot's row and column."""
        widths, heights = self.fronts.widths, self.fronts.heights
        skipped = np.cumsum(heights - widths, dtype=np.int64) - (heights - widths)
        places = np.repeat(skipped, widths) + np.arange(len(self.fronts.diagonal))
        labels = np.concatenate([np.arange(self.own.start, self.own.stop), self.others])
        return labels[self.fronts.rows[places]], labels[self.fronts.columns[places]]


#: A branch's work on the way up the tree.
Upward = Callable[[BranchFactors, Array, list[Array], bool], tuple[Array, Array]]


def as_panels(*arrays: Array) -> tuple[Any, ...]:
    """Contiguous arrays that are at most one panel wide, as kernels take them."""
    return next(panels(*arrays))
