"""How a crew shares out the entries that its parts own on one side of the matrix."""

from itertools import accumulate, pairwise

import numpy as np

from ..kernels.vector.elementwise import copy_to
from ..operators.vector import IndexMap, Vector

Array = np.ndarray


class Shares:
    """The parts' segments are laid end to end, and each member takes an even stretch of that."""

    def __init__(self, index_map: IndexMap, members: int) -> None:
        self.map = index_map
        ends = [0, *accumulate(map(len, index_map.owned))]
        self.size = ends[-1]
        self._segments = [slice(*pair) for pair in pairwise(ends)]
        cuts = [member * self.size // members for member in range(members + 1)]
        self.stretches = [slice(*pair) for pair in pairwise(cuts)]
        self.lengths = [stop - start for start, stop in pairwise(cuts)]
        #: The global index of each entry.
        self.indices = np.concatenate(index_map.owned, dtype=np.intp)
        self.indices.flags.writeable = False

    def by_member(self, whole: Array) -> list[Array]:
        return [whole[stretch] for stretch in self.stretches]

    def by_part(self, whole: Array) -> Vector:
        return Vector([whole[segment] for segment in self._segments], self.map)

    def joined(self, shares: list[Array], dtype: np.dtype) -> Array:
        """A new array of the members' shares."""
        whole = np.empty((self.size, *shares[0].shape[1:]), dtype)
        for stretch, share in zip(self.stretches, shares, strict=True):
            copy_to(whole[stretch], share)
        return whole
