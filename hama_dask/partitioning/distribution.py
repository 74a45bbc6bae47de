"""A whole data distribution, and its cost in the BSP model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .layout import EntryParts, Layout
from .sharing import Footprint, Sharing
from .vectors import free_owners, shared_owners

Array = np.ndarray

#: The times for a word (g) and for an exchange (l), in units of multiplying one entry. They are
#: constants, so that a matrix is partitioned alike everywhere. docs/scaling.md has measurements.
WORD_TIME, STEP_TIME = 8, 20_000
# An exchange counts for at most this share of the work. Where latency outweighs that, the remedy
# is fewer parts, and not a layout that saves an exchange by sending more words.
_MOST_LATENCY = 1 / 8


@dataclass(frozen=True)
class Cost:
    """What one product u = Av costs. A word is one vector entry."""

    #: Words sent in all.
    volume: int
    #: The most words that any part sends, or receives, in the fan-out.
    h_fanout: int
    #: The same for the fan-in.
    h_fanin: int
    #: Messages in both phases.
    messages: int
    #: Entries of the largest part over the mean, less 1.
    imbalance: float
    #: Entries of the largest part.
    work: int

    def reversed(self) -> "Cost":
        """The cost of the transposed product."""
        return replace(self, h_fanout=self.h_fanin, h_fanin=self.h_fanout)

    @property
    def exchange(self) -> float:
        """(h_fanout + h_fanin)·g."""
        return (self.h_fanout + self.h_fanin) * WORD_TIME

    @property
    def time(self) -> float:
        """work + (h_fanout + h_fanin)·g + steps·l, the score by which layouts are chosen."""
        latency = min(STEP_TIME, _MOST_LATENCY * self.work)
        return self.work + self.exchange + (bool(self.h_fanout) + bool(self.h_fanin)) * latency


@dataclass(frozen=True)
class Traffic:
    """For one vector: entry ``lines[k]`` passes between its owner and part ``users[k]``."""

    owner: Array
    lines: Array
    users: Array

    def measure(self, count: int) -> tuple[int, int]:
        """h, and the number of messages."""
        owners = self.owner[self.lines]
        h = max(np.bincount(side, minlength=1).max() for side in (owners, self.users))
        pairs = np.sort(owners.astype(np.int64) * count + self.users)
        return int(h), int(np.count_nonzero(np.diff(pairs, prepend=-1)))


@dataclass(frozen=True)
class Distribution:
    u: Traffic
    v: Traffic
    cost: Cost
    #: The entries of each part.
    loads: list[int]

    def __sizeof__(self) -> int:
        return sum(a.nbytes for side in (self.u, self.v) for a in vars(side).values())


def distribute(
    prints: dict[int, Footprint],
    rule: Layout | EntryParts,
    shape: tuple[int, int],
    shared: bool,
    owners: Sequence[Array] = (),
) -> Distribution:
    """Distribute the vectors, given the footprint of every part under ``rule``.

    ``owners`` may give the owners of u and of v, which are then not chosen.
    """
    count = rule.parts
    held = sorted(prints.items())
    rows = Sharing.of([(p, f.rows) for p, f in held], shape[0])
    columns = Sharing.of([(p, f.columns) for p, f in held], shape[1])
    row_home, column_home = rule.homes
    if owners:
        u_owner, v_owner = owners
    elif shared:
        home = column_home if row_home is None else row_home
        u_owner = v_owner = shared_owners(rows, columns, count, home, rule.diagonal)
    else:
        u_owner = free_owners(rows, count, row_home)
        v_owner = free_owners(columns, count, column_home)
    u, v = Traffic(u_owner, *rows.others(u_owner)), Traffic(v_owner, *columns.others(v_owner))
    (h_fanin, to_u), (h_fanout, from_v) = u.measure(count), v.measure(count)
    loads = [prints[p].load if p in prints else 0 for p in range(count)]
    volume, messages = len(u.lines) + len(v.lines), to_u + from_v
    cost = Cost(volume, h_fanout, h_fanin, messages, imbalance_of(loads), max(loads))
    return Distribution(u, v, cost, loads)


def imbalance_of(loads: Sequence[int]) -> float:
    return max(loads) * len(loads) / sum(loads) - 1 if sum(loads) else 0.0


def cheapest(costs: Sequence[Cost], imbalance: float, ceiling: int) -> int:
    """Which layout to take: the fastest of those that are balanced and send at most ``ceiling``.

    Where none is balanced, twice the least imbalance counts as balanced.
    """
    frugal = [k for k, cost in enumerate(costs) if cost.volume <= ceiling]
    least = min(costs[k].imbalance for k in frugal)
    limit = imbalance if least <= imbalance else 2 * least
    return min((k for k in frugal if costs[k].imbalance <= limit), key=lambda k: costs[k].time)
