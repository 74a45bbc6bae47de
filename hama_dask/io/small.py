"""Small files, which are read at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import dask

from ..algebra.gather import gather
from ..blocks.budget import budget
from ..blocks.grid import Blocks
from ..blocks.sources import from_memory

# Up to this size, a file is read in less time than it takes to schedule tasks.
_SMALL = 2 << 20


@contextmanager
def here_if_small(nbytes: int) -> Iterator[bool]:
    """Whether a file is small. If so, tasks run in this thread, and no worker needs to see it."""
    small = nbytes <= min(_SMALL, budget() // 8)
    with dask.config.set({"scheduler": "synchronous"} if small else {}):
        yield small


def whole_if_small(blocks: Blocks) -> Blocks:
    """A small file's matrix, read now so that its faults show at once."""
    return blocks if blocks.nbytes > 8 * _SMALL else from_memory(gather(blocks))


def at_once_if_small(nbytes: int, lazy: Callable[[], Blocks]) -> Blocks:
    with here_if_small(nbytes) as small:
        return whole_if_small(lazy()) if small else lazy()
