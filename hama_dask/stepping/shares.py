"""How a crew shares out the entries that its parts own on one side of the matrix."""

from itertools import accumulate, pairwise

import numpy as np

from ..kernels.vector.elementwise import copy_to
from ..once import once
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

    @once
    def indices(self) -> Array:
        """The global index of each entry."""
        indices = np.concatenate(self.map.owned, dtype=np.intp)
        indices.flags.writeable = False
        return indices

    def by_member(self, whole: Array) -> list[Array]:
        return [whole[stretch] for stretch in self.stretches]

    def by_part(self, whole: Array) -> Vector:
        return Vector([whole[segment] for segment in self._segments], self.map)

    def joined(self, shares: list[Array], dtype: np.dtype) -> Array:
        """A new array of the members' shares."""
        return self._end_to_end(shares, self.stretches, dtype)

    def of_parts(self, segments: list[Array]) -> Array:
        """A new array of the parts' segments."""
        return self._end_to_end(segments, self._segments, segments[0].dtype)

    def _end_to_end(self, arrays: list[Array], spans: list[slice], dtype: np.dtype) -> Array:
        whole = np.empty((self.size, *arrays[0].shape[1:]), dtype)
        for span, array in zip(spans, arrays, strict=True):
            copy_to(whole[span], array)
        return whole
