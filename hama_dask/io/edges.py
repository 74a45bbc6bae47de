"""Edge lists as adjacency matrices. One pass finds the vertices, and a second routes the edges."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef

from ..blocks.budget import ALWAYS_ALLOWED, budget, require
from ..blocks.graphs import constant, edges, extend, new_name
from ..blocks.grid import Blocks
from ..blocks.machine import thread_count
from ..blocks.running import run
from ..blocks.sizes import block_count, task_room
from ..errors import FormatError, InputError
from ..kernels.entries import Dealt, by_block, firsts, least, summed
from ..kernels.labels import Positions, distinct
from ..shuffle.entries import RowSample, from_entries, sampled_heights
from . import parquet
from .edge_text import Edges, describe
from .file import File, Location, Path, locate
from .small import here_if_small, whole_if_small
from .text import byte_spans

Reader = Callable[[], Iterable[Edges]]

_BUILDERS = {"first": firsts, "sum": summed, "min": least}
# What a label costs with the tables that find it: an integer, and a short name.
_LABEL_BYTES = {False: 40, True: 200}


def read_edges(
    path: Path,
    directed: bool = True,
    duplicates: str = "first",
    storage_options: dict[str, Any] | None = None,
) -> tuple[Blocks, np.ndarray]:
    """The float64 adjacency matrix, and the sorted integers or names of its vertices."""
    if duplicates not in tuple(_BUILDERS):
        raise InputError(f"duplicates must be 'first', 'sum' or 'min', not {duplicates!r}")
    where = locate(path, storage_options)
    if where.name.lower().endswith((".parquet", ".pq", ".parq")):
        table = parquet.open_table(where)
        nbytes, choices = 16 * table.rows, partial(_parquet_readers, where, table)
    else:
        file = File(where)
        nbytes, choices = file.size * (4 if where.compression else 1), partial(_text_readers, file)
    with here_if_small(nbytes) as small:
        readers, labels, sample, count = _vertices(choices(), directed)
        shape, dtype = (len(labels), len(labels)), np.dtype(float)
        heights, nnz = sampled_heights(sample, count, shape, dtype)
        key = new_name("vertices"), 0
        graph = extend([], {key[0]: {key: Task(key, _finder, constant(labels))}})
        shared = TaskRef(key), constant(edges(heights)), directed
        sources = [Task(None, _deal, constant(reader), *shared) for reader in readers]
        build = _BUILDERS[duplicates]
        blocks = from_entries(
            "read-edges", sources, heights, shape, dtype, [graph], nnz, build=build
        )
        return whole_if_small(blocks) if small else blocks, labels


def _text_readers(file: File) -> list[tuple[list[Reader], bool]]:
    """The ways to read a file, each with whether it gives names: a name may come late."""
    text = describe(file)
    spans = byte_spans(file, text.body, block_count(file.size))
    capacity = int(np.clip(task_room() // 1024, 1 << 10, 1 << 20))
    ways = [text] if text.named else [text, replace(text, named=True)]
    return [([partial(way.edges, span, capacity) for span in spans], way.named) for way in ways]


def _parquet_readers(where: Location, table: parquet.Table) -> list[tuple[list[Reader], bool]]:
    names = parquet.triple_columns(where, list(table.dtypes), weights_optional=True)
    kinds = [table.dtypes[name].kind for name in names]
    named = "O" in kinds[:2]
    if not (set(kinds[:2]) <= set("iuO") and set(kinds[2:]) <= set("biuf")):
        raise where.error(f"{', '.join(names)} must be integers or names, and weights real numbers")
    return [([partial(_parquet_edges, share, names, named) for share in table.shares], named)]


def _parquet_edges(share: parquet.Share, names: list[str], named: bool) -> Iterator[Edges]:
    for batch in share.columns(names):
        if named:
            ends = [np.array(list(map(str, ids.tolist())), object) for ids in batch[:2]]
        elif any(ids.dtype == np.uint64 and ids.max(initial=0) >> 63 for ids in batch[:2]):
            raise share.source.error("an id is 2**63 or more; store the ids as strings")
        else:
            ends = [ids.astype(np.int64) for ids in batch[:2]]
        yield *ends, *(weights.astype(float) for weights in batch[2:])


def _vertices(
    ways: list[tuple[list[Reader], bool]], directed: bool
) -> tuple[list[Reader], np.ndarray, np.ndarray, int]:
    """The readers that work, the labels, the rows of a sample of entries, and the entries."""
    (readers, named), limit = ways[0], max(budget(), ALWAYS_ALLOWED)
    # Each scan holds up to all the labels, so there are no more scans than threads.
    groups = [readers[k :: thread_count()] for k in range(min(thread_count(), len(readers)))]
    tasks = [Task(None, _scan, constant(group), named, directed, limit) for group in groups]
    try:
        scans = run("find-vertices", tasks, [])
    except FormatError as error:
        if len(ways) == 1 or not any(f": the {end} " in str(error) for end in ("source", "target")):
            raise
        return _vertices(ways[1:], directed)
    labels = _union([found for found, _ in scans], named, limit)
    sample, count = RowSample.joined([sample for _, sample in scans])
    return readers, labels, np.searchsorted(labels, sample), count


def _scan(
    readers: list[Reader], named: bool, directed: bool, limit: int
) -> tuple[np.ndarray, RowSample]:
    found: list[np.ndarray] = []
    sample = RowSample()
    for reader in readers:
        for batch in reader():
            found.append(_union(list(batch[:2]), named, limit, ordered=False))
            if sum(map(len, found)) > 3 * len(found[0]):
                found = [_union(found, named, limit, ordered=False)]
            for ends in batch[: 1 if directed else 2]:
                sample.add(ends)
    return _union(found, named, limit, ordered=False), sample


def _union(arrays: list[np.ndarray], named: bool, limit: int, ordered: bool = True) -> np.ndarray:
    if named:
        names = set().union(*(array.tolist() for array in arrays))
        labels = np.array(sorted(names) if ordered else list(names), object)
    else:
        labels = distinct(np.empty(0, np.int64), *arrays)
    require(len(labels) * _LABEL_BYTES[named], limit, f"numbering {len(labels)} vertices or more")
    return labels


def _finder(labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    if labels.dtype != object:
        return Positions(labels)
    return partial(_look_up, {name: k for k, name in enumerate(labels.tolist())})


def _look_up(positions: dict[str, int], names: np.ndarray) -> np.ndarray:
    return np.fromiter(map(positions.__getitem__, names.tolist()), np.int64, len(names))


def _deal(
    reader: Reader, find: Callable[[np.ndarray], np.ndarray], cuts: np.ndarray, directed: bool
) -> Iterator[Dealt]:
    for batch in reader():
        rows, columns = find(batch[0]), find(batch[1])
        weights = np.ascontiguousarray(batch[2]) if len(batch) > 2 else np.ones(len(rows))
        if not directed:
            # Each edge is followed by its reverse, so that both agree on which duplicate is first.
            kept = np.column_stack([np.ones(len(rows), bool), rows != columns]).ravel()
            pairs = np.column_stack([rows, columns])
            rows, columns = pairs.ravel()[kept], pairs[:, ::-1].ravel()[kept]
            weights = np.repeat(weights, 2)[kept]
        yield by_block(rows, columns, weights, cuts, int(cuts[-1]))
