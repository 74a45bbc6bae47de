"""Vectors that are shared among parts, and the maps that say how."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..kernels.vector.elementwise import copy, fill
from .comm import Comm, PerPart

Array = np.ndarray
#: In u = Av, "u" has an entry for each row and "v" one for each column.
Side = Literal["u", "v"]
# The bytes of a cache line.
_LINE = 64


@dataclass(eq=False)
class IndexMap:
    """Which entries of a vector this peer's parts own, and in what order."""

    comm: Comm
    size: int
    #: For each of our parts, the global index of each entry that it owns.
    owned: list[Array]
    #: The side of the run's matrix that such a vector lies on, when it is saved or returned.
    side: Side = "u"
    _offsets: Array | None = None

    @property
    def indices(self) -> "Vector":
        return Vector(self.owned, self)

    @property
    def offsets(self) -> Array:
        """Where each part begins, if all parts' entries are listed in turn. Communicates.

        A place in that list is a *slot*. Unlike a global index, it tells who owns the entry.
        """
        # Python 3.11's cached_property holds one lock for all instances: peers would deadlock.
        if self._offsets is None:
            self._offsets = np.cumsum([0, *self.comm.gathered([len(own) for own in self.owned])])
        return self._offsets

    def zeros(self, dtype: Any, count: int | None = None) -> "Vector":
        """A vector of zeros, or ``count`` of them, one a row."""
        if count is None:
            return Vector((_zeros((len(own),), dtype) for own in self.owned), self)
        # NumPy's zeros take no memory until they are written, and a basis may never fill up.
        return Vector((np.zeros((count, len(own)), dtype) for own in self.owned), self)

    def columns(self, dtype: Any, count: int) -> "Vector":
        """``count`` vectors of zeros, one a column, which is how operators take several."""
        return Vector((_zeros((len(own), count), dtype) for own in self.owned), self)

    def make(self, kernel: Callable[..., Any], *arguments: Any) -> "Vector":
        """The vector whose segments ``Comm.each`` gives."""
        return Vector(self.comm.each(kernel, *arguments), self)


class Vector(PerPart[Array]):
    """A peer's share of a vector: a contiguous array for each of its parts, in local order."""

    def __init__(self, segments: Iterable[Array], index_map: IndexMap) -> None:
        super().__init__(segments)
        self.map = index_map

    @property
    def dtype(self) -> np.dtype:
        return self[0].dtype

    def rows(self, index: Any) -> "Vector":
        """A view of some of several vectors that are held one a row."""
        return Vector((segment[index] for segment in self), self.map)

    def copy(self) -> "Vector":
        return Vector(map(copy, self), self.map)

    def astype(self, dtype: Any) -> "Vector":
        """As ``dtype``. Segments that have it already are not copied."""
        return Vector((segment.astype(dtype, copy=False) for segment in self), self.map)

    def zeros(self) -> "Vector":
        """A vector of zeros like this one."""
        return Vector((_zeros(segment.shape, segment.dtype) for segment in self), self.map)


def _zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Cleared by the team. They start on a cache line, so that no row of a pack straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _LINE, np.uint8)
    return fill(np.ndarray(shape, dtype, raw, -raw.ctypes.data % _LINE), 0)
