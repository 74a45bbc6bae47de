"""The ``peer`` that a user's step is given."""

from functools import partial
from typing import Any

import numpy as np

from .arrays import numbers
from .crew import Crew
from .messages import Post


class StepPeer:
    """One of the threads, on any worker, that call a step of :func:`hama_dask.run` together.

    Its methods are collective: every peer must call the same ones, in the same order.
    """

    def __init__(self, crew: Crew, member: int, post: Post, iteration: int) -> None:
        self._crew, self._member, self._post, self._iteration = crew, member, post, iteration

    @property
    def rank(self) -> int:
        """This peer's number, from 0."""
        return self._crew.first_rank + self._member

    @property
    def size(self) -> int:
        """The number of peers. It may change when workers come or go."""
        return self._crew.ranks

    @property
    def iteration(self) -> int:
        """The number of steps before this one."""
        return self._iteration

    @property
    def indices(self) -> np.ndarray:
        """The global number of each row that this peer owns. They may be in any order."""
        shares = self._post.shares
        return shares.indices[shares.stretches[self._member]]

    def sum(self, x: Any) -> Any:
        """The sum of all peers' x: numbers, or arrays of one shape, entry by entry."""
        return self._reduce("peer.sum", np.add, x)

    def max(self, x: Any) -> Any:
        """As ``sum``, but the largest."""
        return self._reduce("peer.max", np.maximum, x)

    def min(self, x: Any) -> Any:
        """As ``sum``, but the smallest."""
        return self._reduce("peer.min", np.minimum, x)

    def send(self, indices: Any, values: Any, combiner: str = "sum") -> np.ndarray:
        """Send ``values[k]`` to the owner of row ``indices[k]``.

        Gives the "sum", "min" or "max" of the messages to each of this peer's rows.
        """
        return self._post.send(self._member, indices, values, combiner)

    def _reduce(self, name: str, combine: np.ufunc, x: Any) -> Any:
        array = numbers(x, f"the argument of {name}")
        call = f"{name} of shape {array.shape}" if array.ndim else f"{name} of a number"
        return self._crew.meet(self._member, call, array, None, partial(_reduced, combine))

    def __repr__(self) -> str:
        return f"<peer {self.rank} of {self.size}, with {len(self.indices):,} rows>"


def _reduced(combine: np.ufunc, arrays: list[np.ndarray], members: list[None]) -> list[Any]:
    result = combine.reduce(np.array(arrays))
    return [result.copy() for _ in members] if result.ndim else [result] * len(members)
