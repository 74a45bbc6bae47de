"""One thread's share of a resident run: it builds the operators, and runs the program."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..operators.comm import Comm
from ..operators.formula import Formula
from ..operators.journal import Journal, State
from ..operators.kept import Kept
from ..operators.links import Endpoint
from ..operators.linop import LinOp
from ..operators.vector import Vector
from .bundle import Bundle
from .part import Part
from .shelf import Built, Shelf, take_built

#: Takes a ``Journal``, operators and input Vectors, which it leaves unchanged; gives named results.
Program = Callable[..., dict[str, Any]]
# Peers must all save at the same step, so they meet to decide that: about these seconds apart.
_MEETING = 0.2


@dataclass(frozen=True)
class Job:
    """What every peer of one attempt is told."""

    program: Program
    #: The program's operators, by argument name. Inputs and results lie on the sides of "A".
    formulas: dict[str, Formula]
    #: The peer of each part. Peers are numbered from 0, and each has a part.
    peer_of: list[int]
    #: The size of each peer's team.
    threads: int
    #: A number that no other attempt has.
    serial: int
    #: The seconds between checkpoints, given a peer's bytes of state; None for no checkpoints.
    interval: Callable[[int], float] | None = None


@dataclass(frozen=True)
class Holding:
    """All that belongs to one part number: that part of each matrix, by name, and its shelves."""

    number: int
    parts: dict[str, Part]
    #: The run's own shelf, and then any whose hints it inherits.
    shelves: list[Shelf]

    def opened(self) -> "Holding":
        return replace(self, parts={name: part.opened() for name, part in self.parts.items()})


@dataclass
class Checkpoints:
    """How often to save, given the bytes of a part's state, and where to."""

    interval: Callable[[int], float]
    save: Callable[[Bundle], None]


class Peer(Journal):
    """The program gets the peer as its ``Journal``, and through that saves checkpoints."""

    def __init__(
        self, job: Job, holdings: list[Holding], endpoint: Endpoint, checkpoints: Checkpoints | None
    ) -> None:
        super().__init__(Comm(endpoint, job.peer_of))
        self.job, self.holdings, self.endpoint = job, holdings, endpoint
        self._checkpoints = checkpoints
        #: The steps between two comparisons of clocks, and those left until the next.
        self._stride = self._countdown = 1
        self._met = self._saved = time.monotonic()

    def run(self, inputs: Bundle, resumed: Bundle) -> Bundle:
        shelves = [holding.shelves for holding in self.holdings]
        built = (shelves[0] and take_built(self.comm, shelves)) or self._build()
        operators = dict(built.operators)
        A = operators.pop("A")
        self.comm = A.comm
        self.comm.endpoint = self.endpoint  # One that was kept has the links of an earlier run.
        self.history += resumed.history
        self._resumed = _with_copies(self._unbundle(resumed, A))
        more = {"kept": built.kept} if shelves[0] else {}
        inputs = Bundle.merge([inputs, *(own[0].inputs for own in shelves if own)])
        given = self._unbundle(inputs, A)
        results = self.job.program(self, A, **operators, **more, **given)
        if shelves[0]:
            shelves[0][0].built = built
        return replace(self.bundle(results), history=self.history)

    def _operator(self, formula: Formula) -> LinOp:
        names = self.holdings[0].parts
        parts = {name: [holding.parts[name] for holding in self.holdings] for name in names}
        return formula.build(self.comm, parts)

    def _build(self) -> Built:
        operators = {name: self._operator(formula) for name, formula in self.job.formulas.items()}
        hints = []
        for own, *others in (holding.shelves for holding in self.holdings if holding.shelves):
            for other in others:
                own.hints.update(other.hints)
            hints.append(own.hints)
        return Built(self.job.serial, operators, Kept(hints))

    def pause(self, *states: State) -> None:
        super().pause()
        self._countdown -= 1
        if self._checkpoints is not None and not self._countdown:
            self._meet(self._checkpoints, self.named(*states))

    def _meet(self, checkpoints: Checkpoints, state: dict[str, Any]) -> None:
        now = time.monotonic()
        size = sum(s.nbytes for v in state.values() if isinstance(v, Vector) for s in v)
        clocks = now - self._met, now - self._saved, size
        met, saved, size = self.comm.largest(lambda: clocks)
        interval = checkpoints.interval(size)
        # They count steps to the next meeting, since their clocks would not agree on when it is.
        fitting = int(self._stride * min(_MEETING, interval) / max(met, 1e-9))
        self._stride = max(1, min(2 * self._stride, fitting))
        self._countdown, self._met = self._stride, now
        if saved >= interval:
            checkpoints.save(self.snapshot(state))
            self._saved = time.monotonic()

    def snapshot(self, state: dict[str, Any]) -> Bundle:
        return replace(self.bundle(_with_copies(state)), history=list(self.history))

    def close(self) -> None:
        """Close the links, and let go of everything large without waiting for the collector."""
        self.endpoint.close()
        self.holdings = []
        self.drop_resumed()
        self.drop_kept()

    def bundle(self, named: dict[str, Any]) -> Bundle:
        bundle = Bundle()
        for name, value in named.items():
            if isinstance(value, Vector):
                bundle.vectors[name] = value.map.side, value.dtype, value[0].shape[:-1]
                bundle.segments.update(
                    ((name, p), s) for p, s in zip(self.comm.numbers, value, strict=True)
                )
            else:
                bundle.values[name] = value
        return bundle

    def _unbundle(self, bundle: Bundle, A: LinOp) -> dict[str, Any]:
        named = dict(bundle.values)
        for name, (side, _, _) in bundle.vectors.items():
            segments = (bundle.segment(name, p) for p in self.comm.numbers)
            named[name] = Vector(segments, A.range if side == "u" else A.domain)
        return named


def _with_copies(named: dict[str, Any]) -> dict[str, Any]:
    return {name: v.copy() if isinstance(v, Vector) else v for name, v in named.items()}
