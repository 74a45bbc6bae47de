"""A sparse matrix from files of triples: a look at the ids, and then a pass to build it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import Task

from ..blocks.budget import allowance
from ..blocks.graphs import constant
from ..blocks.machine import thread_count
from ..errors import FormatError
from ..kernels.sparse.csr import check_range
from ..kernels.sparse.entries import Dealt, by_block
from ..kernels.text.names import Names
from ..shuffle.entries import RowSample
from .columns import advice
from .eager import scanner, whole_if_small
from .file import Location
from .limits import refuse_empty_rows
from .routing import merged_names, routed_entries
from .stored import StoredMatrix, no_labels
from .vocabulary import Vocabulary, charge_labels, require_labels

TripleBatch = tuple[np.ndarray, ...]
#: Gives batches of the first 1, 2 or 3 of: rows, columns, values. Along an axis for which it is
#: given ``Names``, the ids come as their numbers there.
TripleReader = Callable[[int, Sequence[Names | None]], Iterable[TripleBatch]]

_UNLIMITED = 2**62
_SIDES = "row", "column"


@dataclass(frozen=True)
class Ids:
    """What a file's rows, or its columns, are given by."""

    #: How many there are. None stands for the least that holds the entries.
    size: int | None = None
    #: For names: what puts them in order, once all are known. Otherwise they are positions from 0.
    order: Callable[[Names], Vocabulary] | None = None


class _Seen(NamedTuple):
    """What a task has found in its share of the file."""

    #: For each axis: one more than the greatest position, and the names.
    ends: list[int]
    names: list[Names | None]
    sample: RowSample


def from_batches(
    label: str,
    where: Location,
    readers: Sequence[TripleReader],
    dtype: np.dtype,
    axes: Sequence[Ids],
    nbytes: int,
) -> StoredMatrix:
    """The matrix of a file of about ``nbytes``. Duplicates add up."""
    named, limit = [ids.order is not None for ids in axes], allowance()
    # Each task holds up to all the names, so there are then no more tasks than threads.
    count = min(thread_count(), len(readers)) if any(named) else len(readers)
    sizes = [None if ids.order else ids.size for ids in axes]
    tasks = [
        Task(None, _scan, where, constant(readers[k::count]), sizes, named, limit)
        for k in range(count)
    ]
    scans = scanner(nbytes)("scan-ids", tasks)
    vocabularies = [_vocabulary(ids, axis, scans, limit) for axis, ids in enumerate(axes)]
    shape = _size(where, axes, vocabularies, scans, 0), _size(where, axes, vocabularies, scans, 1)
    sample, entries = RowSample.joined([scan.sample for scan in scans])
    hint = f" (if the ids are names, {advice('ids=' + repr('names'))})"
    refuse_empty_rows(where, shape, dtype, entries, hint)
    sample = sample if vocabularies[0] is None else vocabularies[0].positions[sample]
    # Tasks need no labels.
    lookup = [own and replace(own, labels=None) for own in vocabularies]
    dealers = [partial(_deal, where, reader, shape, dtype) for reader in readers]
    blocks = routed_entries(label, dealers, lookup, (sample, entries), shape, dtype)
    labels: Any = [own and own.labels for own in vocabularies]
    return StoredMatrix(
        whole_if_small(nbytes, blocks), labels.__getitem__ if any(named) else no_labels
    )


def _scan(
    where: Location,
    readers: list[TripleReader],
    sizes: list[int | None],
    named: list[bool],
    limit: int,
) -> _Seen:
    seen = _Seen([0, 0], [Names() if flag else None for flag in named], RowSample())
    for reader in readers:
        # If the width is stated and the columns are positions, the rows alone are enough here.
        for batch in reader(1 if sizes[1] else 2, seen.names):
            for axis, indices in enumerate(_checked(where, batch, sizes)):
                seen.ends[axis] = max(
                    seen.ends[axis], int(indices.max()) + 1 if len(indices) else 0
                )
            seen.sample.add(batch[0])
            require_labels(sum(len(names or ()) for names in seen.names), True, limit)
    return seen


def _vocabulary(ids: Ids, axis: int, scans: list[_Seen], limit: int) -> Vocabulary | None:
    """All the tasks' names along an axis. The samples of rows are given its numbers."""
    if ids.order is None:
        return None
    tables = [scan.names[axis] or Names() for scan in scans]
    samples = [scan.sample for scan in scans] if axis == 0 else []
    found = ids.order(merged_names(tables, samples, limit))
    if found.labels is not None:
        charge_labels(found.labels)
    return found


def _size(
    where: Location,
    axes: Sequence[Ids],
    vocabularies: list[Vocabulary | None],
    scans: list[_Seen],
    axis: int,
) -> int:
    stated, found = axes[axis].size, vocabularies[axis]
    if found is None:
        return stated or max((scan.ends[axis] for scan in scans), default=0)
    if found.labels is None:
        _check(where, found.positions, stated, _SIDES[axis])
        return stated or int(found.positions.max(initial=-1)) + 1
    if stated not in (None, len(found.labels)):
        raise where.error(
            f"shape asks for {stated:,} {_SIDES[axis]}s, but {len(found.labels):,} have names; "
            "leave it out, and use reindex to add more"
        )
    return len(found.labels)


def _checked(
    where: Location, batch: TripleBatch, sizes: Sequence[int | None]
) -> Iterator[np.ndarray]:
    for indices, size, side in zip(batch, sizes, _SIDES, strict=False):
        indices = indices.astype(indices.dtype.newbyteorder("="), copy=False)
        _check(where, indices, size, side)
        yield indices


def _check(where: Location, indices: np.ndarray, size: int | None, side: str) -> None:
    try:
        check_range(indices, _UNLIMITED if size is None else size, side)
    except FormatError as error:
        negative = indices.dtype.kind == "i" and indices.min() < 0
        cause = f"the {side} index {indices.min()} is negative" if negative else str(error)
        raise where.error(f"{cause}; if the ids are names, " + advice("ids='names'")) from None


def _deal(
    where: Location,
    reader: TripleReader,
    shape: tuple[int, int],
    dtype: np.dtype,
    vocabularies: list[Vocabulary | None],
    cuts: np.ndarray,
) -> Iterator[Dealt]:
    for *ids, values in reader(3, [own.names if own else None for own in vocabularies]):
        places = tuple(
            x if own is None else own.positions[x] for x, own in zip(ids, vocabularies, strict=True)
        )
        rows, columns = _checked(where, places, shape)
        yield by_block(rows, columns, values.astype(dtype, copy=False), cuts, shape[1])
