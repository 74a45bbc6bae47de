"""A team of threads that runs a kernel on strips, without the GIL.

>>> import numpy as np
>>> from hama_dask.kernels.jit import kernel
>>> @kernel
... def add_up(strip, count, x):
...     first, last = strip_range(strip, count, len(x))
...     return x[first:last].sum()
>>> with team(4):
...     launch(add_up, 8, 8, np.arange(100))
4950

All but ``team`` can be called from kernels too.

Numba's ``prange`` will not do: its ``workqueue`` layer aborts if two threads launch at once, GNU
OpenMP breaks ``fork``, and TBB is not on every platform.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, register_jitable, type_callable

from .jit import Kernel
from .launcher import INDEX, SIZE, Division, current, define_launcher, launching, seat_word

#: A strip of fewer entries takes a few microseconds, about as long as handing it to a thread.
LEAST_WORK = 8192


def team(size: int) -> AbstractContextManager[None]:
    """Share the calling thread's launches among ``size`` threads, itself included.

    Outside any team, a thread runs every strip itself.
    """
    from .helpers import helped  # Imported here, so that editing it recompiles no kernel.

    return helped(max(1, size))


def launch(kernel: Kernel, count: int, *arguments: Any) -> Any:
    """Run ``kernel(strip, *arguments)`` for each strip in ``range(count)``, and wait for them all.

    Threads claim the strips in rising order. What these give is added up in that order: numbers,
    new arrays of one shape, or tuples of those. If one raises, so does the launch, and strips that
    have not begun are skipped. A launch from one of several strips runs on that strip's thread.
    A strip only borrows its arrays, and must keep no view of them.
    """
    return _launching(kernel)(int(count), *arguments)


def team_size() -> int:
    """How many threads the current team has."""
    return current.size


def thread_index() -> int:
    """The running thread's number, below ``team_size()``, by which it picks its workspace."""
    return 0


@register_jitable(_nrt=False)
def strip_count(work: int) -> int:
    """Into how many even strips to cut a pass over ``work`` entries: at most one a thread."""
    return max(1, min(team_size(), int(work) // LEAST_WORK))


@register_jitable(_nrt=False)
def strip_range(strip: int, count: int, length: int) -> tuple[int, int]:
    """The start and end of one of ``count`` even strips of ``range(length)``."""
    return strip * length // count, (strip + 1) * length // count


@cache
def _launching(kernel: Kernel) -> Kernel:
    return launching(kernel, Division())


@infer_global(launch)
class _LaunchTyping(AbstractTemplate):
    def generic(self, kinds: Any, keywords: Any) -> Any:
        given = types.int64, *map(types.unliteral, kinds[2:])
        strip = kinds[0].get_call_type(self.context, given, {})
        return strip.return_type(kinds[0], *strip.args)


@lower_builtin(launch, types.Dispatcher, types.VarArg(types.Any))
def _lower_launch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kernel, *kinds = signature.args
    compiled = kernel.dispatcher.overloads[tuple(kinds)]
    context.add_linking_libs([compiled.library])
    launcher = define_launcher(context, builder.module, compiled.fndesc, Division())
    status, total = context.call_conv.call_function(
        builder, launcher, signature.return_type, kinds, values[1:]
    )
    with builder.if_then(status.is_error, likely=False):
        context.call_conv.return_status_propagate(builder, status)
    return total


def _read_from_seat(function: Any, field: int, default: int) -> None:
    type_callable(function)(lambda context: lambda: types.int64)
    lower_builtin(function)(lambda context, builder, *_: seat_word(builder, field, default))


_read_from_seat(team_size, SIZE, 1)
_read_from_seat(thread_index, INDEX, 0)
