"""Random numbers that depend only on a key and a position, so that any block can make its own."""

import numpy as np

from ..jit import kernel


@kernel
def mix(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def uniform(stream: np.uint64, position: int) -> float:
    """Number ``position`` of a stream, in [0, 1). Any block can start anywhere in any stream."""
    bits = mix(stream + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15))
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@kernel
def scramble(vertex: int, scale: int, key: np.uint64) -> np.int64:
    """A permutation of ``range(2**scale)`` that is its own inverse: a palindromic Feistel net."""
    half = scale // 2
    low_mask, high_mask = np.uint64((1 << half) - 1), np.uint64((1 << (scale - half)) - 1)
    low, high = np.uint64(vertex) & low_mask, np.uint64(vertex) >> np.uint64(half)
    for turn in (1, 2, 1):
        if turn == 1:
            high ^= mix(key + low) & high_mask
        else:
            low ^= mix(~key + high) & low_mask
    return np.int64((high << np.uint64(half)) | low)
