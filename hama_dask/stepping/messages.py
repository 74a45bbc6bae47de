"""``peer.send``: messages to the owner of any row, combined as in Pregel (Malewicz et al., 2010).

A message is addressed to a *place*: where its row comes if all members' rows are listed by rank.
Each member sorts its own messages by rank, and combines those that it gets, so only what passes
between crews is left to the meeting.
"""

from functools import reduce
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, UnsupportedTypeError
from ..kernels.sparse import semiring
from ..kernels.sparse.csr import index_dtype
from ..kernels.views import frozen
from .arrays import numbers, place_among, promoted, require_ordered, rows_of
from .crew import Crew
from .shares import Shares

Array = np.ndarray
# With this many messages for each row of the matrix, a sender gains by combining its own first.
_WORTH_COMBINING = 2


class _Sorted(NamedTuple):
    """Messages by rank. Those for rank r lie between ``cuts[r]`` and ``cuts[r + 1]``."""

    places: Array
    #: A row for each message.
    values: Array
    cuts: Any

    def between(self, first: int, last: int) -> tuple[Array, Array]:
        span = slice(self.cuts[first], self.cuts[last])
        return self.places[span], self.values[span]


class Post:
    """One crew's messages."""

    def __init__(self, crew: Crew, shares: Shares) -> None:
        self.crew, self.shares = crew, shares
        #: The first place of each rank, and the end of the last. Empty until the first message.
        self._starts = np.empty(0, np.int64)
        #: The place of each row, unless that is its own number.
        self._places: Array | None = None

    def send(self, member: int, indices: Any, values: Any, name: str) -> Array:
        combiner = place_among(name, semiring.COMBINERS, "the combiner of peer.send")
        indices, values = self._checked(indices, values)
        require_ordered(name, values.dtype)
        tail, crew = values.shape[1:], self.crew
        call = f'peer.send with "{name}"' + f" and {sum(tail)} columns" * len(tail)
        if not len(self._starts):
            crew.meet(member, call, None, None, self._find_places)
        values = values if tail else values[:, None]
        if len(indices) >= _WORTH_COMBINING * self.shares.map.size and not self._goes_straight:
            indices, values = _one_for_each_row(combiner, indices, values, self.shares.map.size)
        places = indices if self._places is None else self._places.take(indices)
        own = self._sorted(places, values)
        dtype, batches = crew.meet(member, call, values.dtype.str, own, self._deliver)
        dtype, rank = semiring.combined_dtype(combiner, dtype), crew.first_rank + member
        shape = self.shares.lengths[member], own.values.shape[1]
        out, first = np.full(shape, semiring.identity(combiner, dtype)), self._starts[rank]
        for places, sent in (batch.between(rank, rank + 1) for batch in batches):
            sent = frozen(sent.astype(dtype, copy=False))
            semiring.combine_into(combiner, sent, frozen(places), first, out)
        return out if tail else out[:, 0]

    @property
    def _goes_straight(self) -> bool:
        return self.crew.ranks == 1 and self._places is None

    def _checked(self, indices: Any, values: Any) -> tuple[Array, Array]:
        indices, size = np.atleast_1d(numbers(indices, "peer.send's indices")), self.shares.map.size
        if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
            raise UnsupportedTypeError(
                "peer.send's indices must be integers along one axis, "
                f"not {indices.dtype} of shape {indices.shape}"
            )
        wide = np.ascontiguousarray(indices, np.int64)
        # Read as unsigned, a negative index is a huge one.
        if wide.size and wide.view(np.uint64).max() >= size:
            bad = indices.min() if indices.min() < 0 else indices.max()
            raise InputError(f"peer.send's index {bad} is out of range for {size:,} rows")
        values = numbers(values, "peer.send's values")
        values = values if values.ndim else np.full(len(wide), values)
        return wide, rows_of(values, len(wide), "peer.send's values", "a row for each index")

    def _sorted(self, places: Array, values: Array) -> _Sorted:
        places = places.astype(np.int64, copy=False)
        if self.crew.ranks == 1:
            return _Sorted(places, values, (0, len(places)))
        return _Sorted(*semiring.group_by_range(frozen(places), frozen(values), self._starts))

    def _find_places(self, _: list[None], members: list[None]) -> list[None]:
        comm, shares = self.crew.comm, self.shares
        starts = np.cumsum([0, *chain(*comm.from_all(shares.lengths))])
        first = starts[self.crew.first_rank]
        in_order = np.array_equal(shares.indices, np.arange(first, first + shares.size))
        if not all(comm.from_all(in_order)):
            index = index_dtype(shares.map.size)
            listed = np.concatenate(comm.from_all(shares.indices.astype(index)))
            self._places = np.empty(len(listed), index)
            self._places[listed] = np.arange(len(listed), dtype=index)
        self._starts = starts
        return members

    def _deliver(self, dtypes: list[str], own: list[_Sorted]) -> list[Any]:
        crew, comm, dtype = self.crew, self.crew.comm, promoted(dtypes)
        if comm.peers == 1:
            return [(dtype, own)] * crew.count
        # ``all_to_all`` goes between parts, so each crew uses its first.
        ranks, parts = [0, *accumulate(crew.counts)], map(comm.peer_of.index, range(comm.peers))
        places, values, width = {}, {}, own[0].values.shape[1]
        for other, part in enumerate(parts):
            if other != comm.rank:
                theirs = [batch.between(*ranks[other : other + 2]) for batch in own]
                places[comm.numbers[0], part] = _joined([at for at, _ in theirs])
                values[comm.numbers[0], part] = _joined([sent for _, sent in theirs]).reshape(-1)
        places, values = comm.all_to_all(places, np.int64), comm.all_to_all(values, dtype)
        arrived = [
            self._sorted(at, values.get(pair, np.empty(0, dtype)).reshape(len(at), width))
            for pair, at in places.items()
        ]
        return [(dtype, own + arrived)] * crew.count


def _one_for_each_row(
    combiner: int, indices: Array, values: Array, rows: int
) -> tuple[Array, Array]:
    dtype = semiring.combined_dtype(combiner, values.dtype)
    combined = np.full((rows, values.shape[1]), empty := semiring.identity(combiner, dtype))
    values = frozen(values.astype(dtype, copy=False))
    semiring.combine_into(combiner, values, frozen(indices), 0, combined)
    heard = np.flatnonzero(reduce(np.logical_or, (combined != empty).T, False))
    return heard, combined.take(heard, axis=0)


def _joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
