"""The exchange plan: each part's numbering of a vector, and what it trades with whom."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from ..kernels import vectors
from ..kernels.csr import index_dtype
from ..kernels.ordering import inverse
from .distribution import Traffic

Array = np.ndarray


@dataclass(frozen=True)
class Selection:
    """Places in a piece of a vector, grouped by the partner that they pass to or from."""

    positions: Array
    partners: dict[int, slice]  # ascending

    @classmethod
    def by_label(cls, labels: Array, order: Array | None = None) -> "Selection":
        """All places, or those in ``order``, grouped by their ``labels``; stable within groups."""
        labels = labels if order is None else labels[order]
        sort = _stable_order(labels)
        positions = sort if order is None else order[sort]
        return cls(positions.astype(index_dtype(len(labels))), _groups(labels[sort]))

    def take(self, x: Array, partner: int) -> Array:
        positions = self.positions[self.partners[partner]]
        out = np.empty((*x.shape[:-1], len(positions)), x.dtype)
        vectors.each_row(vectors.gather, x, positions, out)
        return out

    def put(self, pieces: list[Array], out: Array) -> Array:
        """Write each partner's piece to its places."""
        for piece, span in zip(pieces, self.partners.values(), strict=True):
            vectors.each_row(vectors.scatter, piece, self.positions[span], out)
        return out

    def __sizeof__(self) -> int:
        return self.positions.nbytes


@dataclass(frozen=True)
class Halo:
    """One part's view of one vector. The fan-out runs it forwards, and the fan-in backwards."""

    #: The global index of each entry that the part owns, in local order.
    owned: Array
    #: Places in ``owned`` that other parts use, by those parts.
    lent: Selection
    #: The global index of each entry that the part uses but does not own, by owner.
    borrowed: Selection
    #: Places in ``owned`` by the chunk of the user's vector; None where it is one such chunk.
    chunked: Selection | None

    @property
    def held(self) -> Array:
        """The global index of each local entry: the owned ones, then the borrowed."""
        return np.concatenate([self.owned, self.borrowed.positions])

    def __sizeof__(self) -> int:
        selections = self.lent, self.borrowed, self.chunked
        return self.owned.nbytes + sum(s.positions.nbytes for s in selections if s is not None)


@dataclass(frozen=True)
class Outline:
    """What building a task graph needs to know of one vector. It holds no index arrays."""

    #: The chunks of the vector as users see it.
    chunks: tuple[int, ...]
    #: Whether each chunk is one part's entries, in local order.
    direct: bool
    #: For each part: how many entries it owns, the chunks that they lie in, the parts that
    #: borrow from it, and the parts that it borrows from.
    sizes: list[int]
    sources: list[list[int]]
    borrowers: list[list[int]]
    lenders: list[list[int]]


@dataclass(frozen=True)
class Plan:
    halos: list[Halo]
    #: For each chunk, its places by part.
    chunks: list[Selection | None]
    outline: Outline

    def __sizeof__(self) -> int:
        return sum(halo.__sizeof__() for halo in self.halos)


class Numbering:
    """Each part's local order of the entries that it owns: as in ``order``, or ascending.

    ``chunks`` are those that users see, unless the parts own plain ranges.
    """

    def __init__(
        self, owner: Array, count: int, order: Array | None, chunks: tuple[int, ...]
    ) -> None:
        self.owner, self.index = owner, index_dtype(len(owner))
        self.direct = order is None and bool((owner[1:] >= owner[:-1]).all())
        #: Where each entry comes in the list of all parts' entries.
        self.place = listed = np.arange(len(owner), dtype=self.index)
        if not self.direct:
            listed = Selection.by_label(owner, order).positions
            self.place = inverse(listed)
        parts = np.arange(count + 1, dtype=owner.dtype)
        self.starts = np.searchsorted(owner if self.direct else owner[listed], parts)
        self.owned = [listed[a:b].copy() for a, b in pairwise(self.starts)]
        self.chunked: list[Selection | None] = [None] * count
        if self.direct:
            self.chunks = tuple(len(own) for own in self.owned if len(own)) or (0,)
            self.by_chunk: list[Selection | None] = [None] * len(self.chunks)
            ranks = accumulate(bool(len(own)) for own in self.owned)
            self.sources = [
                [r - 1] * bool(len(own)) for r, own in zip(ranks, self.owned, strict=True)
            ]
        else:
            self._deal_from(chunks)

    def _deal_from(self, chunks: tuple[int, ...]) -> None:
        edges = np.cumsum([0, *chunks])
        self.chunks = chunks
        self.by_chunk = [Selection.by_label(self.owner[a:b]) for a, b in pairwise(edges)]
        self.sources = []
        ascending = Selection.by_label(self.owner).positions
        for part, (a, b) in enumerate(pairwise(self.starts)):
            own = ascending[a:b]
            cuts = pairwise(np.searchsorted(own, edges).tolist())
            spans = {chunk: slice(*cut) for chunk, cut in enumerate(cuts) if cut[0] < cut[1]}
            self.chunked[part] = Selection(self.place[own] - self.index.type(a), spans)
            self.sources.append(list(spans))


def plan(traffic: Traffic, numbering: Numbering) -> Plan:
    count, index, place = len(numbering.owned), numbering.index, numbering.place
    # Both ends list a message's words in the owner's local order.
    by_place = np.argsort(place[traffic.lines], kind="stable")
    lines, users = traffic.lines[by_place].astype(index), traffic.users[by_place]
    owners = traffic.owner[lines]
    lent = _per_part(owners, users, (place[lines] - numbering.starts[owners]).astype(index), count)
    borrowed = _per_part(users, owners, lines, count)
    halos = list(map(Halo, numbering.owned, lent, borrowed, numbering.chunked))
    sizes = [len(own) for own in numbering.owned]
    partners = ([list(s.partners) for s in side] for side in (lent, borrowed))
    outline = Outline(numbering.chunks, numbering.direct, sizes, numbering.sources, *partners)
    return Plan(halos, numbering.by_chunk, outline)


def _per_part(parts: Array, partners: Array, items: Array, count: int) -> list[Selection]:
    order = _stable_order(partners)
    order = order[_stable_order(parts[order])]
    partners, items = partners[order], items[order]
    cuts = np.searchsorted(parts[order], np.arange(count + 1))
    return [Selection(items[a:b].copy(), _groups(partners[a:b])) for a, b in pairwise(cuts)]


def _stable_order(labels: Array) -> Array:
    # NumPy sorts 16-bit keys by radix.
    narrow = labels.max(initial=0) < 1 << 16
    return np.argsort(labels.astype(np.uint16) if narrow else labels, kind="stable")


def _groups(labels: Array) -> dict[int, slice]:
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    cuts = [*starts.tolist(), len(labels)]
    return dict(zip(labels[starts].tolist(), map(slice, cuts, cuts[1:]), strict=True))
