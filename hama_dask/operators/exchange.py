"""The planned traffic of one vector: entries that some parts own and others use."""

from collections.abc import Callable, Sequence

import numpy as np

from ..kernels.vector.moving import move
from ..kernels.vector.vectors import gather, scatter_add
from ..partitioning.plan import Halo
from ..partitioning.selection import Selection
from .comm import Comm, Mail
from .links import raw
from .vector import IndexMap, Vector

Array = np.ndarray
#: For each message, the peer at the other end and the bytes that it leaves from or arrives in.
Messages = list[tuple[int, memoryview]]


class Exchange:
    """Forwards it is a fan-out, and backwards a fan-in. All methods communicate.

    It takes one vector, or several as columns, which then travel in one message.
    """

    def __init__(self, comm: Comm, halos: Sequence[Halo]) -> None:
        """``halos`` has one for each of our parts."""
        self.comm, self.halos = comm, list(halos)
        self.peers = {
            comm.peer_of[partner]
            for halo in halos
            for partner in (*halo.lent.partners, *halo.borrowed.partners)
        }
        self._buffers: dict[tuple[tuple[int, ...], np.dtype], Buffers] = {}

    @classmethod
    def of_slots(cls, index_map: IndexMap, wanted: Sequence[Array]) -> "Exchange":
        """The exchange in which each of our parts borrows these ascending slots."""
        comm, offsets, requests, borrowed = index_map.comm, index_map.offsets, Mail(), []
        for part, slots in zip(comm.numbers, wanted, strict=True):
            cuts = np.searchsorted(slots, offsets).tolist()
            owners = np.flatnonzero(np.diff(cuts)).tolist()
            spans = {owner: slice(cuts[owner], cuts[owner + 1]) for owner in owners}
            requests |= {(part, q): slots[span] - offsets[q] for q, span in spans.items()}
            borrowed.append(Selection(slots, spans))
        asked = comm.all_to_all(requests, np.int64)
        lent_spans: dict[int, dict[int, slice]] = {part: {} for part in comm.numbers}
        ends = dict.fromkeys(comm.numbers, 0)
        for (borrower, part), places in asked.items():
            lent_spans[part][borrower] = slice(ends[part], ends[part] + len(places))
            ends[part] += len(places)
        lent = map(Selection, comm.inboxes(asked, np.int64), lent_spans.values())
        return cls(comm, list(map(Halo, index_map.owned, lent, borrowed, [None] * len(wanted))))

    def buffers(self, like: Vector) -> "Buffers":
        kind = like[0].shape[1:], like.dtype
        if kind not in self._buffers:
            self._buffers[kind] = Buffers(self.comm, self.halos, *kind)
        return self._buffers[kind]

    def fan_out(self, x: Vector) -> list[Array]:
        """The entries of x that each of our parts borrows, valid until the next exchange."""
        return self.finish_fan_out(self.start_fan_out(x))

    def start_fan_out(self, x: Vector) -> "Buffers":
        buffers = self.buffers(x)
        self.comm.endpoint.check()
        for segment, halo, out in zip(x, self.halos, buffers.lent, strict=True):
            if len(out) and out.ndim == 1:
                gather(segment, halo.lent.positions, out)
            elif len(out):
                move(segment, halo.lent.positions, out, None)
        self._send(buffers.from_owners)
        return buffers

    def finish_fan_out(self, buffers: "Buffers") -> list[Array]:
        self._receive(buffers.from_borrowers)
        return buffers.borrowed

    def fan_in(
        self, partial: list[Array] | None, y: Vector, combine: Callable[..., None] | None = None
    ) -> None:
        """Send each part's values for the entries that it borrows to their owners, who add them.

        Without ``partial``, the values are in ``buffers(y).borrowed`` already. Owners may instead
        call ``combine(values, positions, segment)``; positions may repeat.
        """
        buffers = self.buffers(y)
        for buffer, values in zip(buffers.borrowed, partial or (), strict=False):
            buffer[...] = values
        self._send(buffers.from_borrowers)
        self._receive(buffers.from_owners)
        for values, halo, segment in zip(buffers.lent, self.halos, y, strict=True):
            if len(values) and (combine or values.ndim == 1):
                (combine or scatter_add)(values, halo.lent.positions, segment)
            elif len(values):
                move(values, None, segment, halo.lent.positions, add=True)

    def _send(self, messages: Messages) -> None:
        endpoint = self.comm.endpoint
        endpoint.reach(self.peers)
        for peer, data in messages:
            endpoint.links[peer].send(data)

    def _receive(self, messages: Messages) -> None:
        endpoint = self.comm.endpoint
        for peer, into in messages:
            endpoint.links[peer].receive(into)
        endpoint.flush()


class Buffers:
    """What our parts lend and borrow of one kind of vector. It is allocated once."""

    def __init__(
        self, comm: Comm, halos: list[Halo], tail: tuple[int, ...], dtype: np.dtype
    ) -> None:
        def plan(selections: list[Selection], owning: bool) -> tuple[list[Array], Messages]:
            arrays, messages = [], {}
            for part, selection in zip(comm.numbers, selections, strict=True):
                arrays.append(np.zeros((len(selection.positions), *tail), dtype))
                for partner, span in selection.partners.items():
                    pair = (part, partner) if owning else (partner, part)
                    messages[pair] = comm.peer_of[partner], raw(arrays[-1][span])
            # Both ends of a link list its messages by (owner, borrower).
            return arrays, [messages[pair] for pair in sorted(messages)]

        self.lent, self.from_owners = plan([halo.lent for halo in halos], True)
        self.borrowed, self.from_borrowers = plan([halo.borrowed for halo in halos], False)
