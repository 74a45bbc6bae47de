"""The resident program that calls a user's step again and again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..kernels.team import team_size
from ..operators.journal import Journal, State
from ..operators.linop import LinOp
from ..operators.vector import Vector
from .crew import Crew
from .matrix import CrewMatrix, EntryRoom, StepMatrix
from .messages import Post
from .peer import StepPeer
from .shares import Shares
from .values import Values, outcome, reconcile, shared_value

Array = np.ndarray
Step = Callable[..., Any]
#: In inputs, results and checkpoints, the user's names follow one of these.
VECTOR, SHARED = "vector-", "shared-"
# NumPy takes about as long over this many rows as a member's Python and meetings hold the GIL in a
# step. So m members take (rows / m + m * this), which is least for m² = rows / this.
_ROWS_FOR_A_MEMBER = 25_000
# A step that reads ``A.rows`` takes as long over this many entries as over a row of its vectors.
_ENTRIES_FOR_A_ROW = 8


@dataclass(frozen=True)
class BuiltIn:
    """What one of our own steps adds. Its work is in kernels on the team, so it needs no crew."""

    #: Called by all peers before the first step, with the matrix as the runner has it.
    check: Callable[[Any], None]
    #: Vectors that the peers make themselves, by the value that fills each.
    starts: dict[str, float]
    #: The only vector that is given back, and so copied to a second worker.
    result: str


@dataclass(frozen=True)
class Loop:
    """The checked arguments of ``hd.run``."""

    steps: int
    tol: float | None
    shared: dict[str, Any]
    sparse: bool
    room: EntryRoom
    #: The caller's ``np.geterr()``.
    errors: dict[str, Any]
    built_in: BuiltIn | None


@dataclass
class _Saved(State):
    """Its fields are the user's, so it has a name for each of them."""

    #: As the runner holds them: several vectors one a row.
    vectors: dict[str, Vector]
    shared: dict[str, Any]

    def named(self) -> dict[str, Any]:
        vectors = {VECTOR + name: x for name, x in self.vectors.items()}
        return vectors | {SHARED + name: value for name, value in self.shared.items()}

    @classmethod
    def taken_from(cls, named: dict[str, Any]) -> Self | None:
        vectors, shared = (
            {key.removeprefix(kind): named.pop(key) for key in list(named) if key.startswith(kind)}
            for kind in (VECTOR, SHARED)
        )
        return cls(vectors, shared) if vectors or shared else None


@dataclass
class _SavedOnDemand(State):
    """Joining the members' shares is left until a checkpoint is near."""

    make: Callable[[], _Saved]

    def named(self) -> dict[str, Any]:
        return self.make().named()


def run_steps(
    step: Step, loop: Loop, journal: Journal, A: LinOp, transposed: LinOp, **inputs: Vector
) -> dict[str, Any]:
    start = journal.resume(_Saved) or _Saved({}, {})
    given = {key.removeprefix(VECTOR): x for key, x in inputs.items()}
    for name, value in loop.built_in.starts.items() if loop.built_in else ():
        given[name] = Vector((np.broadcast_to(value, len(own)) for own in A.range.owned), A.range)
    start = _Saved(given | start.vectors, loop.shared | start.shared)
    if (taken := len(journal.history) - 1) > loop.steps:
        raise InputError(
            f"the checkpoint has taken {taken:,} steps, more than the {loop.steps:,} asked for. "
            "Raise steps, or name another folder"
        )
    if not journal.history:
        journal.history.append(math.nan)  # Histories begin with the start, before any step.
    run = _Stepper(step, loop, journal, A, transposed, start)
    del start
    if loop.built_in is None:
        end = run.joined(run.crew.run(run.work))
    else:
        loop.built_in.check(A)
        end = run.joined([run.work(0)])
        end.vectors = {loop.built_in.result: end.vectors[loop.built_in.result]}
    return end.named() | {"history": journal.history}


class _Stepper:
    def __init__(
        self, step: Step, loop: Loop, journal: Journal, A: LinOp, transposed: LinOp, start: _Saved
    ) -> None:
        self.step, self.loop, self.journal = step, loop, journal
        self.crew = crew = Crew(A.comm, 1 if loop.built_in else _members(A, start))
        down = Shares(A.range, crew.count)
        across = down if A.shape[0] == A.shape[1] else Shares(A.domain, crew.count)
        room = replace(loop.room)
        self.matrices = (
            CrewMatrix("A", A, loop.sparse, crew, (down, across), room),
            CrewMatrix("A.T", transposed, loop.sparse, crew, (across, down), room),
        )
        self.post = Post(crew, down)
        self.shares = {n: down if x.map is A.range else across for n, x in start.vectors.items()}
        self._starts = [Values({}, {}) for _ in range(crew.count)]
        for name, x in start.vectors.items():
            whole = self.shares[name].of_parts([segment.T for segment in x])
            for own, share in zip(self._starts, self.shares[name].by_member(whole), strict=True):
                own.vectors[name] = share
        for own in self._starts:
            own.shared = {name: shared_value(name, x) for name, x in start.shared.items()}

    def work(self, member: int) -> Values:
        crew, history, loop, own = self.crew, self.journal.history, self.loop, self._starts[member]
        A = StepMatrix(*self.matrices, member)
        with np.errstate(**loop.errors):
            while len(history) <= loop.steps and not has_converged(history, loop.tol):
                peer = StepPeer(crew, member, self.post, len(history) - 1)
                try:
                    returned = crew.call_step(self.step, peer, A, **own.vectors, **own.shared)
                    changes, measure = outcome(returned, loop.tol is not None)
                    del returned  # ``update`` copies each array that something still refers to.
                    own.update(changes, measure)
                    summary = own.summary() if crew.ranks > 1 else None
                    crew.meet(member, "the end of the step", summary, own, self._end_step)
                except SystemExit as error:  # It would end a worker, which is then replaced.
                    raise RuntimeError(f"the step raised {error!r}") from error
                except Exception as error:
                    if error is not crew.failure:
                        error.add_note(f"In iteration {peer.iteration}, on peer {peer.rank}.")
                    raise
        return own

    def _end_step(self, summaries: list[Any], members: list[Values]) -> list[None]:
        if summaries.count(summaries[0]) < len(summaries):
            reconcile(self.crew.comm, summaries, members)
        self.journal.step(members[0].measure, _SavedOnDemand(lambda: self.joined(members)))
        return [None] * len(members)

    def joined(self, members: list[Values]) -> _Saved:
        vectors = {}
        for name, shares in self.shares.items():
            own = [values.vectors[name] for values in members]
            by_part = shares.by_part(shares.joined(own, own[0].dtype) if own[1:] else own[0])
            vectors[name] = Vector((np.ascontiguousarray(x.T) for x in by_part), shares.map)
        return _Saved(vectors, members[0].shared)


def has_converged(history: list[float], tol: float | None) -> bool:
    return tol is not None and history[-1] <= tol


def _members(A: LinOp, start: _Saved) -> int:
    longest = max((sum(s.size for s in x) for x in start.vectors.values()), default=0)
    entries = A.entries * len(A.comm.numbers) // len(A.comm.peer_of)
    rows = max(longest, entries // _ENTRIES_FOR_A_ROW)
    return max(1, min(team_size(), math.isqrt(rows // _ROWS_FOR_A_MEMBER)))
