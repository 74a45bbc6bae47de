"""Letting results that are computed together read their common input once.

A task usually reads its own share of a file, so that no block waits in memory. Where a task needs
one stored block and has nothing else to wait for, the read can be a task of its own instead. Its
key is the block's, so Dask runs it once for all such tasks, and runs those straight after it.
"""

from collections.abc import Iterator

from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef
from dask.utils import key_split

from .graphs import Key, Node, dependencies, extend, keyed, new_name
from .grid import Blocks
from .source import MOST_FUSED


def sharing_read(node: Node, graph: HighLevelGraph) -> Node | None:
    """The node with its one read of a whole block left to that block's task; or None."""
    reads = set(_reads(node))
    if len(reads) != 1 or not _waits_only_for(reads.pop(), node, graph):
        return None
    return _referring(node)


def sharing_reads(blocks: Blocks) -> Blocks:
    """The same matrix, from tasks that share their reads where they can."""
    name, layer, changed = new_name(key_split(blocks.name)), {}, False
    for at in blocks.positions():
        task = blocks.graph[blocks.key(*at)]
        if not isinstance(task, Task):
            return blocks
        node = sharing_read(Task(None, task.func, *task.args, **task.kwargs), blocks.graph)
        layer[name, *at] = keyed((name, *at), task if node is None else node)
        changed |= node is not None
    if not changed:
        return blocks
    graph = extend([blocks.graph], {name: layer})
    return Blocks(graph, name, blocks.chunks, blocks.dtype, blocks.sparse, blocks.counts)


def _reads(node: Node) -> Iterator[Key]:
    """The keys of the block tasks that are nested in a node. No other nested task has a key."""
    if isinstance(node, Task) and node.key is not None:
        yield node.key
    elif isinstance(node, Task):
        for argument in node.args:
            yield from _reads(argument)


def _referring(node: Node) -> Node:
    if not any(_reads(node)):
        return node
    if node.key is not None:
        return TaskRef(node.key)
    arguments = map(_referring, node.args)
    if isinstance(node, List):
        return List(*arguments)
    return Task(None, node.func, *arguments, **node.kwargs)


def _waits_only_for(read: Key, node: Node, graph: HighLevelGraph) -> bool:
    """Whether all that a node needs is data, or follows from the read in a few steps."""
    pending, seen = list(dependencies(node)), {read}
    while pending:
        if (key := pending.pop()) in seen:
            continue
        seen.add(key)
        task = graph[key]
        if len(seen) > MOST_FUSED or isinstance(task, tuple | list):
            return False
        if isinstance(task, Task) and not task.dependencies:
            return False
        pending += getattr(task, "dependencies", ())
    return True
