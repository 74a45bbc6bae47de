"""Exchanges whose sizes are not planned: a few entries of a vector, such as a search's frontier.

They go between the same parts as the planned ones, as raw records after a count.
"""

from collections.abc import Mapping

import numpy as np

from ..partitioning.selection import Selection
from .exchange import Exchange
from .links import raw

Array = np.ndarray


class RecordExchange:
    """One side's unplanned traffic, for a peer's parts."""

    def __init__(self, planned: Exchange) -> None:
        self.comm, self.peers = planned.comm, planned.peers
        self.halos = dict(zip(self.comm.numbers, planned.halos, strict=True))

    def to_borrowers(self, records: list[Array]) -> list[Array]:
        """Each record goes to all who borrow its owned entry "at", and names it as they do."""
        outgoing = {}
        for (part, halo), own in zip(self.halos.items(), records, strict=True):
            for partner in halo.lent.partners:
                lent = halo.lent.of(partner)
                places = np.searchsorted(lent, own["at"].astype(lent.dtype))
                wanted = lent[np.minimum(places, len(lent) - 1)] == own["at"]
                outgoing[part, partner] = message = own[wanted]
                message["at"] = places[wanted]
        senders = {part: halo.borrowed for part, halo in self.halos.items()}
        incoming = self._trade(outgoing, senders, records[0].dtype)
        for (partner, part), message in incoming.items():
            message["at"] += senders[part].partners[partner].start
        return self.comm.inboxes(incoming, records[0].dtype)

    def to_owners(self, records: list[Array]) -> list[Array]:
        """Each record goes to the owner of its borrowed entry "at", and names it as that does."""
        outgoing = {}
        for (part, halo), own in zip(self.halos.items(), records, strict=True):
            for partner, message in _by_partner(own, halo.borrowed).items():
                outgoing[part, partner] = message
        senders = {part: halo.lent for part, halo in self.halos.items()}
        incoming = self._trade(outgoing, senders, records[0].dtype)
        for (partner, part), message in incoming.items():
            message["at"] = senders[part].of(partner)[message["at"]]
        return self.comm.inboxes(incoming, records[0].dtype)

    def _trade(
        self,
        outgoing: dict[tuple[int, int], Array],
        senders: Mapping[int, Selection],
        dtype: np.dtype,
    ) -> dict[tuple[int, int], Array]:
        """Messages by (sender, receiver): one from each partner in each part's ``senders``."""
        endpoint, peer_of = self.comm.endpoint, self.comm.peer_of
        endpoint.reach(self.peers)
        for (_, receiver), message in sorted(outgoing.items()):
            link = endpoint.links[peer_of[receiver]]
            link.send(raw(np.array([len(message)], np.int64)))
            if len(message):
                padded = np.zeros(_padded(len(message)), dtype)
                padded[: len(message)] = message
                link.send(raw(padded))
        incoming, count = {}, np.zeros(1, np.int64)
        for pair in sorted((q, p) for p, selection in senders.items() for q in selection.partners):
            link = endpoint.links[peer_of[pair[0]]]
            link.receive(raw(count))
            padded = np.empty(_padded(int(count[0])), dtype)
            if len(padded):
                link.receive(raw(padded))
            incoming[pair] = padded[: count[0]]
        endpoint.flush()
        return incoming


def _by_partner(records: Array, borrowed: Selection) -> dict[int, Array]:
    """The records for each lender, with "at" counted from the first entry that it lends."""
    if len(borrowed.partners) < 2:
        return dict.fromkeys(borrowed.partners, records)
    records = records[np.argsort(records["at"], kind="stable")]
    cuts = np.searchsorted(records["at"], [span.start for span in borrowed.partners.values()])
    messages = dict(zip(borrowed.partners, np.split(records, cuts[1:]), strict=True))
    for partner, message in messages.items():
        message["at"] -= borrowed.partners[partner].start
    return messages


def _padded(count: int) -> int:
    # Links between threads keep a buffer for each size that they have carried.
    return count and 1 << (count - 1).bit_length()
