"""A resident run's program, and the held tasks that its peers need."""

import secrets
from collections.abc import Callable, Mapping
from functools import partial

from dask.task_spec import List, Task, TaskRef

from ..errors import InputError
from .composition import Composition
from .part import Part
from .peer import Holding, Job, Program
from .placement import number_peers
from .shelf import Shelf, Shelves
from .vector_mover import VectorMover


class Work:
    def __init__(
        self,
        program: Program,
        operators: Mapping[str, Composition],
        shelves: Shelves | None,
    ) -> None:
        """``operators`` are by name, as in ``Job``."""
        self.program, self.operators = program, operators
        every = operators.values()
        self.stored = {name: matrix.here() for A in every for name, matrix in A.stored.items()}
        self.streamed = any(A.streamed for A in every)
        if len({len(matrix.parts) for matrix in self.stored.values()}) > 1:
            raise InputError("these matrices have different numbers of parts; use like=")
        #: Its staged graph holds the parts of every matrix, and the shelves.
        self.mover = mover = VectorMover(operators["A"].frame)
        stages = [] if shelves is None else shelves.beside(mover.operator)
        self._shelves = [refs for _, refs in stages]
        for staged in *(matrix.staged for matrix in self.stored.values()), *(f for f, _ in stages):
            mover.staged = mover.staged.branch(staged.graph)
            mover.staged.futures.update(staged.futures)

    @property
    def held(self) -> list[TaskRef]:
        stages = *(matrix.parts for matrix in self.stored.values()), *self._shelves
        return [ref for refs in stages for ref in refs]

    def job(
        self, workers: list[str], threads: dict[str, int], interval: Callable[[int], float] | None
    ) -> tuple[Job, list[str]]:
        """For parts on these workers, which have those threads. Also gives each peer's worker."""
        formulas = {name: A.formula for name, A in self.operators.items()}
        team = min(self.mover.operator.threads, *map(threads.__getitem__, workers))
        peer_of, homes = number_peers(workers, threads, team)
        serial = secrets.randbits(62)
        return Job(self.program, formulas, peer_of, team, serial, interval), homes

    def holding(self, number: int) -> Task:
        """The task of a part's ``Holding``."""
        parts, shelves = (List(*refs) for refs in self._refs(number))
        return Task(None, partial(_holding, number, list(self.stored)), parts, shelves)

    def holdings_here(self) -> list[Holding]:
        """Of all parts, where they are held in this process."""
        value, names = self.mover.staged.value, list(self.stored)
        refs = map(self._refs, range(len(self.mover.operator.parts)))
        return [
            _holding(number, names, list(map(value, parts)), list(map(value, shelves)))
            for number, (parts, shelves) in enumerate(refs)
        ]

    def _refs(self, number: int) -> tuple[list[TaskRef], list[TaskRef]]:
        parts = [matrix.parts[number] for matrix in self.stored.values()]
        return parts, [refs[number] for refs in self._shelves]


def _holding(number: int, names: list[str], parts: list[Part], shelves: list[Shelf]) -> Holding:
    return Holding(number, dict(zip(names, parts, strict=True)), shelves)
