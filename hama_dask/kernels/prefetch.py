"""Hints for loops whose next reads are known. An index past the end does no harm."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


def _hint(array: Any, index: Any, nearness: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, types.uintp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, flag(0), flag(nearness), flag(1)])  # to read, as data

    return types.void(array, index), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to load ``array[index]`` into the nearest cache: for scattered reads."""
    return _hint(array, index, 3)


@intrinsic
def prefetch_stream(typing: Any, array: Any, index: Any) -> Any:
    """Start to load it into an outer cache, leaving the nearest to the loop's scattered reads."""
    return _hint(array, index, 1)
