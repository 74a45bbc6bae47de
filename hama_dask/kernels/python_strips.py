"""Python functions on the team, for strips that spend their time in BLAS, NumPy or SciPy."""

import contextvars
import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

from .bound import run_task
from .team import launch, team_size

T = TypeVar("T")
_Task = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


def map_strips(function: Callable[[int], T], count: int) -> list[T]:
    """``function(strip)`` for each strip in ``range(count)``.

    Each call takes the GIL, so a kernel is better where one can do the work.
    """
    if count < 2 or team_size() < 2:
        return list(map(function, range(count)))
    results: list[Any] = [None] * count
    errors: list[BaseException] = []
    context = contextvars.copy_context()  # It holds NumPy's errstate.

    @_Task
    def task(_: int, strip: int) -> None:
        try:
            if not errors:
                results[strip] = context.copy().run(function, strip)
        except BaseException as error:
            errors.append(error)

    launch(run_task, count, ctypes.c_void_p.from_buffer(task).value, 0)
    if errors:
        raise errors.pop(0)
    return results
