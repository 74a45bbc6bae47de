"""The threads that help a caller with its launches: how they claim strips, wait and are woken.

A launch is posted on a *board*. ``LEFT`` counts down as strips are claimed, and a thread reads the
rest of the board only once it holds a strip. The launch cannot end before that strip does, so a
late thread never mixes two launches, and nobody waits for a thread that has claimed nothing.
"""

import _thread
import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .jit import inlined_kernel, kernel
from .launcher import INDEX, POINTER, RUN, SIZE, TASK, WORD, call_c, current, take_seat

#: Words in two cache lines, which processors fetch together. What different threads write lies
#: this far apart.
_APART = 16
# The rest of a seat. A thread sleeps by waiting for its lock.
_BOARD, _LOCK, _ASLEEP = range(INDEX + 1, INDEX + 4)
# The board, which the seats follow. Searching helpers are awake, and have no strip.
_LEFT, _TASK, _FRAME, _COUNT, _DISMISSED, _SPARE_CORES = range(6)
_UNFINISHED, _SEARCHING, _SLEEPING, _SEATS = (k * _APART for k in range(1, 5))

#: Looks at the board before a thread sleeps: about 100 µs, which outlasts the Python between two
#: kernels.
_SPINS = 5000
#: Each thread that joins a launch wakes this many more, so that all are up after log₂ rounds.
_WAKES = 2
#: With this many threads at work for each core, a further team gets no helpers.
_CROWDED = 4


def _word(builder: Any, address: Any, field: Any) -> Any:
    return builder.gep(builder.inttoptr(address, WORD.as_pointer()), [field])


def _operation(count: int, emit: Any) -> Any:
    """An intrinsic of ``count`` words, which gives one."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = emit(builder, *values)
        return given if given is not None and given.type == WORD else WORD(0)

    typed = types.int64(*[types.int64] * count), generate
    typers = [
        lambda typing: typed,
        lambda typing, a: typed,
        lambda typing, a, b: typed,
        lambda typing, a, b, c: typed,
    ]
    return intrinsic(typers[count])


def _atomic(name: str) -> Any:
    return _operation(
        3, lambda b, at, k, value: b.atomic_rmw(name, _word(b, at, k), value, "seq_cst")
    )


def _emit_pause(builder: Any) -> None:
    """Idle for some tens of nanoseconds."""
    machine = platform.machine().lower()
    if machine in ("x86_64", "amd64"):
        call_c(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif machine in ("aarch64", "arm64"):
        call_c(builder, "llvm.aarch64.isb", ir.VoidType(), cgutils.int32_t(15))


read_word = _operation(2, lambda b, at, k: b.load_atomic(_word(b, at, k), "seq_cst", 8))
#: Both give the word as it was.
_add, write_word = _atomic("add"), _atomic("xchg")
_pause = _operation(0, _emit_pause)
call_task = _operation(
    3, lambda b, task, *words: b.call(b.inttoptr(task, TASK.as_pointer()), words)
)
_acquire = _operation(
    1,
    lambda b, lock: call_c(
        b, "PyThread_acquire_lock", cgutils.int32_t, b.inttoptr(lock, POINTER), cgutils.int32_t(1)
    ),
)
_release = _operation(
    1, lambda b, lock: call_c(b, "PyThread_release_lock", ir.VoidType(), b.inttoptr(lock, POINTER))
)


@inlined_kernel
def _work(board: int, size: int, searching: bool) -> bool:
    """Run strips until none is left. Gives whether there was one."""
    done = 0
    left = _add(board, _LEFT, -1)
    while left > 0:
        if not done:
            if searching:
                _add(board, _SEARCHING, -1)
            wanted, wakes = min(left - 1, read_word(board, _SPARE_CORES)), _WAKES
            for index in range(1, size):
                if not (
                    wakes and read_word(board, _SLEEPING) and read_word(board, _SEARCHING) < wanted
                ):
                    break
                seat = board + 8 * (_SEATS + index * _APART)
                if read_word(seat, _ASLEEP) and write_word(seat, _ASLEEP, 0):
                    _add(board, _SLEEPING, -1)
                    _add(board, _SEARCHING, 1)
                    _release(read_word(seat, _LOCK))
                    wakes -= 1
        call_task(
            read_word(board, _TASK), read_word(board, _FRAME), read_word(board, _COUNT) - left
        )
        done += 1
        left = _add(board, _LEFT, -1)
    caller = board + 8 * _SEATS
    if done and _add(board, _UNFINISHED, -done) == done and write_word(caller, _ASLEEP, 0):
        _release(read_word(caller, _LOCK))
    return done > 0


@kernel
def _run(seat: int, task: int, frame: int, count: int) -> None:
    """The caller's side of a launch."""
    if count < 2:
        if count:
            call_task(task, frame, 0)
        return
    board, run = read_word(seat, _BOARD), write_word(seat, RUN, 0)
    write_word(board, _TASK, task)
    write_word(board, _FRAME, frame)
    write_word(board, _COUNT, count)
    write_word(board, _UNFINISHED, count)
    write_word(board, _LEFT, count)
    _work(board, read_word(seat, SIZE), np.bool_(False))
    spins = _SPINS
    while read_word(board, _UNFINISHED):
        if spins:
            spins -= 1
            _pause()
            continue
        write_word(seat, _ASLEEP, 1)
        # Whoever clears the mark releases the lock, and each release must be taken.
        if read_word(board, _UNFINISHED) or not write_word(seat, _ASLEEP, 0):
            _acquire(read_word(seat, _LOCK))
    write_word(seat, RUN, run)


@kernel
def _serve(seat: int) -> None:
    """A helper's life. It starts as one of those that are searching."""
    board, spins = read_word(seat, _BOARD), 0
    while not read_word(board, _DISMISSED):
        if read_word(board, _LEFT) > 0 and _work(board, read_word(seat, SIZE), np.bool_(True)):
            # With more threads than cores, spinning would keep a core from one that has work.
            spins = _SPINS if _add(board, _SEARCHING, 1) < read_word(board, _SPARE_CORES) else 0
        elif spins:
            spins -= 1
            _pause()
        else:
            _add(board, _SEARCHING, -1)
            _add(board, _SLEEPING, 1)
            write_word(seat, _ASLEEP, 1)
            if (read_word(board, _LEFT) > 0 or read_word(board, _DISMISSED)) and write_word(
                seat, _ASLEEP, 0
            ):
                _add(board, _SLEEPING, -1)
                _add(board, _SEARCHING, 1)
            else:
                _acquire(read_word(seat, _LOCK))
                spins = _SPINS


@kernel
def _dismiss(board: int, size: int) -> None:
    write_word(board, _DISMISSED, 1)
    for index in range(1, size):
        seat = board + 8 * (_SEATS + index * _APART)
        if write_word(seat, _ASLEEP, 0):
            _release(read_word(seat, _LOCK))


@cache
def address_of(run: Any) -> int:
    """Where the machine code of a kernel like ``_run`` is."""
    words = (types.int64,) * 4
    run.compile(words)
    compiled = run.overloads[words]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Helpers:
    """A board, and once they ``start`` a thread for each seat but the first, the caller's."""

    def __init__(self, size: int) -> None:
        words = np.zeros(_SEATS + (size + 1) * _APART, np.int64)
        self.size, self.board = size, words[-words.ctypes.data // 8 % _APART :]
        self.address = self.board.ctypes.data
        self.seats = self.board[_SEATS : _SEATS + size * _APART].reshape(size, _APART)
        self.seats[:, SIZE], self.seats[:, INDEX] = size, np.arange(size)
        self.seats[:, _BOARD] = self.address

    def start(self) -> None:
        self.board[_SPARE_CORES], self.board[_SEARCHING] = max(1, _cores() - 1), self.size - 1
        _serve.compile((types.int64,))  # type: ignore[attr-defined]
        for seat in self.seats:
            seat[_LOCK] = lock = _new_lock()
            ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
        for index in range(1, self.size):
            # Unlike a Thread, this does not wait until the thread has been given a core.
            _thread.start_new_thread(self._help, (self.seat(index),))
        self.seats[0, RUN] = address_of(_run)

    def seat(self, index: int) -> int:
        return self.address + 8 * (_SEATS + index * _APART)

    def _help(self, seat: int) -> None:
        current.size, current.seat = self.size, seat
        take_seat(seat)
        _serve(seat)

    def __del__(self, python: Any = ctypes.pythonapi, pointer: Any = ctypes.c_void_p) -> None:
        for lock in filter(None, self.seats[:, _LOCK].tolist()):
            python.PyThread_free_lock(pointer(lock))


#: Helpers sleep in ``_idle`` between calls, since starting them takes longer than a small solve.
_idle: list[_Helpers] = []
_busy: list[_Helpers] = []
_lock = threading.Lock()


@contextmanager
def helped(size: int) -> Iterator[None]:
    """Seat the calling thread at the head of ``size`` threads."""
    before, helpers = (current.size, current.seat), _hire(size) if size > 1 else None
    try:
        current.size, current.seat = size, helpers.seat(0) if helpers else 0
        take_seat(current.seat)
        yield
    finally:
        current.size, current.seat = before
        take_seat(current.seat)
        with _lock:
            if helpers in _busy:
                _busy.remove(helpers)
                _idle.append(helpers)


def _hire(size: int) -> _Helpers:
    with _lock:
        if helpers := next((idle for idle in reversed(_idle) if idle.size == size), None):
            _idle.remove(helpers)
            _busy.append(helpers)
            return helpers
        if sum(busy.size for busy in _busy) >= _CROWDED * max(size, _cores()):
            return _Helpers(size)  # The caller runs the same strips alone, with the same results.
        # So there are never more teams than were once at work together.
        replaced = _idle.pop(0) if _idle else None
        _busy.append(helpers := _Helpers(size))
    try:
        helpers.start()
    except BaseException:
        _busy.remove(helpers)
        _dismiss(helpers.address, size)
        raise
    finally:
        if replaced:
            _dismiss(replaced.address, replaced.size)
    return helpers


def _forget_threads() -> None:
    """A forked child has none of them. In a team that it is still in, it runs each strip itself."""
    global _lock
    _lock = threading.Lock()
    for helpers in _busy:
        helpers.seats[0, RUN] = 0
    _idle.clear()
    _busy.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
