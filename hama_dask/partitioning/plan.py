"""The exchange plan: each part's numbering of a vector, and what it trades with whom."""

import hashlib
import uuid
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from ..kernels.sparse.csr import index_dtype
from ..kernels.sparse.ordering import inverse
from .distribution import Traffic
from .selection import Selection

Array = np.ndarray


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

    @classmethod
    def of_stretches(
        cls, sizes: list[int], borrowers: list[list[int]], lenders: list[list[int]]
    ) -> "Outline":
        """Where parts own stretches, in order. Each that is not empty is then a chunk."""
        ranks = accumulate(map(bool, sizes))
        sources = [[rank - 1] * bool(size) for rank, size in zip(ranks, sizes, strict=True)]
        return cls(tuple(filter(None, sizes)) or (0,), True, sizes, sources, borrowers, lenders)

    def new_token(self) -> str:
        """A name for this layout. Stretches of equal sizes get equal names."""
        if not self.direct:
            return f"dealt-{uuid.uuid4().hex}"
        return f"stretches-{hashlib.sha256(repr(self.sizes).encode()).hexdigest()[:32]}"


@dataclass(frozen=True)
class ExchangePlan:
    halos: list[Halo]
    #: For each chunk, its places by part; none if the outline is direct.
    chunks: list[Selection]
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
        self.chunked: list[Selection | None] = [None] * count
        if self.direct:
            self._take_ranges(count)
        else:
            self._deal_from(count, order, chunks)

    @classmethod
    def of_stretches(cls, cuts: Array, order: Array, chunks: tuple[int, ...]) -> "Numbering":
        """Where part p owns ``order[cuts[p]:cuts[p + 1]]``."""
        owner = np.empty(len(order), np.int32)
        for part, (start, stop) in enumerate(pairwise(cuts)):
            owner[order[start:stop]] = part
        return cls(owner, len(cuts) - 1, order, chunks)

    def place(self, lines: Array) -> Array:
        """Where some entries come in the list of all parts' entries."""
        return lines if self.direct else self._places[lines]

    def renamed(self, halo: Halo, part: int) -> Halo:
        """A halo whose indices are such places, with the global indices instead."""
        borrowed = Selection(self._listed[halo.borrowed.positions], halo.borrowed.partners)
        return Halo(self.owned[part], halo.lent, borrowed, self.chunked[part])

    def _take_ranges(self, count: int) -> None:
        self.starts = np.searchsorted(self.owner, np.arange(count + 1, dtype=self.owner.dtype))
        self.owned = [np.arange(a, b, dtype=self.index) for a, b in pairwise(self.starts)]
        self.by_chunk: list[Selection] = []

    def _deal_from(self, count: int, order: Array | None, chunks: tuple[int, ...]) -> None:
        listed = Selection.by_label(self.owner, order)
        ascending = listed if order is None else Selection.by_label(self.owner)
        spans = [listed.partners.get(part, slice(0, 0)) for part in range(count)]
        self.owned = [listed.positions[span].copy() for span in spans]
        self.starts = np.cumsum([0, *map(len, self.owned)])
        self._listed, self._places = listed.positions, inverse(listed.positions)
        boundaries = np.cumsum([0, *chunks]).astype(self.index)
        self.chunks, self.sources = chunks, list[list[int]]()
        self.by_chunk = [Selection.by_label(self.owner[a:b]) for a, b in pairwise(boundaries)]
        for part, span in enumerate(spans):
            own = ascending.positions[span]
            cuts = pairwise(np.searchsorted(own, boundaries).tolist())
            within = {chunk: slice(*cut) for chunk, cut in enumerate(cuts) if cut[0] < cut[1]}
            self.chunked[part] = Selection(self._places[own] - span.start, within)
            self.sources.append(list(within))


def plan_exchange(traffic: Traffic, numbering: Numbering) -> ExchangePlan:
    count, index = len(numbering.owned), numbering.index
    # Both ends list a message's words in the owner's local order.
    places = numbering.place(traffic.lines)
    by_place = np.argsort(places, kind="stable")
    lines, users = traffic.lines[by_place].astype(index), traffic.users[by_place]
    owners = traffic.owner[lines]
    lent = _per_part(
        owners, users, (places[by_place] - numbering.starts[owners]).astype(index), count
    )
    borrowed = _per_part(users, owners, lines, count)
    halos = list(map(Halo, numbering.owned, lent, borrowed, numbering.chunked))
    sizes = [len(own) for own in numbering.owned]
    borrowers, lenders = ([list(s.partners) for s in side] for side in (lent, borrowed))
    if numbering.direct:
        outline = Outline.of_stretches(sizes, borrowers, lenders)
    else:
        outline = Outline(numbering.chunks, False, sizes, numbering.sources, borrowers, lenders)
    return ExchangePlan(halos, numbering.by_chunk, outline)


def _per_part(parts: Array, partners: Array, items: Array, count: int) -> list[Selection]:
    """Each part's ``items``, by partner."""
    by_part, found = Selection.by_label(parts), []
    for part in range(count):
        if part not in by_part.partners:
            found.append(Selection(items[:0].copy(), {}))
        else:
            at = by_part.of(part)
            by_partner = Selection.by_label(partners[at])
            found.append(Selection(items[at[by_partner.positions]], by_partner.partners))
    return found
