"""The record of a run's steps, and the state from which it can go on."""

from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

from .comm import Comm


@dataclass
class State:
    """What one part of a program needs to go on after a loss: Vectors and small values.

    A checkpoint holds each field under its name, so the states that are saved together must not
    share one. Users keep the files of linear solves, so the fields of those are never renamed.
    """

    def named(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @classmethod
    def taken_from(cls, named: dict[str, Any]) -> Self | None:
        """Removes its fields from ``named``. Those that are missing take their defaults."""
        own = {f.name: named.pop(f.name) for f in fields(cls) if f.name in named}
        return cls(**own) if own else None


S = TypeVar("S", bound=State)


class Journal:
    """Where a program reports its steps and offers its state.

    The runner's subclass saves checkpoints. This class saves nothing, which suits an inner solve.
    """

    def __init__(self, comm: Comm) -> None:
        self.comm = comm
        #: What was given to ``step`` so far, in this attempt and those that it continues.
        self.history: list[float] = []
        #: What ``resume`` has not yet taken of the checkpoint that this attempt continues.
        self._resumed: dict[str, Any] = {}
        self._standing: dict[type[State], State] = {}

    @property
    def resuming(self) -> bool:
        """Whether some saved state has yet to be taken."""
        return bool(self._resumed)

    def resume(self, kind: type[S]) -> S | None:
        """The saved state of this kind, once. None on a fresh start."""
        return kind.taken_from(self._resumed)

    def drop_resumed(self) -> None:
        """The program has moved on, so saved state that nobody took is out of date."""
        self._resumed.clear()

    def keep(self, state: S) -> S:
        """Add ``state``, as it then is, to every later checkpoint, in place of one of its kind."""
        self._standing[type(state)] = state
        return state

    def drop_kept(self) -> None:
        self._standing.clear()

    def step(self, measure: float, *states: State) -> None:
        """End an iteration: report progress, stop if told to, and now and then save ``states``.

        Communicates.
        """
        self.history.append(measure)
        self.pause(*states)

    def pause(self, *states: State) -> None:
        """As ``step``, but with no iteration to report."""
        self.comm.endpoint.check()

    def named(self, *states: State) -> dict[str, Any]:
        """The fields of these states and of those that are kept."""
        every = *self._standing.values(), *states
        return {name: value for state in every for name, value in state.named().items()}
