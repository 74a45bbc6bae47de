"""Names in UTF-8, numbered in the order first seen."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from ..jit import kernel
from ..prefetch import prefetch
from .words import SLACK, high_product, word_at

Array = np.ndarray

_U = np.uint64
_I: Any = np.int64
_GOLDEN, _LOW = _U(0x9E3779B97F4A7C15), _U(2**32 - 1)
# Each load is started this many names early, which is about as long as a miss of the cache takes.
_AHEAD = 8


class Names:
    """A hash table from names to their numbers. Threads may share it while it gets no new name."""

    def __init__(self, room: int = 1 << 9, nbytes: int = 1 << 12) -> None:
        self.count = 0
        #: Name k is ``text[ends[k] : ends[k + 1]]``.
        self.text, self.ends = np.zeros(nbytes + SLACK, np.uint8), np.zeros(room + 1, np.int64)
        #: Half of a name's hash above its number plus one; or 0.
        self.table = np.zeros(2 * room, np.uint64)

    def __len__(self) -> int:
        return self.count

    def __sizeof__(self) -> int:
        return self.text.nbytes + self.ends.nbytes + self.table.nbytes

    def numbers(self, text: Array, starts: Array, stops: Array) -> Array:
        """The number of each ``text[start:stop]``. ``SLACK`` bytes must follow the last."""
        found, done = np.empty(len(starts), np.int64), 0
        hashes = np.empty(len(starts), np.uint64)
        _hash(text, starts, stops, hashes)
        while True:
            mine = self.text, self.ends, self.table, self.count
            done, self.count = _number(text, starts, stops, hashes, found, done, *mine)
            if done == len(found):
                return found
            self._grow(int(stops[done] - starts[done]))

    def numbers_of(self, names: Iterable[str]) -> Array:
        coded = [name.encode("utf-8", "surrogateescape") for name in names]
        text = np.frombuffer(bytearray(b"".join([*coded, bytes(SLACK)])), np.uint8)
        ends = np.cumsum([0, *map(len, coded)])
        return self.numbers(text, ends[:-1], ends[1:])

    def merge(self, other: "Names") -> Array:
        """Take in another's names, and give their numbers here."""
        ends = other.ends[: other.count + 1]
        return self.numbers(other.text, ends[:-1], ends[1:])

    def ordered(self) -> tuple[Array, Array]:
        """The names as sorted strings, and the position among those of each number."""
        raw, ends = self.text.tobytes(), self.ends[: self.count + 1].tolist()
        names = [
            raw[start:stop].decode("utf-8", "backslashreplace") for start, stop in pairwise(ends)
        ]
        order = np.array(sorted(range(len(names)), key=names.__getitem__), np.int64)
        labels = np.array(names, object)[order]
        # Bytes that are not UTF-8 may come to be spelled like another name.
        new = np.append(True, labels[1:] != labels[:-1])[: len(labels)]
        positions = np.empty(len(order), np.int64)
        positions[order] = np.cumsum(new) - 1
        return labels[new], positions

    def _grow(self, length: int) -> None:
        """Make room for one more name, of ``length`` bytes."""
        if self.ends[self.count] + length > len(self.text) - SLACK:
            self.text = np.append(self.text, np.zeros(len(self.text) + length, np.uint8))
        if self.count == len(self.ends) - 1:
            larger = Names(2 * self.count, len(self.text))
            larger.merge(self)
            self.ends, self.table = larger.ends, larger.table


@kernel
def _leading(at: int, length: int) -> np.uint64:
    """The first ``length`` bytes at an address, or the first eight."""
    return word_at(at) << _U(64 - 8 * min(length, 8))


@kernel
def _hash(text: Array, starts: Array, stops: Array, hashes: Array) -> None:
    base = _I(text.ctypes.data)
    for k in range(len(starts)):
        value = _U(stops[k] - starts[k]) * _GOLDEN
        for at in range(starts[k], stops[k], 8):
            value ^= _leading(base + at, stops[k] - at)
            value = high_product(value, _GOLDEN) ^ (value * _GOLDEN)
        hashes[k] = value * _GOLDEN


@kernel
def _same(first: int, second: int, length: int) -> bool:
    differences = _U(0)
    for at in range(0, length, 8):
        differences |= _leading(first + at, length - at) ^ _leading(second + at, length - at)
    return differences == 0


@kernel
def _number(
    text: Array, starts: Array, stops: Array, hashes: Array, found: Array, done: int,
    kept: Array, ends: Array, table: Array, count: int,
) -> tuple[int, int]:  # fmt: skip
    """Number the names from ``done`` on, until a new one has no room. Gives both counts."""
    given, own = _I(text.ctypes.data), _I(kept.ctypes.data)
    size, last = _U(len(table)), len(starts) - 1
    for k in range(done, len(starts)):
        # A name costs three misses of the cache, each of which needs the one before.
        prefetch(table, high_product(hashes[min(k + 3 * _AHEAD, last)], size))
        prefetch(ends, table[high_product(hashes[min(k + 2 * _AHEAD, last)], size)] & _LOW)
        soon = table[high_product(hashes[min(k + _AHEAD, last)], size)] & _LOW
        prefetch(kept, ends[max(soon, _U(1)) - _U(1)])
        slot, tag = high_product(hashes[k], size), (hashes[k] >> _U(8)) << _U(32)
        start, length = starts[k], stops[k] - starts[k]
        while table[slot] != 0:
            number = _I(table[slot] & _LOW) - 1
            likely = table[slot] & ~_LOW == tag and ends[number + 1] - ends[number] == length
            if likely and _same(given + start, own + ends[number], length):
                break
            slot = (slot + _U(1)) & (size - _U(1))
        if table[slot] == 0:
            if count == len(ends) - 1 or ends[count] + length > len(kept) - SLACK:
                return k, count
            for at in range(length):
                kept[ends[count] + at] = text[start + at]
            ends[count + 1] = ends[count] + length
            count += 1
            table[slot] = tag | _U(count)
        found[k] = _I(table[slot] & _LOW) - 1
    return len(starts), count
