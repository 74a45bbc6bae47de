"""Kernels that treat each row of their arrays alike, and so need not know about strips."""

import inspect
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types

from .jit import Kernel
from .launcher import SIZE, WORD, Division, launching, seat_word
from .team import LEAST_WORK


def rowwise(*names: str, largest: bool = False) -> Callable[[Any], Kernel]:
    """Above a kernel: a call from Python runs on the team, with these arrays cut into strips.

    They have the same length, and all but the first may be None. What the strips give is added
    up in order, as by ``launch``; or with ``largest``, the maximum is taken, and NaN wins.
    """

    def decorate(kernel: Any) -> Kernel:
        parameters = list(inspect.signature(kernel.py_func).parameters)
        return launching(kernel, _ByRows(list(map(parameters.index, names)), largest), __file__)

    return decorate


class _ByRows(Division):
    name = "rowwise"

    def __init__(self, places: list[int], largest: bool) -> None:
        self.places, self.largest = places, largest

    def count(self, context: Any, builder: Any, kinds: Any, values: list[Any]) -> Any:
        """As ``strip_count``."""
        first = self.places[0]
        items = context.make_array(kinds[first])(context, builder, values[first]).nitems
        count, size = builder.sdiv(items, WORD(LEAST_WORK)), seat_word(builder, SIZE, 1)
        count = builder.select(builder.icmp_signed("<", count, size), count, size)
        return builder.select(cgutils.is_null(builder, count), WORD(1), count)

    def arguments(
        self, context: Any, builder: Any, kinds: Any, values: list[Any], strip: Any, count: Any
    ) -> list[Any]:
        return [
            _strip_of(context, builder, kind, value, strip, count)
            if place in self.places and kind != types.none
            else value
            for place, (kind, value) in enumerate(zip(kinds, values, strict=True))
        ]

    def combine(self, builder: Any, kind: Any, a: Any, b: Any) -> Any:
        if not self.largest or isinstance(kind, types.Boolean):
            return super().combine(builder, kind, a, b)
        if isinstance(kind, types.Float):
            keep = builder.or_(builder.fcmp_ordered(">", a, b), builder.fcmp_unordered("!=", a, a))
        else:
            keep = (builder.icmp_signed if kind.signed else builder.icmp_unsigned)(">", a, b)
        return builder.select(keep, a, b)


def _strip_of(context: Any, builder: Any, kind: Any, value: Any, strip: Any, count: Any) -> Any:
    """The rows of an array that ``strip_range`` names."""
    array = context.make_array(kind)(context, builder, value)
    length, *tail = cgutils.unpack_tuple(builder, array.shape)
    first, last = (
        builder.sdiv(builder.mul(k, length), count) for k in (strip, builder.add(strip, WORD(1)))
    )
    offset = builder.mul(first, builder.extract_value(array.strides, 0))
    array.data = cgutils.pointer_add(builder, array.data, offset)
    array.shape = builder.insert_value(array.shape, items := builder.sub(last, first), 0)
    for size in tail:
        items = builder.mul(items, size)
    array.nitems = items
    return array._getvalue()
