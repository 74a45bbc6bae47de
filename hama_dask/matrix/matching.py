"""The one rule for wherever two labelled axes meet, and its use on operands of any type."""

from collections.abc import Iterable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from ..blocks.from_arrays import is_from
from ..errors import InputError, ShapeError
from ..io.label_text import as_text
from .base import LabelledBlocks
from .inputs import labels_along, operand_as, unwrapped
from .labels import REPEATED, UNLABELLED, AxisLabels, first_known
from .remembered import labelled, labels_behind

# How many of the labels that do not match an error shows.
_SHOWN = 3


def matching_order(leading: AxisLabels, following: AxisLabels, what: str) -> np.ndarray | None:
    """The positions in ``following`` of the ``leading`` labels, or None if nothing has to move.

    Nothing moves if the labels are equal, or if either side has none. Labels that are neither
    equal nor the same in another order are an error, which says that it concerns ``what``.
    """
    if leading is following or leading is UNLABELLED:
        return None
    if (theirs := following.values) is None or (ours := leading.values) is None:
        return None
    if following.equals(ours):
        return None
    order = following.find(ours)
    if len(ours) == len(theirs) and np.array_equal(np.sort(order), np.arange(len(order))):
        return order
    raise _mismatch(ours, order, theirs, leading.find(theirs), what)


def _mismatch(
    ours: np.ndarray, in_theirs: np.ndarray, theirs: np.ndarray, in_ours: np.ndarray, what: str
) -> Exception:
    faults = {
        "only one side has": ours[in_theirs == -1],
        "only the other has": theirs[in_ours == -1],
        "the other repeats": ours[in_theirs == REPEATED],
        "one side repeats": theirs[in_ours == REPEATED],
    }
    found = [f"{fault} {_some(labels)}" for fault, labels in faults.items() if len(labels)]
    return (InputError if len(ours) == len(theirs) else ShapeError)(
        f"the labels of {what} do not match: {'; '.join(found[:2])}. Choose the labels with "
        "reindex, or go by position with without_labels (in a command, --without-labels)"
    )


def _some(labels: np.ndarray) -> str:
    more = f" and {len(labels) - _SHOWN:,} more" if len(labels) > _SHOWN else ""
    return ", ".join(map(repr, as_text(labels[:_SHOWN]))) + more


def disagree(first: AxisLabels, second: AxisLabels) -> bool:
    """Whether two axes of one length have labels in common, and yet not all in the same places."""
    if first is second or first.values is None or (theirs := second.values) is None:
        return False
    alike = len(first.values) == len(theirs) and not first.equals(theirs)
    return alike and bool((first.find(theirs) != -1).any())


def has_lost_another_order(operand: Any, axis: int, labels: AxisLabels) -> bool:
    """Whether this is a dask array without labels that comes from results in another order.

    ``2 * B.sum(axis=1)`` is one. It cannot be aligned, since the caller may have reordered it.
    """
    if labels is UNLABELLED or not isinstance(operand, da.Array) or axis >= operand.ndim:
        return False
    if labels_along(operand, axis) is not UNLABELLED:
        return False
    earlier = labels_behind(operand)
    return any(disagree(labels, own) for own in earlier) and not any(
        own.values is not None and labels.equals(own.values) for own in earlier
    )


def in_order_of(labels: AxisLabels, operand: Any, axis: int, what: str) -> Any:
    """An operand of any type, with its ``axis`` in the order of these labels.

    Another library's matrix that has to move becomes ``LabelledBlocks``, which ``asmatrix`` takes.
    """
    if has_lost_another_order(operand, axis, labels):
        raise InputError(
            f"the labels of {what} do not match: a dask array has none, but was worked out from a "
            "result with labels in another order. Use reindex on the matrix that it came from, or "
            "go by position with without_labels"
        )
    order = matching_order(labels, labels_along(operand, axis), what)
    if order is None:
        return operand
    if is_from(operand, "hama_dask", "PartitionedOperator"):
        raise InputError(
            f"the labels of {what} are in different orders, and a partitioned matrix cannot be "
            "reordered; reindex it before you partition it, or partition it with like="
        )
    if len(operand.shape) == 2:
        return operand_as(LabelledBlocks, operand, 0)[0]._taken(order, axis)
    array = unwrapped(operand)
    if isinstance(array, da.Array):  # Without labels, a second match would refuse it.
        return labelled(np.take(array, order, axis), *[UNLABELLED] * axis, labels)
    return np.take(np.asarray(array), order, axis)


def aligned_to(axes: Sequence[AxisLabels], matrix: Any, what: str) -> Any:
    """A matrix of any type, with its rows and its columns in the order of these two labels."""
    for axis, labels in enumerate(axes):
        matrix = in_order_of(labels, matrix, axis, what)
    return matrix


def with_one_order(matrix: Any) -> Any:
    """A square matrix whose row i and column i must stand for one thing, as in a graph."""
    return in_order_of(labels_along(matrix, 0), matrix, 1, "the matrix's rows and its columns")


def in_one_order(operands: Iterable[Any], axes: Sequence[int] = (0, 1)) -> list[Any]:
    """Operands that share these axes, in the order of the first ``Matrix`` that has labels there.

    Failing that, the first operand with labels leads. A vector stands for a row.
    """
    given = list(operands)
    follows = [not isinstance(x, LabelledBlocks) for x in given]
    for axis in axes:
        sharing, what = _sharing(given, axis), f"the operands' {('rows', 'columns')[axis]}"
        leading = UNLABELLED
        for k in sorted(sharing, key=follows.__getitem__):
            own_axis = axis + len(given[k].shape) - 2
            given[k] = in_order_of(leading, given[k], own_axis, what)
            leading = first_known([leading, labels_along(given[k], own_axis)])
    return given


def _sharing(operands: list[Any], axis: int) -> list[int]:
    """Which operands have an axis, and do not just repeat one row or one column along it."""
    shapes = (getattr(x, "shape", ()) for x in operands)
    sizes = {k: shape[axis - 2] for k, shape in enumerate(shapes) if len(shape) >= 2 - axis}
    single = [k for k, size in sizes.items() if isinstance(size, int) and size == 1]
    return [k for k in sizes if k not in single] or single


def as_factors(left: Any, right: Any) -> tuple[Any, Any]:
    """The operands of a product, with their inner axes in one order."""
    what = "the left operand's columns and the right one's rows"
    left_ndim, right_ndim = getattr(left, "ndim", 2), getattr(right, "ndim", 2)
    last, first = left_ndim - 1, max(0, right_ndim - 2)
    # The result is the same whichever moves, so it is the one with fewer axes.
    if right_ndim <= left_ndim:
        return left, in_order_of(labels_along(left, last), right, first, what)
    return in_order_of(labels_along(right, first), left, last, what), right
