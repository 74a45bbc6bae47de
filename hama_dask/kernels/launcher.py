"""The machine code that runs a kernel on strips, by whichever threads a team has.

A *launcher* has its kernel's signature. It copies the arguments to a *frame*, and hands the team a
*task*: a function of the frame and a strip's number. It then adds up what the strips gave.
A frame starts with its size in bytes, and the code of the first error in any strip.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.callwrapper import PyCallWrapper

from .jit import Kernel, cached, fingerprint
from .pipeline import KernelPipeline

WORD, POINTER = ir.IntType(64), cgutils.voidptr_t
TASK = ir.FunctionType(ir.VoidType(), [WORD, WORD])

#: A thread's *seat* in its team starts with these words. ``RUN`` is the address of a kernel of
#: (seat, task, frame, count) that runs a launch, or 0 if the thread must run it alone.
RUN, SIZE, INDEX = range(3)

# Python's own thread-local storage works on every platform, and needs no GIL.
_KEY = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_tss_alloc", ctypes.pythonapi))()
ctypes.pythonapi.PyThread_tss_create(ctypes.c_void_p(_KEY))
binding.add_symbol("hama_dask_seat_key", _KEY)


class _Current(threading.local):
    """The calling thread's team, as Python sees it."""

    size, seat = 1, 0


current = _Current()


def take_seat(address: int) -> None:
    """Have the calling thread's kernels use the seat at this address, or with 0 none."""
    ctypes.pythonapi.PyThread_tss_set(ctypes.c_void_p(_KEY), ctypes.c_void_p(address))


def join_team(size: int, seat: int) -> tuple[int, int]:
    """Give the calling thread that seat, in a team of ``size``. Returns the two that it had."""
    before = current.size, current.seat
    if before != (size, seat):
        current.size, current.seat = size, seat
        take_seat(seat)
    return before


def call_c(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def seat_address(builder: Any) -> Any:
    name = "hama_dask_seat_key"
    key = builder.module.globals.get(name) or ir.GlobalVariable(
        builder.module, POINTER.pointee, name
    )
    return builder.ptrtoint(call_c(builder, "PyThread_tss_get", POINTER, key), WORD)


def seat_word(builder: Any, field: int, default: int) -> Any:
    """A word of the running thread's seat, or ``default`` if it has none."""
    seat, word = seat_address(builder), cgutils.alloca_once(builder, WORD)
    builder.store(WORD(default), word)
    with builder.if_then(cgutils.is_not_null(builder, seat)):
        words = builder.inttoptr(seat, WORD.as_pointer())
        builder.store(builder.load(builder.gep(words, [WORD(field)])), word)
    return builder.load(word)


class Division:
    """How a call is divided. Here its first argument is the count, and becomes the strip."""

    #: Tells the launchers of one kernel apart, in symbols and on disk.
    name = "launch"

    def count(self, context: Any, builder: Any, kinds: Any, values: list[Any]) -> Any:
        return values[0]

    def arguments(
        self, context: Any, builder: Any, kinds: Any, values: list[Any], strip: Any, count: Any
    ) -> list[Any]:
        return [strip, *values[1:]]

    def combine(self, builder: Any, kind: Any, a: Any, b: Any) -> Any:
        """One real number from those that two strips gave."""
        if isinstance(kind, types.Float):
            return builder.fadd(a, b)
        return builder.or_(a, b) if isinstance(kind, types.Boolean) else builder.add(a, b)


def define_launcher(context: Any, module: Any, described: Any, division: Division) -> Any:
    """The launcher of the compiled function that Numba has ``described``."""
    name = f"{division.name}.{described.mangled_name}"
    if name in module.globals:
        return module.globals[name]
    convention, kinds, result = context.call_conv, described.argtypes, described.restype
    launcher = ir.Function(module, convention.get_function_type(result, kinds), name)
    launcher.linkage = "internal"
    builder = ir.IRBuilder(launcher.append_basic_block())
    values = list(convention.decode_arguments(builder, kinds, launcher))
    count = division.count(context, builder, kinds, values)
    count = builder.select(builder.icmp_signed(">", count, WORD(0)), count, WORD(0))
    values = [_borrowed(context, builder, *pair) for pair in zip(kinds, values, strict=True)]

    given = context.get_value_type(result)
    results = given.as_pointer()(None)
    if result != types.none:
        size = WORD(context.get_abi_sizeof(given))
        room = call_c(builder, "calloc", POINTER, builder.add(count, WORD(1)), size)
        results = builder.bitcast(room, given.as_pointer())
    no_error = [ir.IntType(32)(0), launcher.args[1].type.pointee(None)]
    contents = cgutils.make_anonymous_struct(builder, [WORD(0), *no_error, count, results, *values])
    contents = builder.insert_value(contents, WORD(context.get_abi_sizeof(contents.type)), 0)
    frame = cgutils.alloca_once_value(builder, contents)
    task = _define_task(context, module, described, division, frame.type)
    _run(context, builder, task, builder.ptrtoint(frame, WORD), count)

    code, error = (builder.load(cgutils.gep_inbounds(builder, frame, 0, k)) for k in (1, 2))
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, code)):
        call_c(builder, "free", ir.VoidType(), builder.bitcast(results, POINTER))
        builder.store(error, launcher.args[1])
        builder.ret(code)
    if result == types.none:
        convention.return_native_none(builder)
        return launcher
    with cgutils.for_range(builder, count, start=WORD(1)) as loop:
        term = builder.load(builder.gep(results, [loop.index]))
        both = _combined(context, builder, division, result, builder.load(results), term)
        builder.store(both, results)
    total = builder.load(results)
    call_c(builder, "free", ir.VoidType(), room)
    convention.return_value(builder, context.get_return_value(builder, result, total))
    return launcher


def _define_task(context: Any, module: Any, described: Any, division: Division, frame: Any) -> Any:
    task = ir.Function(module, TASK, f"task.{division.name}.{described.mangled_name}")
    task.linkage = "internal"
    builder = ir.IRBuilder(task.append_basic_block())
    address, strip = builder.inttoptr(task.args[0], frame), task.args[1]
    _, code, error, *rest = (
        cgutils.gep_inbounds(builder, address, 0, k) for k in range(len(frame.pointee))
    )
    with builder.if_then(cgutils.is_not_null(builder, builder.load_atomic(code, "monotonic", 4))):
        builder.ret_void()  # Another strip has raised.
    count, results, *values = map(builder.load, rest)
    kinds, result = described.argtypes, described.restype
    values = division.arguments(context, builder, kinds, values, strip, count)
    # Inlining would compile the kernel a second time.
    status, value = context.call_conv.call_function(
        builder, context.declare_function(module, described), result, kinds, values, ("noinline",)
    )
    with cgutils.if_unlikely(builder, status.is_error):
        swap = builder.cmpxchg(code, status.code.type(0), status.code, "monotonic")
        with builder.if_then(builder.extract_value(swap, 1)):
            builder.store(status.excinfoptr, error)
    if result != types.none:
        builder.store(value, builder.gep(results, [strip]))
    builder.ret_void()
    return task


def _run(context: Any, builder: Any, task: Any, frame: Any, count: Any) -> None:
    run = seat_word(builder, RUN, 0)
    with builder.if_else(cgutils.is_not_null(builder, run)) as (together, alone):
        with together:
            kinds = [types.int64] * 4
            kind = context.call_conv.get_function_type(types.none, kinds)
            words = [seat_address(builder), builder.ptrtoint(task, WORD), frame, count]
            function = builder.inttoptr(run, kind.as_pointer())
            spare = [cgutils.alloca_once(builder, pointer.pointee) for pointer in kind.args[:2]]
            builder.call(function, [*spare, *words])
        with alone, cgutils.for_range(builder, count) as loop:
            builder.call(task, [frame, loop.index])


def _borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """The value with its arrays cut off from their reference counts, which threads would fight
    over. The caller keeps them alive until the launch ends."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    if isinstance(kind, types.BaseTuple):
        for k, member in enumerate(kind):
            item = _borrowed(context, builder, member, builder.extract_value(value, k))
            value = builder.insert_value(value, item, k)
    return value


def _combined(
    context: Any, builder: Any, division: Division, kind: Any, total: Any, term: Any
) -> Any:
    combined = partial(_combined, context, builder, division)
    if isinstance(kind, types.Float | types.Integer | types.Boolean):
        return division.combine(builder, kind, total, term)
    if isinstance(kind, types.Complex | types.BaseTuple):
        members = [kind.underlying_float] * 2 if isinstance(kind, types.Complex) else kind
        for k, member in enumerate(members):
            pair = (builder.extract_value(value, k) for value in (total, term))
            total = builder.insert_value(total, combined(member, *pair), k)
        return total
    if isinstance(kind, types.Array) and kind.layout == "C":
        ours, theirs = (context.make_array(kind)(context, builder, a) for a in (total, term))
        with cgutils.for_range(builder, ours.nitems) as loop:
            places = [builder.gep(array.data, [loop.index]) for array in (ours, theirs)]
            pair = (context.unpack_value(builder, kind.dtype, place) for place in places)
            both = combined(kind.dtype, *pair)
            context.pack_value(builder, kind.dtype, both, places[0])
        context.nrt.decref(builder, kind, term)
        return total
    raise numba.TypingError(f"the strips of a launch cannot add up {kind}")


def launching(kernel: Any, division: Division, source: str = __file__) -> Kernel:
    """A twin of ``kernel`` that Python enters through its launcher, so that it compiles only once.

    ``source`` is the file that defines the division.
    """

    class Pipeline(KernelPipeline):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            context = self.state.targetctx
            self.state.targetctx = context.subtarget(
                create_cpython_wrapper=partial(_wrap, context, division)
            )

    plain: Callable[..., Any] = kernel.py_func
    name = f"{plain.__name__}_{division.name}_{fingerprint(Path(source)).hex()[:8]}"
    twin = FunctionType(plain.__code__, plain.__globals__, name, None, plain.__closure__)
    twin.__qualname__ = name
    options = {key: value for key, value in kernel.targetoptions.items() if key != "nopython"}
    return cached(numba.njit(pipeline_class=Pipeline, **options)(twin))


def _wrap(
    context: Any, division: Division, library: Any, described: Any, *rest: Any, **options: Any
) -> None:
    module = context.create_module("wrapper")
    launcher = define_launcher(context, module, described, division)
    PyCallWrapper(context, module, launcher, described, *rest, **options).build()
    library.add_ir_module(module)
