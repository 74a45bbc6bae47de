"""What a first look at a block of rows tells about how to lay the matrix out."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ..kernels.sparse.csr import Block
from ..kernels.sparse.ordering import entries_of, scatter

#: A vector this short stays in cache, whatever the order in which it is read.
CACHED = 1 << 16
# A narrower matrix is too small for its order to matter.
_SAMPLED = 1 << 12
# The rows of a sample.
_ROWS = 256
# A well-ordered mesh of n unknowns has a band of less than this many times n to the power 2/3.
_BANDS = 4
# But a distance that this share of the sample's rows have is one of a grid's strides, and so near.
_STRIDE_SHARE = 1 / 16
# Beyond this share of the width, an entry is far in any case.
_ALWAYS_FAR = 0.25
# A default solve divides its residual by this.
_REDUCTION = 1e8
# The share of entries far from the diagonal that periodic boundaries or a few constraints explain.
_FAR = 0.05


@dataclass(frozen=True)
class Census:
    entries: int
    #: The entries of the longest row.
    longest: int
    #: About how many cache lines of x a product reads.
    misses: float = 0.0
    #: In sample rows, the largest sum of the other entries over the diagonal one, in magnitude.
    coupling: float = 0.0
    #: About how many entries lie further from the diagonal than a good order would put them.
    far: float = 0.0

    @classmethod
    def of(cls, block: Block, top: int) -> "Census":
        if not sp.issparse(block):
            return cls(block.size, block.shape[1])
        return replace(cls.sampled(block, top), longest=int(np.diff(block.indptr).max(initial=0)))

    @classmethod
    def sampled(cls, block: sp.csr_array, top: int) -> "Census":
        """Without ``longest``, which takes a pass over all rows."""
        entries = len(block.indices)
        share = scatter(block.indptr, block.indices) if block.shape[1] > CACHED else 0.0
        coupling, far = _sample(block, top) if entries and block.shape[1] > _SAMPLED else (0.0, 0.0)
        return cls(entries, 0, share * entries, coupling, far * entries)

    @classmethod
    def join(cls, some: list["Census"]) -> "Census":
        columns = zip(*(vars(c).values() for c in some), strict=True)
        entries, longest, misses, coupling, far = columns
        return cls(sum(entries), max(longest), sum(misses), max(coupling), sum(far))

    @property
    def interwoven(self) -> bool:
        """Whether many couplings would cross between stretches of rows.

        In a mesh that is numbered by refinement level, by kind of node or by field, each stretch
        is spread over the whole mesh.
        """
        return self.far > _FAR * self.entries

    @property
    def solver_steps(self) -> float:
        """About how many steps a Jacobi-preconditioned solve takes."""
        return most_cg_steps(self.coupling, _REDUCTION)


def most_cg_steps(coupling: float, reduction: float) -> float:
    """With Jacobi, to divide the error by ``reduction``. The bound is from Gershgorin's discs."""
    if not coupling < 1:
        return math.inf
    return math.sqrt((1 + coupling) / (1 - coupling)) * math.log(2 * reduction) / 2


def _sample(block: sp.csr_array, top: int) -> tuple[float, float]:
    """The ``coupling``, and the share of the entries that are far."""
    rows = np.arange(0, block.shape[0], max(1, block.shape[0] // _ROWS))
    row, at = entries_of(block.indptr, rows)
    distances = np.abs(block.indices[at] - rows[row] - top)
    sizes, own = np.abs(block.data[at].astype(complex)), distances == 0
    diagonal, others = (np.bincount(row, sizes * mask, len(rows)) for mask in (own, ~own))
    with np.errstate(all="ignore"):
        coupling = np.nan_to_num(others / diagonal, nan=np.inf, posinf=np.inf).max()
    return float(coupling), np.count_nonzero(_far(distances, block.shape[1])) / max(1, len(row))


def _far(distances: np.ndarray, width: int) -> np.ndarray:
    """Which of these distances from the diagonal a good order of a mesh would not have."""
    beyond = distances > _BANDS * width ** (2 / 3)
    if beyond.any():
        _, which, counts = np.unique(distances, return_inverse=True, return_counts=True)
        beyond &= counts[which] < _STRIDE_SHARE * _ROWS
    return beyond | (distances > _ALWAYS_FAR * width)
