"""Edge lists as adjacency matrices. One pass finds the vertices, and a second routes the edges."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from ..blocks.budget import allowance
from ..blocks.graphs import boundaries, constant, extend, new_name
from ..blocks.grid import Blocks
from ..blocks.machine import thread_count
from ..blocks.sizes import block_count
from ..errors import FormatError, InputError
from ..kernels.graph.labels import Positions, distinct
from ..kernels.sparse.entries import Dealt, by_block, firsts, least, summed
from ..kernels.text.names import Names
from ..shuffle.entries import RowSample, batch_length, from_entries, sampled_heights
from . import frames
from .columns import Chosen, Column, advice, edge_columns
from .eager import scanner, whole_if_small
from .file import File, Location, Path, locate
from .formats import format_of
from .parquet.table import Share, open_table
from .text.edges import Edges, EdgeText, describe_edges
from .text.fields import shown
from .text.lines import byte_spans
from .text.options import TextOptions
from .vocabulary import charge_labels, number_strings, require_labels

#: Gives batches of edges. With ``Names``, their ends are names, and come as their numbers there.
Reader = Callable[[Names | None], Iterable[Edges]]
#: The ``Names`` to read with, and a function from the ends that readers then give to positions.
Finder = tuple[Names | None, Callable[[np.ndarray], np.ndarray]]
#: The labels, how to find them, the sources of a sample of entries, and how many there are.
Vertices = tuple[np.ndarray, Finder, np.ndarray, int]

_DIGITS = re.compile(r"[-+]?\d+(\.0*)?", re.ASCII)
_BUILDERS = {"first": firsts, "sum": summed, "min": least}


@dataclass(frozen=True)
class _EdgeSource:
    #: None for a DataFrame.
    where: Location | None
    readers: list[Reader]
    named: bool
    #: About its size, once decompressed.
    nbytes: int
    #: The names on a first line that is a header if no other line has them.
    doubtful: tuple[str, ...] = ()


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
    if frames.is_frame(path):
        if for_text:
            raise InputError(f"{for_text[0]} does not apply to a DataFrame")
        edge_source = _EdgeSource(None, *frames.edge_readers(path, chosen, ids))
        directed = directed is None or directed
        return _adjacency(edge_source, _vertices(edge_source, directed), directed, duplicates)
    where = locate(path, storage_options)
    if format_of(where.suffix) == "parquet" or (where.local and where.fs.isdir(where.path)):
        if for_text:
            raise InputError(f"{where.name}: {for_text[0]} does not apply to this format")
        edge_source, directed = _parquet_source(where, chosen, ids), directed is None or directed
        vertices = _vertices(edge_source, directed)
    else:
        text = describe_edges(File(where), TextOptions(**text_options), chosen, ids, directed)
        edge_source, directed = _text_source(text), text.directed
        vertices = _vertices(edge_source, directed) if ids else _names_or_integers(text, directed)
    return _adjacency(edge_source, vertices, directed, duplicates)


def _adjacency(
    source: _EdgeSource, vertices: Vertices, directed: bool, duplicates: str
) -> tuple[Blocks, np.ndarray]:
    labels, finder, sample, count = vertices
    shape, dtype = (len(labels), len(labels)), np.dtype(float)
    heights, nnz = sampled_heights(finder[1](sample), count, shape, dtype)
    key = new_name("vertices"), 0
    graph = extend([], {key[0]: {key: DataNode(key, finder)}})
    shared = TaskRef(key), constant(boundaries(heights)), directed
    sources = [Task(None, _deal, constant(reader), *shared) for reader in source.readers]
    build = _BUILDERS[duplicates]
    blocks = from_entries("read-edges", sources, heights, shape, dtype, [graph], nnz, build=build)
    return whole_if_small(source.nbytes, blocks), labels


def _text_source(text: EdgeText) -> _EdgeSource:
    file, length = text.file, batch_length()
    spans = [] if text.body is None else byte_spans(file, text.body, block_count(file.size))
    readers: list[Reader] = [partial(text.edges, span, length) for span in spans]
    nbytes = file.size * (4 if file.where.compression else 1)
    return _EdgeSource(file.where, readers, text.named, nbytes, text.doubtful)


def _names_or_integers(text: EdgeText, directed: bool) -> Vertices:
    """Ids are integers if all are, and else names; a few words among integers seem typos."""
    if not text.named:
        with suppress(FormatError):  # A name may come late. Any other fault will be met again.
            return _vertices(_text_source(text), directed)
    vertices = _vertices(_text_source(replace(text, named=True)), directed)
    labels = vertices[0]
    few = max(1, len(labels) // 10)
    words = list(
        islice((name for name in reversed(labels) if not _DIGITS.fullmatch(name)), few + 1)
    )
    if 0 < len(words) <= few < len(labels) - 1:
        as_integers = replace(text, named=False, table=replace(text.table, strict_ids=False))
        try:
            _vertices(_text_source(as_integers), directed)
        except FormatError as error:  # It names the line.
            options = advice("ids='names'")
            raise FormatError(f"{error}, though most ids are. Mend it, or {options}") from None
    return vertices


def _parquet_source(where: Location, chosen: Chosen, ids: str | None) -> _EdgeSource:
    table = open_table(where)
    names = list(table.dtypes)
    kinds = [frames.KINDS.get(dtype.kind, "text") for dtype in table.dtypes.values()]
    try:
        columns = [names[k] for k in edge_columns(names, kinds, chosen, table.ordered)]
    except ValueError as error:
        raise where.error(str(error)) from None
    found = [table.dtypes[name].kind for name in columns]
    ends = set("iu" if ids == "integers" else "iuO")
    if not (set(found[:2]) <= ends and set(found[2:]) <= set("biuf")):
        raise where.error(
            f"{', '.join(columns)} must be {ids or 'integers or names'}, and weights real numbers"
        )
    readers: list[Reader] = [partial(_parquet_edges, share, columns) for share in table.shares]
    return _EdgeSource(where, readers, ids == "names" or "O" in found[:2], table.nbytes)


def _parquet_edges(share: Share, chosen: list[str], names: Names | None) -> Iterator[Edges]:
    for batch in share.columns(chosen):
        if names is not None:
            ends = [number_strings(column, names) for column in batch[:2]]
        else:
            ends = [column.to_numpy(zero_copy_only=False) for column in batch[:2]]
        if any(ids.dtype == np.uint64 and ids.max(initial=0) >> 63 for ids in ends):
            raise share.source.error("an id is 2**63 or more; store the ids as strings")
        weights = (column.to_numpy(zero_copy_only=False).astype(float) for column in batch[2:])
        yield *(ids.astype(np.int64, copy=False) for ids in ends), *weights


def _vertices(source: _EdgeSource, directed: bool) -> Vertices:
    limit, threads = allowance(), thread_count()
    # Each task holds up to all the labels, so there are no more tasks than threads.
    groups = [source.readers[k::threads] for k in range(min(threads, len(source.readers)))]
    look = partial(_scan_names, source.doubtful) if source.named else _scan_ids
    tasks = [Task(None, look, constant(group), directed, limit) for group in groups]
    scans = scanner(source.nbytes)("find-vertices", tasks)
    if source.named:
        if source.where and source.doubtful and sum(mentions for _, _, mentions in scans) == 2:
            words = " or ".join(map(shown, source.doubtful))
            raise source.where.error(
                f"the first line may be a header, since no other has {words}; "
                + advice("header=True", "header=False")
            )
        names = scans[0][0] if scans else Names()
        for others, sample, _ in scans[1:]:
            sample.rows = names.merge(others)[sample.rows]
            require_labels(len(names), True, limit)
        labels, positions = names.ordered()
        finder: Finder = names, partial(np.take, positions)
    else:
        labels = _union([ids for ids, _ in scans], limit)
        finder = None, Positions(labels)
    charge_labels(labels)
    return labels, finder, *RowSample.joined([scan[1] for scan in scans])


def _scan_ids(readers: list[Reader], directed: bool, limit: int) -> tuple[np.ndarray, RowSample]:
    found: list[np.ndarray] = []
    sample = RowSample()
    for batch in _sampled(readers, None, directed, sample):
        found.append(_union(list(batch[:2]), limit))
        if sum(map(len, found)) > 3 * len(found[0]):
            found = [_union(found, limit)]
    return _union(found, limit), sample


def _scan_names(
    watched: tuple[str, ...], readers: list[Reader], directed: bool, limit: int
) -> tuple[Names, RowSample, int]:
    """Also gives how often the ``watched`` names came."""
    names, sample, mentions = Names(), RowSample(), 0
    names.numbers_of(watched)
    for batch in _sampled(readers, names, directed, sample):
        mentions += sum(int(np.count_nonzero(ends < len(watched))) for ends in batch[:2])
        require_labels(len(names), True, limit)
    return names, sample, mentions


def _sampled(
    readers: list[Reader], names: Names | None, directed: bool, sample: RowSample
) -> Iterator[Edges]:
    for reader in readers:
        for batch in reader(names):
            for ends in batch[: 1 if directed else 2]:
                sample.add(ends)
            yield batch


def _union(arrays: list[np.ndarray], limit: int) -> np.ndarray:
    labels = distinct(np.empty(0, np.int64), *arrays)
    require_labels(len(labels), False, limit)
    return labels


def _deal(reader: Reader, finder: Finder, cuts: np.ndarray, directed: bool) -> Iterator[Dealt]:
    names, find = finder
    for batch in reader(names):
        rows, columns = find(batch[0]), find(batch[1])
        weights = batch[2] if len(batch) > 2 else np.ones(len(rows))
        if not directed:
            # Each edge is followed by its reverse, so that both agree on which duplicate is first.
            kept = np.column_stack([np.ones(len(rows), bool), rows != columns]).ravel()
            pairs = np.column_stack([rows, columns])
            rows, columns = pairs.ravel()[kept], pairs[:, ::-1].ravel()[kept]
            weights = np.repeat(weights, 2)[kept]
        yield by_block(rows, columns, weights, cuts, int(cuts[-1]))
