"""The names of a matrix's rows or columns, which are read or worked out only when asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..algebra.arguments import PositionError
from ..errors import FormatError, InputError, ShapeError, import_extra
from ..io.label_text import as_text

LabelValues = np.ndarray | None
#: What ``AxisLabels.find`` gives for a label that is there more than once.
REPEATED = -2
_INTEGER = int | np.integer
# What a list of labels may hold.
_LISTED = str, _INTEGER, date | np.datetime64


class AxisLabels:
    """A label for each position, or None.

    They are found on first use, by calling ``make`` with the values of ``inputs``.
    """

    #: More about each position, such as AnnData's ``obs``. Its ``values`` are a DataFrame or None.
    table: "AxisLabels | None" = None

    def __init__(self, make: Callable[..., LabelValues], *inputs: "AxisLabels") -> None:
        self._recipe: tuple[Callable[..., LabelValues], tuple[AxisLabels, ...]] | None = (
            make,
            inputs,
        )
        self._values: LabelValues = None

    @property
    def values(self) -> LabelValues:
        pending = [self]  # Not by recursion: a loop may have made a chain of thousands.
        while pending:
            last = pending[-1]
            if (recipe := last._recipe) is None:
                pending.pop()
            elif waiting := [labels for labels in recipe[1] if labels._recipe]:
                pending += waiting
            else:
                last._values = recipe[0](*(labels._values for labels in recipe[1]))
                last._recipe = None
        return self._values

    def __reduce__(self) -> tuple[Any, ...]:
        return known, (self.values,)

    def read(self) -> "AxisLabels":
        """The labels, found now: their file need not outlive a result that is computed already."""
        return UNLABELLED if self.values is None else self

    def taken(self, index: slice | np.ndarray) -> "AxisLabels":
        if self is UNLABELLED:
            return self
        chosen = AxisLabels(partial(_taken, index), self)
        chosen.table = self.table and self.table.taken(index)
        return chosen

    def with_table(self, make: Callable[..., Any], *inputs: "AxisLabels") -> "AxisLabels":
        """Give these labels, which must be new, a table that is also found on first use."""
        self.table = AxisLabels(make, *inputs)
        return self

    def equals(self, labels: np.ndarray) -> bool:
        if self.values is None or len(self.values) != len(labels):
            return False
        return np.array_equal(*_comparable(self.values, labels))

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """The position of each label: -1 if it is missing, or else ``REPEATED``."""
        assert self.values is not None
        own, wanted = _comparable(self.values, wanted)
        positions = self._positions if own is self.values else _positions_of(own)
        return np.array([positions.get(label, -1) for label in wanted.tolist()], np.int64)

    def positions(self, wanted: Any, name: str) -> Any:
        """The position of a label, or of each of several."""
        if self.values is None:
            raise PositionError(f"this matrix has no {name} labels to look {wanted!r:.60} up in")
        array = np.asarray(wanted, None if hasattr(wanted, "dtype") else object)
        labels = array.ravel().tolist()
        found = self.find(array.ravel())
        for at in np.flatnonzero(found < 0)[:1]:
            count = "more than one" if found[at] == REPEATED else "no"
            raise PositionError(f"{count} {name} has the label {labels[at]!r}")
        return found.reshape(array.shape) if array.ndim else int(found[0])

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return _positions_of(self.values)


def _positions_of(labels: Any) -> dict[Any, int]:
    positions: dict[Any, int] = {}
    for at, label in enumerate(labels.tolist()):
        positions[label] = REPEATED if label in positions else at
    return positions


def _comparable(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two sets of labels in one form. A file may spell as text what is a number or a date."""
    pair = first, second
    kinds = [_kind(labels) for labels in pair]
    if "M" in kinds and set(kinds) <= set("MUTO"):
        with suppress(ValueError, TypeError):
            dates = [np.asarray(labels, "datetime64") for labels in pair]
            first, second = (x.astype(np.result_type(*dates)).view(np.int64) for x in dates)
            return first, second
    spelled = [kind in "UT" for kind in kinds]
    # NaN does not equal itself, and dates and durations would pass for integers.
    if any(spelled) or set(kinds) & set("mM") or any((x != x).any() for x in pair):
        return first if spelled[0] else as_text(first), second if spelled[1] else as_text(second)
    return pair


#: The labels of the rows, and of the columns.
Axes = tuple[AxisLabels, AxisLabels]
UNLABELLED = AxisLabels(lambda: None)
NO_AXES = UNLABELLED, UNLABELLED


def known(values: LabelValues) -> AxisLabels:
    return UNLABELLED if values is None else AxisLabels(lambda: values)


def _taken(index: slice | np.ndarray, values: LabelValues) -> LabelValues:
    return None if values is None else getattr(values, "iloc", values)[index]


def checked(labels: Any, size: int | None, name: str) -> AxisLabels:
    """A copy of the labels that a caller gives. A ``size`` of None allows any number."""
    if hasattr(labels, "dtype"):
        array = np.array(labels)
    else:
        array = np.array(list(labels) if isinstance(labels, Iterator) else labels, object)
    if array.ndim != 1 or size not in (None, len(array)):
        needed = "a sequence of labels" if size is None else f"({size},)"
        raise ShapeError(f"{name} has shape {array.shape}, but the matrix needs {needed}")
    if not hasattr(labels, "dtype") and not any(_all_are(array, kind) for kind in _LISTED):
        raise InputError(f"{name} must be all strings, all integers or all dates")
    return known(_plain(array))


def from_file(read: Callable[[int], LabelValues], axis: int, size: int) -> LabelValues:
    """The labels that a file has for an axis, which must be one for each position."""
    values, name = read(axis), ("row", "column")[axis]
    if values is not None and len(values) != size:
        raise FormatError(
            f"the file has {len(values)} labels for the matrix's {size} {name}s; give others by "
            f"hd.asmatrix(A, {name}_labels=...)"
        )
    return values


def of_index(index: Any) -> AxisLabels:
    """Those of a pandas index, unless it is a ``RangeIndex`` from 0."""
    if index is None or (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1):
        return UNLABELLED
    if index.nlevels == 1 and index.dtype.kind not in "fmM" and index.hasnans:
        index = index.astype(object).fillna(np.nan)  # pandas' NA refuses to be compared.
    return AxisLabels(lambda: _plain(index.to_numpy()))


def _all_are(array: np.ndarray, kind: Any) -> bool:
    return all(isinstance(label, kind) for label in array)


def _plain(array: np.ndarray) -> np.ndarray:
    """Integers and dates in NumPy's own dtypes, where an array holds them as objects."""
    if array.dtype != object or not len(array):
        return array
    if _all_are(array, _INTEGER):
        integers = np.array(array.tolist())
        return integers if integers.dtype.kind in "iub" else array
    zoned = getattr(array[0], "tzinfo", None) is not None
    return array.astype("datetime64") if _all_are(array, _LISTED[2]) and not zoned else array


def first_known(candidates: Iterable[AxisLabels]) -> AxisLabels:
    """The first labels among operands that share an axis, and are in one order already.

    The last candidate is taken on trust, so that its file is read only when someone asks.
    """
    distinct = list(dict.fromkeys(labels for labels in candidates if labels is not UNLABELLED))
    known_ones = (labels for labels in distinct[:-1] if labels.values is not None)
    return next(known_ones, [UNLABELLED, *distinct][-1])


def joined(parts: Sequence[AxisLabels]) -> AxisLabels:
    """One after the other, if all have labels."""
    if UNLABELLED in parts:
        return UNLABELLED
    labels, tables = AxisLabels(_joined, *parts), [part.table for part in parts if part.table]
    return labels.with_table(_joined_tables, *tables) if len(tables) == len(parts) else labels


def _joined_tables(*tables: Any) -> Any:
    """The columns that all have. Those with categories keep them, though the tables' may differ."""
    if any(table is None for table in tables):
        return None
    whole = import_extra("pandas", "pandas").concat(tables, join="inner")
    return whole.astype({name: "category" for name in whole if tables[0][name].dtype == "category"})


def _joined(*parts: Any) -> LabelValues:
    if any(part is None for part in parts):
        return None
    if len({part.dtype.kind for part in parts}) == 1:
        return np.concatenate(parts)
    if len({_kind(part).replace("u", "i") for part in parts if len(part)}) > 1:
        return np.concatenate(list(map(as_text, parts)))
    return _plain(np.concatenate([part for part in parts if len(part)] or parts, dtype=object))


def by_position(key: Any, axes: Axes, integers: bool = False) -> list[Any]:
    """A row index and a column index with strings looked up; if so, ``integers`` too."""
    found = []
    for at, labels, name in zip(key, axes, ("row", "column"), strict=True):
        bounded = isinstance(at, slice) and (at.start is not None or at.stop is not None)
        if integers and bounded and _kind(labels.values) in "iu":
            raise PositionError(
                f"{at} could mean {name} labels or positions; give loc a list of labels, or slice "
                "by position without loc"
            )
        named = _kind(at) in ("UOTMmiuf" if integers else "UOTM")
        found.append(labels.positions(at, name) if named else at)
    return found


def _kind(index: Any) -> str:
    """The dtype kind of an index. An array of objects has the kind of its first."""
    if isinstance(index, slice) or index is None:
        return "-"
    kind = (index if hasattr(index, "dtype") else np.asarray(index)).dtype.kind
    if kind == "O" and np.size(index):
        return np.asarray(np.asarray(index).flat[0]).dtype.kind
    return kind
