"""The vector work of PageRank, in one sweep for each step."""

import numpy as np

from ..jit import kernel, summing_kernel
from ..rowwise import rowwise

Array = np.ndarray


@rowwise("rank", "votes", "targets", "share", "cast")
@summing_kernel
def rerank(
    damping: float, votes: Array, jump: float, targets: Array | None, share: Array, rank: Array,
    cast: Array,
) -> tuple[float, float]:  # fmt: skip
    """rank ← damping·votes + jump·targets, and cast ← share·rank.

    Gives the change in the 1-norm, and the rank of the vertices whose share is 0.
    """
    change = dangling = 0.0
    for i in range(len(rank)):
        value = damping * votes[i] + (jump if targets is None else jump * targets[i])
        change += abs(value - rank[i])
        dangling += 0.0 if share[i] else value
        rank[i], cast[i] = value, share[i] * value
    return change, dangling


@rowwise("weights", "share", largest=True)
@kernel
def invert(weights: Array, share: Array) -> float:
    """share ← 1 / weights, or 0 where those are 0. Gives the largest value of either."""
    largest = 0.0
    for i in range(len(weights)):
        share[i] = 1 / weights[i] if weights[i] else 0.0
        largest = np.maximum(largest, np.maximum(weights[i], share[i]))
    return largest
