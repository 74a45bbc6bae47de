"""The plan's messages as lists of links and buffers, made once and used at every iteration."""

from collections.abc import Sequence

import numpy as np

from ...partitioning.plan import Halo
from ...partitioning.selection import Selection
from .links import Endpoint, Link

Array = np.ndarray
Messages = list[tuple[Link, memoryview]]


def raw(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


class Exchange:
    """One vector's traffic, for a peer's parts. Forwards is a fan-out, and backwards a fan-in."""

    def __init__(
        self,
        endpoint: Endpoint,
        peer_of: Sequence[int],
        halos: dict[int, Halo],
        tail: tuple[int, ...],
        dtype: np.dtype,
    ) -> None:
        self.endpoint, self.peer_of = endpoint, peer_of
        self.positions = [halo.lent.positions for halo in halos.values()]
        self.lent, self._lent = self._plan({p: h.lent for p, h in halos.items()}, tail, dtype, 1)
        self.borrowed, self._borrowed = self._plan(
            {p: h.borrowed for p, h in halos.items()}, tail, dtype, -1
        )

    def _plan(
        self, selections: dict[int, Selection], tail: tuple[int, ...], dtype: np.dtype, turn: int
    ) -> tuple[list[Array], Messages]:
        buffers, messages = [], {}
        for part, selection in selections.items():
            buffers.append(np.zeros((*tail, len(selection.positions)), dtype))
            for partner, span in selection.partners.items():
                link = self.endpoint.links[self.peer_of[partner]]
                rows = np.atleast_2d(buffers[-1])
                messages[(part, partner)[::turn]] = [(link, raw(row[span])) for row in rows]
        # Both ends of a link list its messages by (owner, borrower).
        return buffers, [message for pair in sorted(messages) for message in messages[pair]]

    def start(self, forwards: bool) -> None:
        for link, data in self._lent if forwards else self._borrowed:
            link.send(data)

    def finish(self, forwards: bool) -> None:
        for link, into in self._borrowed if forwards else self._lent:
            link.receive(into)
        self.endpoint.flush()


def gather_steps(rank: int, peers: int) -> list[tuple[int, int, int]]:
    """Bruck's all-gather in ⌈log₂ peers⌉ steps: whom to send to, whom to hear from, how many."""
    distances = (1 << k for k in range((peers - 1).bit_length()))
    return [((rank - d) % peers, (rank + d) % peers, min(d, peers - d)) for d in distances]


class Gather:
    """Gives every peer every part's partial result, so that all combine them in part order."""

    def __init__(
        self,
        endpoint: Endpoint,
        peer_of: Sequence[int],
        rank: int,
        shape: tuple[int, ...],
        dtype: np.dtype,
    ) -> None:
        peers = max(peer_of) + 1
        # The table lists the parts of this peer, then those of the next, and so on round.
        distance = (np.array(peer_of) - rank) % peers
        self.order = np.argsort(np.argsort(distance, kind="stable"))
        ends = np.cumsum([0, *np.bincount(distance)])
        self.endpoint, self.table = endpoint, np.zeros((len(peer_of), *shape), dtype)
        self.own = self.table[: ends[1]]
        self.steps = [
            (
                endpoint.links[target],
                raw(self.table[: ends[count]]),
                endpoint.links[source],
                raw(self.table[ends[1 << k] : ends[(1 << k) + count]]),
            )
            for k, (target, source, count) in enumerate(gather_steps(rank, peers))
        ]

    def __call__(self, partials: Array) -> Array:
        self.own[...] = partials
        for target, data, source, into in self.steps:
            target.send(data)
            source.receive(into)
        self.endpoint.flush()
        return self.table.take(self.order, axis=0)
