"""Edge lists as adjacency matrices. One pass finds the vertices, and a second routes the edges."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import Task

from ..blocks.budget import allowance
from ..blocks.graphs import constant
from ..blocks.grid import Blocks
from ..blocks.machine import thread_count
from ..errors import FormatError, InputError
from ..kernels.graph.labels import Positions
from ..kernels.sparse.entries import Dealt, by_block, firsts, least, summed
from ..kernels.sparse.routing import sorted_distinct
from ..kernels.text.names import Names
from ..shuffle.entries import RowSample
from .columns import Chosen, Column, advice
from .eager import scanner, whole_if_small
from .edge_source import EdgeReader, Edges, EdgeSource
from .file import File, Location, Path, locate
from .formats import format_of
from .frames import frame_source, is_frame
from .parquet.edges import parquet_source
from .routing import merged_names, routed_entries
from .text.edges import EdgeText, describe_edges
from .text.fields import shown
from .text.options import TextOptions
from .vocabulary import charge_labels, require_labels

_DIGITS = re.compile(r"[-+]?\d+(\.0*)?", re.ASCII)
_BUILDERS = {"first": firsts, "sum": summed, "min": least}
# If at most one id in this many is a word, and the others are integers, the words seem typos.
_IDS_A_TYPO = 10
# The ids of new batches wait until they outnumber the merged ones, so merging takes linear time.
_MOST_UNMERGED = 3


class _Lookup(NamedTuple):
    #: What to give the readers.
    names: Names | None
    #: Turns the ends that they then give into positions.
    positions: Callable[[np.ndarray], np.ndarray]


class _Vertices(NamedTuple):
    labels: np.ndarray
    lookup: _Lookup
    #: One for each task that looked through the edges.
    samples: list[RowSample]


def read_edges(
    path: Path,
    directed: bool | None = None,
    duplicates: str = "first",
    storage_options: dict[str, Any] | None = None,
    *,
    source: Column | None = None,
    target: Column | None = None,
    weight: Column | None = None,
    ids: str | None = None,
    **text_options: Any,
) -> tuple[Blocks, np.ndarray]:
    """The float64 adjacency matrix, and the sorted integers or names of its vertices."""
    if duplicates not in tuple(_BUILDERS):
        raise InputError(f"duplicates must be 'first', 'sum' or 'min', not {duplicates!r}")
    if ids not in (None, "integers", "names"):
        raise InputError(f"ids must be 'integers' or 'names', not {ids!r}")
    chosen = Chosen(source, target, weight)
    for_text = [name for name, value in text_options.items() if value is not None]
    where = None if is_frame(path) else locate(path, storage_options)
    if where and not _is_parquet(where):
        text = describe_edges(File(where), TextOptions(**text_options), chosen, ids, directed)
        edges = text.source()
        vertices = _vertices(edges) if ids else _names_or_integers(text)
    elif for_text:
        raise InputError(
            f"{for_text[0]} does not apply to {where.name if where else 'a DataFrame'}"
        )
    else:
        edges = parquet_source(where, chosen, ids) if where else frame_source(path, chosen, ids)
        edges = replace(edges, directed=directed is None or directed)
        vertices = _vertices(edges)
    return _adjacency(edges, vertices, duplicates), vertices.labels


def _is_parquet(where: Location) -> bool:
    return format_of(where.suffix) == "parquet" or (where.local and where.fs.isdir(where.path))


def _adjacency(edges: EdgeSource, vertices: _Vertices, duplicates: str) -> Blocks:
    rows, count = RowSample.joined(vertices.samples)
    sample, size = (vertices.lookup.positions(rows), count), len(vertices.labels)
    dealers = [partial(_deal, reader, edges.directed) for reader in edges.readers]
    shape, dtype, build = (size, size), np.dtype(float), _BUILDERS[duplicates]
    blocks = routed_entries("read-edges", dealers, vertices.lookup, sample, shape, dtype, build)
    return whole_if_small(edges.nbytes, blocks)


def _names_or_integers(text: EdgeText) -> _Vertices:
    """Ids are integers if all are, and else names. A few words among integers are refused."""
    if not text.named:
        with suppress(FormatError):  # A name may come late. Any other fault will be met again.
            return _vertices(text.source())
    vertices = _vertices(replace(text, named=True).source())
    labels = vertices.labels
    few = max(1, len(labels) // _IDS_A_TYPO)
    # Words sort after digits, so a search from the end soon finds more than a few.
    words = (name for name in reversed(labels) if not _DIGITS.fullmatch(name))
    if 0 < len(list(islice(words, few + 1))) <= few < len(labels) - 1:
        as_integers = replace(text, named=False, table=replace(text.table, strict_ids=False))
        try:
            _vertices(as_integers.source())
        except FormatError as error:  # It names the line.
            options = advice("ids='names'")
            raise FormatError(f"{error}, though most ids are. Mend it, or {options}") from None
    return vertices


def _vertices(edges: EdgeSource) -> _Vertices:
    limit, threads = allowance(), thread_count()
    # Each task holds up to all the labels, so there are no more tasks than threads.
    groups = [edges.readers[k::threads] for k in range(min(threads, len(edges.readers)))]
    look = partial(_scan_names, edges.doubtful) if edges.named else _scan_ids
    tasks = [Task(None, look, constant(group), edges.directed, limit) for group in groups]
    scans = scanner(edges.nbytes)("find-vertices", tasks)
    found, samples = [scan[0] for scan in scans], [scan[1] for scan in scans]
    if edges.named:
        _doubt_header(edges, mentions=sum(scan[2] for scan in scans))
        names = merged_names(found, samples, limit)
        labels, positions = names.ordered()
        lookup = _Lookup(names, partial(np.take, positions))
    else:
        labels = _union(found, limit)
        lookup = _Lookup(None, Positions(labels))
    charge_labels(labels)
    return _Vertices(labels, lookup, samples)


def _doubt_header(edges: EdgeSource, mentions: int) -> None:
    """Refuse a first line whose names occur nowhere else."""
    if edges.where and edges.doubtful and mentions == len(edges.doubtful):
        words = " or ".join(map(shown, edges.doubtful))
        raise edges.where.error(
            f"the first line may be a header, since no other has {words}; "
            + advice("header=True", "header=False")
        )


def _scan_ids(
    readers: list[EdgeReader], directed: bool, limit: int
) -> tuple[np.ndarray, RowSample]:
    found: list[np.ndarray] = []
    sample = RowSample()
    for batch in _sampled(readers, None, directed, sample):
        found.append(_union(list(batch[:2]), limit))
        if sum(map(len, found)) > _MOST_UNMERGED * len(found[0]):
            found = [_union(found, limit)]
    return _union(found, limit), sample


def _scan_names(
    watched: tuple[str, ...], readers: list[EdgeReader], directed: bool, limit: int
) -> tuple[Names, RowSample, int]:
    """Also gives how often the ``watched`` names came."""
    names, sample, mentions = Names(), RowSample(), 0
    names.numbers_of(watched)  # They get the first numbers.
    for batch in _sampled(readers, names, directed, sample):
        mentions += sum(int(np.count_nonzero(ends < len(watched))) for ends in batch[:2])
        require_labels(len(names), True, limit)
    return names, sample, mentions


def _sampled(
    readers: list[EdgeReader], names: Names | None, directed: bool, sample: RowSample
) -> Iterator[Edges]:
    for reader in readers:
        for batch in reader(names):
            for ends in batch[: 1 if directed else 2]:
                sample.add(ends)
            yield batch


def _union(arrays: list[np.ndarray], limit: int) -> np.ndarray:
    labels = sorted_distinct(np.concatenate([np.empty(0, np.int64), *arrays]))
    require_labels(len(labels), False, limit)
    return labels


def _deal(reader: EdgeReader, directed: bool, lookup: _Lookup, cuts: np.ndarray) -> Iterator[Dealt]:
    for batch in reader(lookup.names):
        rows, columns = map(lookup.positions, batch[:2])
        weights = batch[2] if len(batch) > 2 else np.ones(len(rows))
        if not directed:
            # Each edge is followed by its reverse, so that both agree on which duplicate is first.
            kept = np.column_stack([np.ones(len(rows), bool), rows != columns]).ravel()
            pairs = np.column_stack([rows, columns])
            rows, columns = pairs.ravel()[kept], pairs[:, ::-1].ravel()[kept]
            weights = np.repeat(weights, 2)[kept]
        yield by_block(rows, columns, weights, cuts, int(cuts[-1]))
