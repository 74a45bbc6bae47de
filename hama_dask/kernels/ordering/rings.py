"""Priority queues as buckets, each a doubly linked ring that runs through its head."""

import numpy as np

from ..steps import inlined_step

Array = np.ndarray

#: There is one for each vertex, and then one for each head.
LINK = np.dtype([("before", "u4"), ("after", "u4")])


@inlined_step
def insert(links: Array, head: int, v: int) -> None:
    """Put v first in a ring."""
    first = links[head].after
    links[v].before, links[v].after = head, first
    links[head].after = links[first].before = v


@inlined_step
def remove(links: Array, v: int) -> None:
    """Leave v in a ring of its own, where it may be already."""
    before, after = links[v].before, links[v].after
    links[before].after, links[after].before = after, before
    links[v].before = links[v].after = v
