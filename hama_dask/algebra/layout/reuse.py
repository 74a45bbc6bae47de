"""Operands that several tasks each take the same regions of."""

from dataclasses import replace

from ...blocks.from_arrays import from_block
from ...blocks.grid import BY_TASKS, Blocks
from ...blocks.machine import current_client
from ...blocks.running import on_workers
from ...blocks.source import Readable
from .gather import gather
from .holding import fits, rereadable
from .transpose import transpose


def reusable(blocks: Blocks) -> Blocks:
    """The matrix, made once and shared if it fits, or else read again by each task."""
    if blocks.flipped is not None and not blocks.sparse:
        source = reusable(blocks.flipped)
        return blocks if source is blocks.flipped else transpose(source)
    if blocks.in_memory or blocks.whole is not None:
        return blocks
    if not fits(blocks):
        return rereadable(blocks)
    return replace(blocks, source=BY_TASKS) if isinstance(blocks.source, Readable) else blocks


def computed(blocks: Blocks) -> Blocks:
    """As ``reusable``, but computed now, for a plan that must look at the values."""
    if blocks.in_memory:
        return blocks
    if not fits(blocks):
        return rereadable(blocks)
    return from_block(gather(blocks)) if current_client() is None else on_workers(blocks)
