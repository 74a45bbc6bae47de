"""Places in a vector, grouped by a label."""

from dataclasses import dataclass

import numpy as np

from ..kernels.jit import kernel
from ..kernels.sparse.csr import index_dtype

Array = np.ndarray


@dataclass(frozen=True)
class Selection:
    """Places in a stretch of a vector, grouped by the partner that they pass to or from."""

    positions: Array
    partners: dict[int, slice]  # ascending

    @classmethod
    def by_label(cls, labels: Array, order: Array | None = None) -> "Selection":
        """All places, or those in ``order``, grouped by their ``labels``; stable within groups."""
        labels = np.ascontiguousarray(labels if order is None else labels[order], np.int32)
        boundaries = np.zeros(labels.max(initial=0) + 3, np.int64)
        positions = np.empty(len(labels), index_dtype(len(labels)))
        _counting_sort(labels, boundaries, positions)
        used = np.flatnonzero(np.diff(boundaries))
        spans = map(slice, boundaries[used].tolist(), boundaries[used + 1].tolist())
        return cls(
            positions if order is None else order[positions].astype(positions.dtype, copy=False),
            dict(zip(used.tolist(), spans, strict=True)),
        )

    def of(self, partner: int) -> Array:
        return self.positions[self.partners[partner]]

    def __sizeof__(self) -> int:
        return self.positions.nbytes


@kernel
def _counting_sort(labels: Array, boundaries: Array, positions: Array) -> None:
    """Leaves label k's places in ``positions[boundaries[k]:boundaries[k + 1]]``."""
    for label in labels:
        boundaries[np.uint64(label + 2)] += 1
    for k in range(2, len(boundaries)):
        boundaries[k] += boundaries[k - 1]
    for at in range(len(labels)):
        cursor = np.uint64(labels[at] + 1)
        positions[np.uint64(boundaries[cursor])] = at
        boundaries[cursor] += 1
