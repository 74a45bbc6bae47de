"""Operands that many tasks need, which must not pile up in memory."""

from ..blocks.budget import budget
from ..blocks.grid import Blocks
from ..shuffle.park import park


def fits(blocks: Blocks) -> bool:
    """Whether a process can keep the whole matrix beside another such, and still work."""
    return blocks.nbytes <= 1 << 20 or blocks.nbytes <= budget() / 6


def parked(blocks: Blocks) -> Blocks:
    """The matrix in a form that tasks can take any pieces of, in any order."""
    if blocks.steady:
        return blocks
    return park(blocks)
