"""A checksum of matrix entries that does not depend on their order or grouping."""

import numpy as np

from ..jit import kernel

Array = np.ndarray


def digest(rows: Array, columns: Array, values: Array) -> int:
    """A 64-bit sum over the entries that are not zero. Sums of disjoint sets add, modulo 2⁶⁴."""
    rows, columns = (np.ascontiguousarray(x, np.int64).view(np.uint64) for x in (rows, columns))
    parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
    words = (np.ascontiguousarray(part, np.float64).view(np.uint64) for part in parts)
    return sum(int(_sum(rows, columns, bits, k)) for k, bits in enumerate(words)) % 2**64


@kernel
def _mix(word: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    word += np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def _sum(rows: Array, columns: Array, bits: Array, salt: int) -> np.uint64:
    total = np.uint64(0)
    for k in range(len(bits)):
        if bits[k] << np.uint64(1):  # neither 0.0 nor -0.0
            place = _mix(_mix(rows[k] + rows[k] + np.uint64(salt)) ^ columns[k])
            total += _mix(place ^ bits[k])
    return total
