"""Edge lists as adjacency matrices. One pass finds the vertices, and a second routes the edges."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from ..blocks.budget import ALWAYS_ALLOWED, budget, require
from ..blocks.graphs import constant, edges, extend, new_name
from ..blocks.grid import Blocks
from ..blocks.machine import thread_count
from ..blocks.sizes import block_count
from ..errors import FormatError, InputError
from ..kernels.entries import Dealt, by_block, firsts, least, summed
from ..kernels.labels import Positions, distinct
from ..kernels.names import Names
from ..kernels.words import SLACK
from ..shuffle.entries import RowSample, batch_length, from_entries, sampled_heights
from . import parquet
from .eager import scanner, whole_if_small
from .file import File, Location, Path, locate
from .formats import format_of
from .text.edge_columns import Edges, describe
from .text.lines import byte_spans
from .text.table import quoted

#: Gives batches of edges. With ``Names``, their ends are names, and come as their numbers there.
Reader = Callable[[Names | None], Iterable[Edges]]
#: The ``Names`` to read with, and a function from the ends that readers then give to positions.
Finder = tuple[Names | None, Callable[[np.ndarray], np.ndarray]]

_BUILDERS = {"first": firsts, "sum": summed, "min": least}
# What a label costs with the tables that find it: an integer, and a short name.
_LABEL_BYTES = {False: 40, True: 200}


@dataclass(frozen=True)
class _Source:
    where: Location
    readers: list[Reader]
    named: bool
    #: About its size, once decompressed.
    nbytes: int
    doubtful: tuple[str, ...] = ()


def read_edges(
    path: Path,
    directed: bool = True,
    duplicates: str = "first",
    storage_options: dict[str, Any] | None = None,
    header: bool | None = None,
) -> tuple[Blocks, np.ndarray]:
    """The float64 adjacency matrix, and the sorted integers or names of its vertices."""
    if duplicates not in tuple(_BUILDERS):
        raise InputError(f"duplicates must be 'first', 'sum' or 'min', not {duplicates!r}")
    where = locate(path, storage_options)
    tabled = format_of(where.suffix) == "parquet"
    if tabled and header is not None:
        raise InputError(f"{where.name}: header does not apply to this format")
    source = _parquet_source(where) if tabled else _text_source(where, header)
    try:
        labels, finder, sample, count = _vertices(source, directed)
    except FormatError:
        if source.named or tabled:
            raise
        # The first name may come late.
        labels, finder, sample, count = _vertices(replace(source, named=True), directed)
    shape, dtype = (len(labels), len(labels)), np.dtype(float)
    heights, nnz = sampled_heights(finder[1](sample), count, shape, dtype)
    key = new_name("vertices"), 0
    graph = extend([], {key[0]: {key: DataNode(key, finder)}})
    shared = TaskRef(key), constant(edges(heights)), directed
    sources = [Task(None, _deal, constant(reader), *shared) for reader in source.readers]
    build = _BUILDERS[duplicates]
    blocks = from_entries("read-edges", sources, heights, shape, dtype, [graph], nnz, build=build)
    return whole_if_small(source.nbytes, blocks), labels


def _text_source(where: Location, header: bool | None) -> _Source:
    text = describe(file := File(where), header)
    spans, length = byte_spans(file, text.body, block_count(file.size)), batch_length()
    readers: list[Reader] = [partial(text.edges, span, length) for span in spans]
    nbytes = file.size * (4 if where.compression else 1)
    return _Source(where, readers, text.named, nbytes, text.doubtful)


def _parquet_source(where: Location) -> _Source:
    table = parquet.open_table(where)
    chosen = parquet.triple_columns(where, list(table.dtypes), weights_optional=True)
    kinds = [table.dtypes[name].kind for name in chosen]
    if not (set(kinds[:2]) <= set("iuO") and set(kinds[2:]) <= set("biuf")):
        raise where.error(
            f"{', '.join(chosen)} must be integers or names, and weights real numbers"
        )
    readers: list[Reader] = [partial(_parquet_edges, share, chosen) for share in table.shares]
    return _Source(where, readers, "O" in kinds[:2], table.nbytes)


def _parquet_edges(share: parquet.Share, chosen: list[str], names: Names | None) -> Iterator[Edges]:
    for batch in share.columns(chosen):
        if names is not None:
            ends = [_numbered(column.cast("large_string"), names) for column in batch[:2]]
        else:
            ends = [column.to_numpy(zero_copy_only=False) for column in batch[:2]]
        if any(ids.dtype == np.uint64 and ids.max(initial=0) >> 63 for ids in ends):
            raise share.source.error("an id is 2**63 or more; store the ids as strings")
        weights = (column.to_numpy(zero_copy_only=False).astype(float) for column in batch[2:])
        yield *(ids.astype(np.int64, copy=False) for ids in ends), *weights


def _numbered(strings: Any, names: Names) -> np.ndarray:
    """The numbers of an Arrow array of large strings."""
    _, offsets, text = strings.buffers()
    ends = np.frombuffer(offsets, np.int64)[strings.offset :][: len(strings) + 1]
    padded = np.append(np.frombuffer(text, np.uint8)[ends[0] : ends[-1]], np.zeros(SLACK, np.uint8))
    ends = ends - ends[0]
    return names.numbers(padded, ends[:-1], ends[1:])


def _vertices(source: _Source, directed: bool) -> tuple[np.ndarray, Finder, np.ndarray, int]:
    """The labels, how to find them, the sources of a sample of entries, and how many there are."""
    limit, threads = max(budget(), ALWAYS_ALLOWED), thread_count()
    # Each task holds up to all the labels, so there are no more tasks than threads.
    groups = [source.readers[k::threads] for k in range(min(threads, len(source.readers)))]
    look = partial(_scan_names, source.doubtful) if source.named else _scan_ids
    tasks = [Task(None, look, constant(group), directed, limit) for group in groups]
    scans = scanner(source.nbytes)("find-vertices", tasks)
    if source.named:
        if source.doubtful and sum(mentions for _, _, mentions in scans) == 2:
            words = " or ".join(map(quoted, source.doubtful))
            raise source.where.error(
                f"the first line may be a header, since no other has {words}; "
                "pass header=True or header=False (--header or --no-header in a command)"
            )
        names = scans[0][0] if scans else Names()
        for others, sample, _ in scans[1:]:
            sample.rows = names.merge(others)[sample.rows]
            _require_labels(len(names), True, limit)
        labels, positions = names.ordered()
        finder: Finder = names, partial(np.take, positions)
    else:
        labels = _union([ids for ids, _ in scans], limit)
        finder = None, Positions(labels)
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
        _require_labels(len(names), True, limit)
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
    _require_labels(len(labels), False, limit)
    return labels


def _require_labels(count: int, named: bool, limit: int) -> None:
    require(count * _LABEL_BYTES[named], limit, f"numbering {count} vertices or more")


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
