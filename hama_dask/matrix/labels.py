"""The names of a matrix's rows or columns, which are read or worked out only when asked for."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..algebra.arguments import PositionError
from ..errors import FormatError, InputError, ShapeError

Names = np.ndarray | None
_REPEATED = -2


class AxisLabels:
    """A string or an integer for each position, or None.

    They are found on first use, by calling ``make`` with the values of ``inputs``.
    """

    def __init__(self, make: Callable[..., Names], *inputs: "AxisLabels") -> None:
        self._recipe: tuple[Callable[..., Names], tuple[AxisLabels, ...]] | None = make, inputs
        self._values: Names = None

    @property
    def values(self) -> Names:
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

    def taken(self, index: slice | np.ndarray) -> "AxisLabels":
        return self if self is UNLABELLED else AxisLabels(partial(_taken, index), self)

    def find(self, wanted: Any) -> np.ndarray:
        """The position of each label: negative if it is missing, or not the only one."""
        positions = self._positions
        return np.array([positions.get(label, -1) for label in wanted], np.int64)

    def positions(self, wanted: Any, name: str) -> Any:
        """The position of a label, or of each of several."""
        if self.values is None:
            raise PositionError(f"this matrix has no {name} labels to look {wanted!r:.60} up in")
        array = np.asarray(wanted, object)
        labels = array.ravel().tolist()
        found = self.find(labels)
        for at in np.flatnonzero(found < 0)[:1]:
            count = "more than one" if found[at] == _REPEATED else "no"
            raise PositionError(f"{count} {name} has the label {labels[at]!r}")
        return found.reshape(array.shape) if array.ndim else int(found[0])

    @cached_property
    def _positions(self) -> dict[Any, int]:
        positions: dict[Any, int] = {}
        for at, label in enumerate([] if self.values is None else self.values.tolist()):
            positions[label] = _REPEATED if label in positions else at
        return positions


#: The labels of the rows, and of the columns.
Axes = tuple[AxisLabels, AxisLabels]
UNLABELLED = AxisLabels(lambda: None)
NO_AXES = UNLABELLED, UNLABELLED


def known(values: Names) -> AxisLabels:
    return UNLABELLED if values is None else AxisLabels(lambda: values)


def _taken(index: slice | np.ndarray, values: Names) -> Names:
    return None if values is None else values[index]


def checked(labels: Any, size: int, name: str) -> AxisLabels:
    """A copy of the labels that a caller gives."""
    array = np.array(labels, None if hasattr(labels, "dtype") else object)
    if array.shape != (size,):
        raise ShapeError(f"{name} has shape {array.shape}, but the matrix needs ({size},)")
    if (values := _strings_or_integers(array)) is None:
        raise InputError(f"{name} must be all strings or all integers")
    return known(values)


def from_file(read: Callable[[int], Names], axis: int, size: int) -> Names:
    """The labels that a file has for an axis, which must be one for each position."""
    values, name = read(axis), ("row", "column")[axis]
    if values is not None and len(values) != size:
        raise FormatError(
            f"the file has {len(values)} labels for the matrix's {size} {name}s; give others by "
            f"hd.asmatrix(A, {name}_labels=...)"
        )
    return values


def of_index(index: Any) -> AxisLabels:
    """Those of a pandas index, unless it only counts from 0, or holds dates or the like."""
    if index is None or _only_counts(index) or index.nlevels > 1:
        return UNLABELLED
    return AxisLabels(lambda: _strings_or_integers(index.to_numpy()))


def _only_counts(index: Any) -> bool:
    return (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1)


def _strings_or_integers(array: np.ndarray) -> Names:
    if array.dtype.kind in "iu" or all(isinstance(label, str) for label in array):
        return array
    integers = all(isinstance(label, int | np.integer) for label in array)
    array = np.array(array.tolist()) if integers else array
    return array if array.dtype.kind in "iu" else None


def agreed(candidates: Sequence[AxisLabels]) -> AxisLabels:
    """The labels of operands that share an axis. If they differ, the result has none."""
    distinct = list(dict.fromkeys(labels for labels in candidates if labels is not UNLABELLED))
    return AxisLabels(_agreed, *distinct) if distinct[1:] else [*distinct, UNLABELLED][0]


def _agreed(*candidates: Names) -> Names:
    given = [values for values in candidates if values is not None]
    same = all(np.array_equal(values, given[0]) for values in given[1:])
    return given[0] if given and same else None


def joined(parts: Sequence[AxisLabels]) -> AxisLabels:
    """One after the other, if all have labels of one kind."""
    return UNLABELLED if UNLABELLED in parts else AxisLabels(_joined, *parts)


def _joined(*parts: Any) -> Names:
    if any(part is None for part in parts):
        return None
    return _strings_or_integers(np.concatenate(parts, dtype=object))


def in_order_of(labels: AxisLabels, table: Any, axis: int = 0) -> Any:
    """A pandas operand that has just these labels along ``axis``, put in their order."""
    if not hasattr(table, "iloc") or not hasattr(table, "axes"):
        return table
    index = table.axes[min(axis, table.ndim - 1)]
    if _only_counts(index) or labels.values is None or len(index) != len(labels.values):
        return table
    order = index.get_indexer(labels.values) if index.is_unique else np.array([-1])
    same = np.arange(len(index))
    is_shuffled = not np.array_equal(order, same) and np.array_equal(np.sort(order), same)
    return table.take(order, min(axis, table.ndim - 1)) if is_shuffled else table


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
        named = _kind(at) in ("UOTiu" if integers else "UOT")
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
