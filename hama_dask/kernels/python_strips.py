"""Python functions on the team, for strips that spend their time in BLAS, NumPy or SciPy."""

import contextvars
import ctypes
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .bound import run_task
from .team import launch, strip_range, team_size

T = TypeVar("T")
# A stretch of this many entries stays in cache, yet keeps BLAS busy for much longer than the GIL is
# held. It has at least this many rows, however wide, since BLAS is slow on thinner blocks.
_STRETCH, _LEAST_ROWS = 1 << 16, 256
_MISSING = object()
_Task = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


def map_strips(function: Callable[[int], T], count: int) -> list[T]:
    """``function(strip)`` for each strip in ``range(count)``.

    Each call takes the GIL, so a kernel is better where one can do the work.
    """
    if count < 2 or team_size() < 2:
        return list(map(function, range(count)))
    results: list[Any] = [_MISSING] * count
    errors: list[BaseException] = []
    context = contextvars.copy_context()  # It holds NumPy's errstate.

    @_Task
    def task(_: int, strip: int) -> None:
        try:
            if not errors:
                results[strip] = context.copy().run(function, strip)
        except BaseException as error:
            errors.append(error)

    with _interrupts_kept_in(errors):
        launch(run_task, count, ctypes.c_void_p.from_buffer(task).value, 0)
    if errors:
        raise errors.pop(0)
    if any(result is _MISSING for result in results):
        raise RuntimeError("a signal's handler raised while the team was at work")
    return results


def map_stretches(function: Callable[[slice], T], length: int, width: int) -> list[T]:
    """``function(span)`` for stretches of ``length`` rows of ``width`` entries."""
    count = max(1, min(length // _LEAST_ROWS, -(-length * width // _STRETCH)))
    return map_strips(lambda k: function(slice(*strip_range(k, count, length))), count)


@contextmanager
def _interrupts_kept_in(errors: list[BaseException]) -> Iterator[None]:
    """Ctrl-C would otherwise be raised just as a strip begins, where ctypes discards it."""
    main = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGINT) if main else None
    if not callable(handler):
        yield
        return

    def keep(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except BaseException as error:
            errors.append(error)

    signal.signal(signal.SIGINT, keep)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
