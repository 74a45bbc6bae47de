"""Plain pointers, for kernels that call each other with many arrays.

An array costs seven words in each call and a test for negative indices in each loop, which small
fronts cannot afford, and it takes several times as long to compile. With ``NUMBA_BOUNDSCHECK=1``
these pointers are arrays after all, so that every index is checked.
"""

from typing import Any

import numba
import numpy as np
from numba.core import config, types
from numba.extending import intrinsic, register_jitable

from ..steps import STEP

#: In a kernel, the items of an array from some place on.
Pointer = Any

#: Numba compiles a function again for each constant and each narrower integer that it is given.
as_int64: Any = np.int64

_OPTIONS = {**STEP, "fastmath": {"contract"}}
_ENDLESS = 1 << 56

#: For a function that only kernels call.
step = register_jitable(**_OPTIONS)
#: The same, but inlined, and its sums may be regrouped so that they vectorise.
summing_step = register_jitable(
    **{**_OPTIONS, "fastmath": {"contract", "reassoc"}}, forceinline=True
)
#: For one that only kernels launch.
strip_step = numba.njit(**_OPTIONS)


def _pointer_type(dtype: Any) -> Any:
    return types.Array(dtype, 1, "C") if config.BOUNDSCHECK else types.CPointer(dtype)


def unpacked(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, Any]:
    """For intrinsics: where the items of a pointer or an array start, and how many there are."""
    if isinstance(kind, types.CPointer):
        return value, context.get_constant(types.intp, _ENDLESS)
    array = context.make_array(kind)(context, builder, value)
    return array.data, array.nitems


def packed(context: Any, builder: Any, kind: Any, data: Any, length: Any) -> Any:
    """The inverse of ``unpacked``."""
    if isinstance(kind, types.CPointer):
        return data
    array = context.make_array(kind)(context, builder)
    size = context.get_constant(types.intp, kind.dtype.bitwidth // 8)
    context.populate_array(
        array, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None
    )
    return array._getvalue()


@intrinsic
def tail(typing: Any, source: Any, offset: Any) -> Any:
    """``source[offset:]``, of an array or a pointer, as a pointer."""
    kind = _pointer_type(source.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, length = unpacked(context, builder, source, arguments[0])
        data = builder.gep(data, [arguments[1]], inbounds=True)
        return packed(context, builder, kind, data, builder.sub(length, arguments[1]))

    return kind(source, types.int64), generate


@intrinsic
def pointer_at(typing: Any, address: Any, length: Any, like: Any) -> Any:
    """The ``length`` items at an address, which have the dtype of ``like``."""
    kind = _pointer_type(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = builder.inttoptr(arguments[0], context.get_data_type(like.dtype).as_pointer())
        return packed(context, builder, kind, data, arguments[1])

    return kind(types.int64, types.int64, like), generate
