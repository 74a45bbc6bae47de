"""Reading, writing and calling by address, for kernels that talk to other threads.

A *word* is 64 bits. All accesses are atomic, and every thread sees them in one order.
"""

import platform
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .launcher import TASK, WORD, call_c


def operation(count: int, emit: Any) -> Any:
    """An intrinsic of ``count`` words, from ``emit(builder, *words)``. It gives a word, or 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = emit(builder, *values)
        return given if given is not None and given.type == WORD else WORD(0)

    typed = types.int64(*[types.int64] * count), generate
    # Numba reads the number of arguments from the function's own signature.
    typers = [
        lambda typing: typed,
        lambda typing, a: typed,
        lambda typing, a, b: typed,
        lambda typing, a, b, c: typed,
    ]
    return intrinsic(typers[count])


def _word(builder: Any, address: Any, field: Any) -> Any:
    return builder.gep(builder.inttoptr(address, WORD.as_pointer()), [field])


def _atomic(name: str) -> Any:
    return operation(
        3, lambda b, at, k, value: b.atomic_rmw(name, _word(b, at, k), value, "seq_cst")
    )


def _emit_pause(builder: Any) -> None:
    machine = platform.machine().lower()
    if machine in ("x86_64", "amd64"):
        call_c(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif machine in ("aarch64", "arm64"):
        call_c(builder, "llvm.aarch64.isb", ir.VoidType(), cgutils.int32_t(15))


#: ``read_word(address, k)`` gives word k from that address on.
read_word = operation(2, lambda b, at, k: b.load_atomic(_word(b, at, k), "seq_cst", 8))
#: Both take ``(address, k, value)``, and give the word as it was.
add_to_word, write_word = _atomic("add"), _atomic("xchg")
#: ``call_task(task, frame, strip)`` runs one strip of a launch; see ``launcher``.
call_task = operation(3, lambda b, task, *words: b.call(b.inttoptr(task, TASK.as_pointer()), words))
#: Idle for some tens of nanoseconds.
pause = operation(0, _emit_pause)


@cache
def address_of(run: Any) -> int:
    """Where the machine code is of a kernel that can be a seat's ``RUN``."""
    words = (types.int64,) * 4
    run.compile(words)
    compiled = run.overloads[words]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
