"""64-bit words, for the kernels that work through text eight bytes at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

#: Bytes that must follow text in its buffer, since a word may reach past its end.
SLACK = 16


@intrinsic
def word_at(context: Any, address: Any) -> Any:
    """The eight bytes at an address, the first one lowest."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()), align=1)

    return types.uint64(types.int64), build


@intrinsic
def put_word(context: Any, address: Any, word: Any) -> Any:
    """Store eight bytes, the lowest first."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[1], builder.inttoptr(args[0], ir.IntType(64).as_pointer()), align=1)

    return types.void(types.int64, types.uint64), build


@intrinsic
def high_product(context: Any, a: Any, b: Any) -> Any:
    """The upper half of a 128-bit product."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), build
