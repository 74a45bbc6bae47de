"""Launches that are prepared once, so that a long series of them is one call from Python."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .jit import Kernel, kernel
from .launcher import INDEX, RUN, current, take_seat
from .team import launch
from .words import address_of, call_task, read_word, write_word

# A launch is recorded by making it from a seat whose ``RUN`` only copies the task and the frame.
# These are the words of that seat that get them.
_TASK, _FRAME = INDEX + 1, INDEX + 2
#: Room for a frame, in words. An array takes seven.
_ROOM = 1024
#: The word of a frame whose low half is not 0 once a strip has raised.
_ERROR = 1


@kernel
def _record(seat: int, task: int, frame: int, count: int) -> None:
    write_word(seat, _TASK, task)
    for k in range(min(read_word(frame, 0) // 8, _ROOM)):
        write_word(seat, _FRAME + k, read_word(frame, k))


class Bound:
    """``launch(kernel, count, *arguments)``, to be run later. The kernel must give nothing."""

    def __init__(self, kernel: Kernel, count: int, *arguments: Any) -> None:
        self.call: tuple[Any, ...] = kernel, count, *arguments
        seat = np.zeros(_FRAME + _ROOM, np.int64)
        seat[RUN] = address_of(_record)
        try:
            take_seat(seat.ctypes.data)
            given = launch(*self.call)
        finally:
            take_seat(current.seat)
        words = seat[_FRAME] // 8
        if given is not None or words > _ROOM:
            raise TypeError(f"{kernel} gives a result, or takes too many arguments, to be bound")
        self.frame = seat[_FRAME : _FRAME + words].copy()
        self.words = seat[_TASK], self.frame.ctypes.data, count


class Launches:
    """Bound launches. A call runs them in turn, on the current team."""

    def __init__(self, launches: Iterable[Bound]) -> None:
        self.launches = list(launches)
        self._table = np.array([bound.words for bound in self.launches], np.int64).reshape(-1, 3)

    def __call__(self) -> None:
        failed = _replay(self._table)
        if failed >= 0:
            # Only a launch from Python can say what the error was.
            bound = self.launches[failed]
            bound.frame[_ERROR] = 0
            launch(*bound.call)
            raise RuntimeError(f"{bound.call[0]} failed")


@kernel
def run_task(strip: int, task: int, frame: int) -> None:
    call_task(task, frame, strip)


@kernel
def _replay(table: np.ndarray) -> int:
    for k in range(len(table)):
        launch(run_task, table[k, 2], table[k, 0], table[k, 1])
        if read_word(table[k, 1], _ERROR) & 0xFFFFFFFF:
            return k
    return -1
