"""A sparse matrix from triples or edges: a look at the ids, and then a pass to build it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task

from ..blocks.budget import allowance
from ..blocks.graphs import Node, Stages, boundaries, constant, dependencies, extend
from ..blocks.machine import thread_count
from ..errors import FormatError
from ..kernels.sparse.csr import check_range
from ..kernels.sparse.entries import Dealt, by_block, summed
from ..kernels.text.names import Names
from ..shuffle.entries import Build, RowSample, from_entries, sampled_heights
from .columns import advice
from .eager import scanner, whole_if_small
from .file import Location
from .limits import refuse_empty_rows
from .stored import StoredMatrix, no_labels
from .vocabulary import Integers, Vocabulary, charge_labels, require_labels

TripleBatch = tuple[np.ndarray, ...]
#: Gives batches of rows, columns and any values, but need give only as many of those as it is asked
#: for. Along an axis for which it is given ``Names``, the ids come as their numbers there.
TripleReader = Callable[[int, Sequence[Names | None]], Iterable[TripleBatch]]

_UNLIMITED = 2**62
_SIDES = "row", "column"


@dataclass(frozen=True)
class Ids:
    """What the rows, or the columns, are given by."""

    #: How many there are. None stands for the least that holds the entries.
    size: int | None = None
    #: For labels: object if they are names, or else their 64-bit dtype. None for positions from 0.
    dtype: np.dtype | None = None
    #: Gives the labels another order than the ascending one.
    arrange: Callable[[Vocabulary], Vocabulary] | None = None


@dataclass(frozen=True)
class Listing:
    """A list of entries, in shares for tasks to read."""

    where: Location
    #: A node for the ``TripleReader`` of each share, and the graphs that those need.
    readers: Sequence[Node]
    #: About its size, once decompressed.
    nbytes: int
    #: For the rows and the columns. A graph has one for both, since they are the same vertices.
    axes: Sequence[Ids]
    graphs: Sequence[HighLevelGraph] = ()
    #: Whether each entry also stands for its mirror image.
    undirected: bool = False
    #: Names whose occurrences are counted.
    watched: tuple[str, ...] = ()


class _Seen(NamedTuple):
    """What a task has found in its shares."""

    #: For each axis: one more than the greatest position, and the labels.
    ends: list[int]
    tables: list[Any]
    sample: RowSample
    mentions: int


class SurveyedListing(NamedTuple):
    """What a first pass has found."""

    listing: Listing
    shape: tuple[int, int]
    #: For the rows and the columns; None for positions.
    vocabularies: list[Any]
    #: The rows of some entries, and the count of all.
    sample: tuple[np.ndarray, int]
    #: How often the watched names occur.
    mentions: int

    def matrix(self, label: str, dtype: np.dtype, build: Build = summed) -> StoredMatrix:
        """In row blocks of about equal size. By default, duplicates add up."""
        listing, shape, stages = self.listing, self.shape, Stages()
        hint = f" (if the ids are names, {advice('ids=' + repr('names'))})"
        refuse_empty_rows(listing.where, shape, dtype, self.sample[1], hint)
        heights, nnz = sampled_heights(*self.sample, shape, dtype)
        # As a task of their own, they are sent to a worker only once. Tasks need no labels.
        bare = [own and replace(own, labels=None) for own in self.vocabularies]
        given = stages.add("ids", constant(bare)), constant(boundaries(heights))
        rules = listing.where, listing.undirected, shape, dtype
        sources = [Task(None, _deal, reader, *given, *rules) for reader in listing.readers]
        graph = extend(listing.graphs, stages)
        blocks = from_entries(label, sources, heights, shape, dtype, [graph], nnz, build=build)
        labels = [own and own.labels for own in self.vocabularies]
        found = labels.__getitem__ if any(self.vocabularies) else no_labels
        return StoredMatrix(whole_if_small(listing.nbytes, blocks), found)


def survey(listing: Listing) -> SurveyedListing:
    readers, axes, limit = listing.readers, listing.axes, allowance()
    # A task holds up to all the labels, so it takes many shares, unless it would hold those too.
    grouped = any(ids.dtype is not None for ids in axes) and not any(map(dependencies, readers))
    count = min(thread_count(), len(readers)) if grouped else len(readers)
    bare = [replace(ids, arrange=None) for ids in axes]  # Tasks are sent only what they need.
    rules = constant(replace(listing, readers=(), graphs=(), axes=bare))
    tasks = [Task(None, _scan, List(*readers[k::count]), rules, limit) for k in range(count)]
    scans = scanner(listing.nbytes, listing.graphs)("scan-ids", tasks)
    found = [_vocabulary(ids, axis, scans, limit) for axis, ids in enumerate(axes)]
    sizes = [_size(listing.where, ids, found[k], scans, k) for k, ids in enumerate(axes)]
    rows, entries = RowSample.joined([scan.sample for scan in scans])
    sample = rows if found[0] is None else found[0].locate(rows), entries
    mentions = sum(scan.mentions for scan in scans)
    return SurveyedListing(listing, (sizes[0], sizes[-1]), [found[0], found[-1]], sample, mentions)


def _scan(readers: list[TripleReader], listing: Listing, limit: int) -> _Seen:
    tables = [_new_table(ids) for ids in listing.axes]
    names = [table if isinstance(table, Names) else None for table in (tables[0], tables[-1])]
    ends, sample, mentions, watched = [0, 0], RowSample(), 0, len(listing.watched)
    if watched:
        tables[0].numbers_of(listing.watched)  # They get the first numbers.
    # If the columns are positions and the width is stated, the rows alone are enough here.
    count = 1 if listing.axes[-1].size and tables[-1] is None else 2
    for batch in (batch for reader in readers for batch in reader(count, names)):
        for axis, ids in zip((0, -1), batch[:count], strict=False):
            if tables[axis] is None:
                ids = _checked(listing.where, ids, listing.axes[axis].size, _SIDES[axis])
                ends[axis] = max(ends[axis], int(ids.max()) + 1 if len(ids) else 0)
            elif names[axis] is None:
                tables[axis].add(ids)
            elif watched:
                mentions += int(np.count_nonzero(ids < watched))
        require_labels(sum(len(table or ()) for table in tables), any(names), limit)
        for ids in batch[: 1 + listing.undirected]:
            sample.add(ids)
    return _Seen(ends, tables, sample, mentions)


def _new_table(ids: Ids) -> Any:
    if ids.dtype is None:
        return None
    return Names() if ids.dtype.kind == "O" else Integers()


def _vocabulary(ids: Ids, axis: int, scans: list[_Seen], limit: int) -> Vocabulary | None:
    """All the tasks' labels along an axis. Their samples of rows are given its numbers."""
    if ids.dtype is None:
        return None
    tables = [scan.tables[axis] for scan in scans]
    if ids.dtype.kind == "O":
        names = tables[0] if tables else Names()
        for scan, others in zip(scans[1:], tables[1:], strict=True):
            numbers = names.merge(others)
            require_labels(len(names), True, limit)
            if axis == 0:
                scan.sample.rows = numbers[scan.sample.rows]
        labels, positions = names.ordered()
        found = Vocabulary(labels, names, positions=positions)
    else:
        found = Vocabulary.of_integers(tables, ids.dtype, limit)
    found = ids.arrange(found) if ids.arrange else found
    if found.labels is not None:
        charge_labels(found.labels)
    return found


def _size(where: Location, ids: Ids, found: Any, scans: list[_Seen], axis: int) -> int:
    if found is None:
        return ids.size or max((scan.ends[axis] for scan in scans), default=0)
    if found.labels is None:
        positions = _checked(where, found.positions, ids.size, _SIDES[axis])
        return ids.size or int(positions.max(initial=-1)) + 1
    if ids.size not in (None, len(found.labels)):
        raise where.error(
            f"shape asks for {ids.size:,} {_SIDES[axis]}s, but {len(found.labels):,} have names; "
            "leave it out, and use reindex to add more"
        )
    return len(found.labels)


def _checked(where: Location, indices: np.ndarray, size: int | None, side: str) -> np.ndarray:
    indices = indices.astype(indices.dtype.newbyteorder("="), copy=False)
    try:
        check_range(indices, _UNLIMITED if size is None else size, side)
    except FormatError as error:
        negative = indices.dtype.kind == "i" and indices.min() < 0
        cause = f"the {side} index {indices.min()} is negative" if negative else str(error)
        raise where.error(f"{cause}; if the ids are names, " + advice("ids='names'")) from None
    return indices


def _deal(
    reader: TripleReader,
    vocabularies: list[Vocabulary | None],
    cuts: np.ndarray,
    where: Location,
    undirected: bool,
    shape: tuple[int, int],
    dtype: np.dtype,
) -> Iterator[Dealt]:
    for batch in reader(3, [own.names if own else None for own in vocabularies]):
        rows, columns = (
            _checked(where, ids if own is None else own.locate(ids), size, side)
            for ids, own, size, side in zip(batch, vocabularies, shape, _SIDES, strict=False)
        )
        values = batch[2].astype(dtype, copy=False) if batch[2:] else np.ones(len(rows), dtype)
        if undirected:
            # Each edge is followed by its reverse, so that both agree on which duplicate is first.
            kept = np.column_stack([np.ones(len(rows), bool), rows != columns]).ravel()
            pairs = np.column_stack([rows, columns])
            rows, columns = pairs.ravel()[kept], pairs[:, ::-1].ravel()[kept]
            values = np.repeat(values, 2)[kept]
        yield by_block(rows, columns, values, cuts, shape[1])
