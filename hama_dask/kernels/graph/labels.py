"""Sparse integer ids, and their positions once sorted."""

import numpy as np

from ..jit import kernel


class Positions:
    """Finds ids among sorted labels. An id's leading bits say where to look."""

    def __init__(self, labels: np.ndarray) -> None:
        self.least = labels[:1].view(np.uint64)
        self.offsets = labels.view(np.uint64) - self.least
        top = int(self.offsets.max(initial=0))
        self.shift = np.uint64(max(0, top.bit_length() - (2 * len(labels)).bit_length()))
        counts = np.bincount((self.offsets >> self.shift).view(np.int64))
        self.guide = np.append(0, np.cumsum(counts))

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        """The position of each id; past the last, if it is no label."""
        found = ids.view(np.uint64) - self.least
        _search(found, self.offsets, self.guide, self.shift)
        return found.view(np.int64)

    def __sizeof__(self) -> int:
        return self.offsets.nbytes + self.guide.nbytes


@kernel
def _search(ids: np.ndarray, offsets: np.ndarray, guide: np.ndarray, shift: np.uint64) -> None:
    last = np.uint64(len(guide) - 2)
    for k in range(len(ids)):
        bucket = min(ids[k] >> shift, last)
        low, high = guide[bucket], guide[bucket + np.uint64(1)] - 1
        while shift and low < high:
            middle = (low + high) >> 1
            if offsets[middle] < ids[k]:
                low = middle + 1
            else:
                high = middle
        ids[k] = low if low < len(offsets) and offsets[low] == ids[k] else len(offsets)
