"""The communicator: what all peers of a run do together."""

import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..kernels.vector.elementwise import on_team
from .links import Endpoint, Link, raw

Array = np.ndarray
T = TypeVar("T")
#: Arrays of one axis, by the numbers of the part that sends and the part that receives.
Mail = dict[tuple[int, int], Array]
# The bytes of a first message, which holds a pickle's length and, as a rule, all of that pickle.
_FRAME, _LENGTH = 512, 8


class PerPart(list[T]):
    """An item for each of a peer's parts. ``Comm.each`` hands every part its own."""


class Comm:
    """One peer's view of a run. All methods but ``each`` communicate."""

    def __init__(self, endpoint: Endpoint, peer_of: Sequence[int]) -> None:
        """``peer_of`` gives the peer of each part. Peers count from 0, and each has a part."""
        self.endpoint, self.peer_of, self.rank = endpoint, peer_of, endpoint.rank
        #: The numbers of this peer's parts.
        self.numbers = [part for part, peer in enumerate(peer_of) if peer == self.rank]
        self.peers = max(peer_of) + 1
        self._steps = gather_steps(self.rank, self.peers)
        self._partners = {other for *pair, _ in self._steps for other in pair}
        self._gathers: dict[Any, _Gather] = {}

    @classmethod
    def alone(cls) -> "Comm":
        """For work that one part does by itself."""
        return cls(Endpoint(0, threading.Event()), [0])

    def each(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call ``kernel`` for each of our parts, with its segment in place of each vector.

        NumPy's ufuncs, ``copyto``, ``copy``, ``fill`` and ``ones_like`` run on the team.
        """
        kernel = on_team(kernel)
        return [
            kernel(*[a[k] if isinstance(a, PerPart) else a for a in arguments])
            for k in range(len(self.numbers))
        ]

    def total(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of ``each`` over all parts, in part order.

        The kernel gives a number or an array, or a tuple of them, of one type and shape.
        """
        return self.reduce(self.each(kernel, *arguments), np.add)

    def largest(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """As ``total``, but the maximum."""
        return self.reduce(self.each(kernel, *arguments), np.maximum)

    def reduce(self, partials: list[Any], combine: np.ufunc) -> Any:
        """Combine a value from each part, given those of ours."""
        if len(self.peer_of) == 1:
            return partials[0]
        result = combine.reduce(self.gathered(partials))
        return result if isinstance(partials[0], np.ndarray) or result.ndim > 1 else result.tolist()

    def gathered(self, partials: list[Any]) -> Array:
        """A table of a value from each part, in part order, given those of ours."""
        table = np.array(partials)
        kind = table.shape[1:], table.dtype
        if kind not in self._gathers:
            self._gathers[kind] = _Gather(self.peer_of, self.rank, *kind)
        self.endpoint.reach(self._partners)
        return self._gathers[kind](self.endpoint, table)

    def from_all(self, item: Any) -> list[Any]:
        """Every peer's item, by rank. Items are pickled, so they may differ in type and size."""
        items, endpoint = [item], self.endpoint
        if self.peers == 1:
            return items
        endpoint.reach(self._partners)
        for target, source, count in self._steps:
            _send_pickle(endpoint.links[target], items[:count])
            items += _receive_pickle(endpoint.links[source])
        endpoint.flush()
        first = -self.rank % self.peers
        return items[first:] + items[:first]

    def agreed(self, values: Array) -> Array:
        """The first peer's ``values``, where other processors might compute different ones."""
        return np.array(self.from_all(None if self.rank else values)[0], order="C")

    def merge(self, own: Array, absorb: Callable[[Array, Array], Any]) -> None:
        """Call ``absorb(own, other)`` on arrays from other peers, until ``own`` has taken in all.

        A peer's values may arrive twice, so ``absorb`` must be like a maximum, and not like a sum.
        """
        endpoint, other = self.endpoint, np.empty_like(own)
        endpoint.reach(self._partners)
        for target, source, _ in self._steps:
            endpoint.links[target].send(raw(own))
            endpoint.links[source].receive(raw(other))
            endpoint.flush()
            absorb(own, other)

    def all_to_all(self, outgoing: Mail, dtype: Any) -> Mail:
        """Send arrays to parts that know neither their senders nor their lengths beforehand.

        Gives those that came to our parts, in order.
        """
        endpoint, incoming, by_peer = self.endpoint, {}, defaultdict(list)
        for pair, message in outgoing.items():
            if len(message) and self.peer_of[pair[1]] == self.rank:
                incoming[pair] = np.asarray(message, dtype)
            elif len(message):
                by_peer[self.peer_of[pair[1]]].append((*pair, len(message)))
        counts = np.zeros((self.peers, self.peers), np.int32)
        counts[self.rank, list(by_peer)] = [len(listed) for listed in by_peer.values()]
        self.merge(counts, lambda own, other: np.maximum(own, other, out=own))
        senders = np.flatnonzero(counts[:, self.rank]).tolist()
        endpoint.reach({*senders, *by_peer})
        for peer, listed in by_peer.items():
            endpoint.links[peer].send(raw(np.array(listed, np.int64)))
            for source, target, _ in listed:
                endpoint.links[peer].send(
                    raw(np.ascontiguousarray(outgoing[source, target], dtype))
                )
        for peer in senders:
            contents = np.empty((counts[peer, self.rank], 3), np.int64)
            endpoint.links[peer].receive(raw(contents))
            for source, target, length in contents.tolist():
                incoming[source, target] = np.empty(length, dtype)
                endpoint.links[peer].receive(raw(incoming[source, target]))
        endpoint.flush()
        endpoint.drop_buffers()
        return dict(sorted(incoming.items()))

    def inboxes(self, mail: Mail, dtype: Any) -> list[Array]:
        """For each of our parts, all that it received, joined."""
        found: dict[int, list[Array]] = {part: [] for part in self.numbers}
        for (_, part), message in mail.items():
            found[part].append(message)
        return [
            inbox[0] if len(inbox) == 1 else np.concatenate([np.empty(0, dtype), *inbox])
            for inbox in found.values()
        ]


def _send_pickle(link: Link, item: Any) -> None:
    body = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
    message = memoryview((len(body).to_bytes(_LENGTH) + body).ljust(_FRAME))
    link.send(message[:_FRAME])
    if len(message) > _FRAME:
        link.send(message[_FRAME:])


def _receive_pickle(link: Link) -> Any:
    link.receive(memoryview(message := bytearray(_FRAME)))
    if (size := _LENGTH + int.from_bytes(message[:_LENGTH])) > _FRAME:
        message = message.ljust(size)
        link.receive(memoryview(message)[_FRAME:])
    return pickle.loads(memoryview(message)[_LENGTH:])


def gather_steps(rank: int, peers: int) -> list[tuple[int, int, int]]:
    """Bruck's all-gather in ⌈log₂ peers⌉ steps: whom to send to, whom to hear from, how many."""
    distances = (1 << k for k in range((peers - 1).bit_length()))
    return [((rank - d) % peers, (rank + d) % peers, min(d, peers - d)) for d in distances]


class _Gather:
    """Gives every peer every part's partial result, so that all combine them in part order."""

    def __init__(
        self, peer_of: Sequence[int], rank: int, shape: tuple[int, ...], dtype: np.dtype
    ) -> None:
        peers = max(peer_of) + 1
        # The table lists the parts of this peer, then those of the next, and so on round.
        distance = (np.array(peer_of) - rank) % peers
        self.order = np.argsort(np.argsort(distance, kind="stable"))
        ends = np.cumsum([0, *np.bincount(distance)])
        self.table = np.zeros((len(peer_of), *shape), dtype)
        self.own = self.table[: ends[1]]
        self.steps = [
            (
                target,
                raw(self.table[: ends[count]]),
                source,
                raw(self.table[ends[1 << k] : ends[(1 << k) + count]]),
            )
            for k, (target, source, count) in enumerate(gather_steps(rank, peers))
        ]

    def __call__(self, endpoint: Endpoint, partials: Array) -> Array:
        self.own[...] = partials
        for target, data, source, into in self.steps:
            endpoint.links[target].send(data)
            endpoint.links[source].receive(into)
        endpoint.flush()
        return self.table.take(self.order, axis=0)
