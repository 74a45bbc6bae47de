"""Where a run leaves what it built, such as a preconditioner, for the next run to use.

A shelf is the value of a small task beside each part, so Dask frees it when nobody wants it. One
that was lost, moved or spilled comes back empty, and the peers then build everything again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dask.task_spec import Task, TaskRef

from ..operators.comm import Comm
from ..operators.kept import Kept
from ..operators.linop import LinOp
from .bundle import Bundle
from .inputs import Input, dealt
from .operator import Operator
from .staged_graph import StagedGraph
from .vector_mover import VectorMover


@dataclass
class Built:
    """What one peer built. It fits only with what the others built in the same attempt."""

    serial: int
    operators: dict[str, LinOp]
    kept: Kept


class Shelf:
    def __init__(self, inputs: Bundle | None = None) -> None:
        #: The part's share of the inputs that every run gets.
        self.inputs = inputs or Bundle()
        self.hints: dict[str, Any] = {}
        #: On the shelf of a peer's first part.
        self.built: Built | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (self.inputs,)

    def __sizeof__(self) -> int:
        return self.inputs.__sizeof__()


def take_built(comm: Comm, shelves: list[list[Shelf]]) -> Built | None:
    """What this peer left, if every peer still has its share. Communicates.

    The shelves stay empty until the run ends well, so two runs never share a work vector.
    """
    built, *_ = (vars(own).pop("built", None) for own, *_ in shelves)
    fits = built is not None and built.operators["A"].comm.peer_of == comm.peer_of
    serial = built.serial if fits else -1
    highest, lowest = comm.largest(lambda: (serial, -serial))
    return built if highest == -lowest >= 0 else None


class Shelves:
    """The client's handle on a shelf beside each part of a matrix."""

    def __init__(self, inputs: Mapping[str, Input], inherited: "Shelves | None" = None) -> None:
        """Every run gets ``inputs``. The next one also takes the hints of ``inherited``."""
        self._inputs, self._inherited = inputs, inherited
        self._held: tuple[StagedGraph, list[TaskRef]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelves, (self._inputs,)

    def beside(self, operator: Operator) -> list[tuple[StagedGraph, list[TaskRef]]]:
        """Our shelves where the operator now is, and then any that we inherit from."""
        client = operator.staged.client
        if self._held is None or self._held[0].client is not client:
            mover = VectorMover(operator)
            given = dealt(mover, self._inputs) if self._inputs else [None] * len(operator.parts)
            nodes = {p: Task(None, Shelf, bundle) for p, bundle in enumerate(given)}
            refs = list(mover.beside_parts("shelf", nodes).values())
            mover.staged.run(hold=refs)
            mover.staged.keep_only(refs)
            self._held = mover.staged, refs
        older, self._inherited = self._inherited and self._inherited._held, None
        return [self._held, older] if older and older[0].client is client else [self._held]
