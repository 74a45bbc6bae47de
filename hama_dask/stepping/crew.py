"""The threads that call a user's step for one peer of the runner, and how they meet.

At each collective call, every member of every crew says which call it has made. Nothing else is
sent until those are known to match, so a faulty step ends in an error, and never in a hang.
"""

import ctypes
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

from ..errors import InputError
from ..kernels.launcher import current, join_team
from ..operators.comm import Comm
from ..operators.links import TICK, Stopped, stop_with

T = TypeVar("T")
#: Takes the notes of all members of all crews, and the loads of ours. Gives each of ours a reply.
Action = Callable[[list[Any], list[Any]], list[Any]]

# Seconds that a step may go on after the run has stopped, before it is interrupted.
_GRACE = 0.3
_raise_in_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)


class Crew:
    """Members count from 0 in each crew. A member's *rank* counts through all crews.

    The last member to arrive holds a meeting, with the links and the team of the runner's thread.
    That thread only watches over them.
    """

    def __init__(self, comm: Comm, count: int) -> None:
        """Communicates."""
        self.comm, self.count = comm, count
        #: The number of members of each crew.
        self.counts: list[int] = comm.from_all(count)
        self.first_rank, self.ranks = sum(self.counts[: comm.rank]), sum(self.counts)
        #: Why no more meetings can be held. A step may catch an error, but cannot undo it.
        self.failure: BaseException | None = None
        self._team = current.size, current.seat
        #: For the next meeting: each member's call, line and note; and its load.
        self._said: list[Any] = [None] * count
        self._loads: list[Any] = [None] * count
        self._lock, self._absent = threading.Lock(), count
        self._replies: list[queue.SimpleQueue[Any]] = [queue.SimpleQueue() for _ in range(count)]
        #: The threads that are in the user's own code.
        self._in_step: set[int] = set()

    def run(self, work: Callable[[int], T]) -> list[T]:
        """``work(member)`` for each member, in a thread of its own."""
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        results: dict[int, T] = {}

        def as_member(member: int) -> None:
            stop_with(self.comm.endpoint.stop)
            try:
                ended.put({member: work(member)})
            except BaseException as error:
                ended.put(error)

        threads = [
            threading.Thread(target=as_member, args=[m], name=f"hama-step-{m}", daemon=True)
            for m in range(self.count)
        ]
        try:
            for thread in threads:
                thread.start()
            while len(results) < self.count:
                self.comm.endpoint.check()
                with suppress(queue.Empty):
                    if isinstance(outcome := ended.get(timeout=TICK), BaseException):
                        raise outcome
                    results |= outcome
        finally:
            self._dismiss(threads)
        return [results[member] for member in range(self.count)]

    def call_step(self, step: Callable[..., T], /, *arguments: Any, **named: Any) -> T:
        self._in_step.add(thread := threading.get_ident())
        try:
            return step(*arguments, **named)
        except BaseException:
            if self.failure is not None:  # The step may have turned a lost link into its own error.
                raise self.failure from None
            raise
        finally:
            self._in_step.discard(thread)

    def meet(self, member: int, call: str, note: Any, load: Any, action: Action) -> Any:
        """Wait until all have made this ``call``, and give the member its reply.

        Its words hold all that must match. A ``note`` is small, and reaches every crew. A ``load``
        stays in this one.
        """
        in_step = (thread := threading.get_ident()) in self._in_step
        self._in_step.discard(thread)
        line = _callers_line() if in_step and self.ranks > 1 else None
        try:
            with self._lock:
                if self.failure is not None:
                    raise self.failure
                self._said[member], self._loads[member] = (call, line, note), load
                self._absent -= 1
                if not self._absent:
                    self._hold(action)
            reply = self._replies[member].get()
        finally:
            if in_step:
                self._in_step.add(thread)
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def _hold(self, action: Action) -> None:
        said, loads = self._said, self._loads
        self._absent, self._loads = self.count, [None] * self.count
        own_team = join_team(*self._team)
        try:
            if self.comm.peers > 1:
                said = list(chain(*self.comm.from_all(said)))
            calls, lines, notes = zip(*said, strict=True)
            if calls.count(calls[0]) < len(calls):
                raise _mismatch(calls, lines)
            replies = action(list(notes), loads)
        except Exception as error:
            self.failure, replies = error, [error] * self.count
        finally:
            join_team(*own_team)
        for waiting, reply in zip(self._replies, replies, strict=True):
            waiting.put(reply)

    def _dismiss(self, threads: list[threading.Thread]) -> None:
        with self._lock:  # No meeting may still use the team once the runner has let it go.
            self.failure = self.failure or InputError("the run of this peer has ended")
        for waiting in self._replies:
            waiting.put(Stopped())
        deadline = time.monotonic() + _GRACE
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0, deadline - time.monotonic()))
        # A step that loops for ever would otherwise keep a core, and the GIL.
        for straggler in list(self._in_step):
            _raise_in_thread(straggler, SystemExit)


def _callers_line() -> int:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_lineno


def _mismatch(calls: tuple[str, ...], lines: tuple[int | None, ...]) -> InputError:
    ranks = [calls.index(call) for call in dict.fromkeys(calls)][:4]
    found = (f"peer {r} is at {calls[r]}" + f" (line {lines[r]})" * bool(lines[r]) for r in ranks)
    return InputError(
        f"the peers' calls do not match: {', but '.join(found)}. Every peer must make the same "
        "products, sums and sends, in the same order"
    )
