"""Several floats as one value, for loops whose sums must stay in vector registers.

Numba vectorises only innermost loops. These let a kernel work on several rows or columns at
once while it loops over entries. LLVM maps them to whatever registers the processor has.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

LANES = 8


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        item = manager[kind.dtype].get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, kind.count))


def _like(model: Any) -> Lanes:
    """The type of some lanes, or for an array that of ``LANES`` of its items."""
    return model if isinstance(model, Lanes) else Lanes(model.dtype, LANES)


def _address(context: Any, builder: Any, kind: Any, count: int, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def pack(context: Any, builder: Any, kind: Lanes, values: list[Any], source: Any) -> Any:
    vector = ir.Constant(context.get_value_type(kind), ir.Undefined)
    for lane, value in enumerate(values):
        value = context.cast(builder, value, source, kind.dtype)
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _unpack(builder: Any, vector: Any) -> list[Any]:
    return [
        builder.extract_element(vector, ir.IntType(32)(lane)) for lane in range(vector.type.count)
    ]


@intrinsic(prefer_literal=True)
def zeros(typing: Any, count: Any, like: Any) -> Any:
    """A constant ``count`` of zeros, in the dtype of ``like``."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = Lanes(like.dtype, count.literal_value)
    return kind(count, like), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def load(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """The items from ``array[index]`` on, as lanes ``like`` some others or an array."""
    kind = _like(like)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, kind.count, *arguments[:2])
        vector = builder.load(address, align=1)
        if array.dtype == like.dtype:
            return vector
        return pack(context, builder, kind, _unpack(builder, vector), array.dtype)

    return kind(array, types.uint64, like), generate


@intrinsic
def items(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """The items from ``array[index]`` on, as a tuple as long as ``like`` but never empty."""
    kind = types.UniTuple(array.dtype, max(1, len(like)))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        first = builder.gep(data, [arguments[1]])
        found = [builder.load(cgutils.gep(builder, first, k)) for k in range(kind.count)]
        return context.make_tuple(builder, kind, found)

    return kind(array, types.uint64, like), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write lanes of the array's dtype from ``array[index]`` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, lanes.count, *arguments[:2])
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.uint64, Lanes(array.dtype, lanes.count)), generate


@intrinsic
def repeat(typing: Any, value: Any, like: Any) -> Any:
    """A number in every lane, as lanes ``like`` some others or an array."""
    kind = _like(like)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return pack(context, builder, kind, [arguments[0]] * kind.count, value)

    return kind(value, like), generate


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the processor can."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        name = f"llvm.fmuladd.v{a.count}f{a.dtype.bitwidth}"
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), name
        )
        return builder.call(fused, arguments)

    return a(a, a, a), generate


@intrinsic
def add_up(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes, in double precision."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms = _unpack(builder, arguments[0])
        terms = [context.cast(builder, term, lanes.dtype, types.float64) for term in terms]
        while len(terms) > 1:
            terms = [builder.fadd(a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
        return terms[0]

    return types.float64(lanes), generate
