"""``checkpoint=URL``: a run's state in a file, from which any cluster, or none, can go on.

Vectors are saved in the user's order, so the file knows nothing of parts or workers. It is read
and written by the caller's process, so workers need neither its folder nor its credentials.
"""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef

from ...blocks.graphs import Node
from ...errors import InputError
from ...io.file import Location, locate
from ...operators.vector import Side
from ..bundle import Bundle
from ..staged_graph import StagedGraph
from ..vector_mover import VectorMover
from ..work import Work
from .archive import Archive, Stream
from .identity import Digest, identify

# Writes are this many times as far apart as the last one took, so they cost a run about 1%.
_RARITY = 100
# The bytes of a vector that the caller's process fetches and writes at a time.
_BATCH_BYTES = 1 << 25


class Contents(NamedTuple):
    """What a checkpoint holds of a run."""

    history: list[float]
    values: dict[str, Any]
    #: In the user's order, each with the side that it lies on.
    vectors: dict[str, tuple[Any, Side]]


@dataclass(frozen=True)
class Checkpoint:
    """Where a run is saved. Each kind of program has a subclass, which says what is saved."""

    folder: Location
    #: What is being computed, beyond the matrix and inputs. Another problem's file is refused.
    problem: str
    #: How. From another recipe's file only the history and the ``portable`` vectors are taken.
    recipe: str

    portable: ClassVar[tuple[str, ...]] = ()
    #: Saved vectors that the program gets as its inputs of those names, and not as its state.
    inputs: ClassVar[tuple[str, ...]] = ()

    def facts(self, digests: dict[str, Digest]) -> dict[str, str]:
        """What else must match to resume, given the inputs' digests, by what errors call it."""
        raise NotImplementedError

    def ending(self, results: dict[str, Any]) -> Contents | None:
        """What to keep of a run that has ended, if anything is worth resuming."""
        raise NotImplementedError

    @classmethod
    def at(
        cls, url: Any, problem: str, recipe: str, storage_options: dict[str, Any] | None = None
    ) -> Self | None:
        if url == "":
            raise InputError("checkpoint must name a folder, but is empty")
        return None if url is None else cls(locate(url, storage_options), problem, recipe)


class Keeper:
    """Reads and writes one run's checkpoint."""

    def __init__(self, checkpoint: Checkpoint, work: Work, inputs: list[TaskRef]) -> None:
        self.checkpoint, self.operator = checkpoint, work.mover.operator
        self.archive = Archive(checkpoint.folder)
        self.archive.prepare()
        matrix, self._digests = identify(work, inputs)
        self._fixed = {"shape": list(work.operators["A"].shape), "matrix": matrix}
        self._at_start = self._facts()
        self._next, self._written = 0.0, False

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def load(self) -> Contents | None:
        with self.archive.read() as found:
            if found is None:
                return None
            header, arrays = found
            self._require_same(header["system"])
            values = {**header["values"], **{n: arrays[n][()] for n in header["arrays"]}}
            sides = header["vectors"]
            if header["recipe"] != self.checkpoint.recipe:
                values, sides = {}, {n: sides[n] for n in self.checkpoint.portable if n in sides}
            vectors = {n: (arrays[n], side) for n, side in sides.items()}
            for name, (x, side) in vectors.items():
                size = self.operator.shape[self.operator.view.side(side) == "v"]
                if x.shape[:1] != (size,) or x.dtype.kind not in "biufc":
                    raise ValueError(f"{name} does not fit the matrix")
            return Contents(arrays["history"].astype(float).tolist(), values, vectors)

    def save(self, staged: StagedGraph, head: Bundle, bundles: Sequence[Node]) -> None:
        """Write the state that ``bundles``, a node of ``staged`` for each part, hold."""
        began, mover = time.monotonic(), VectorMover(self.operator, staged)
        arrays = mover.results(head, bundles)
        vectors = {name: (x, head.vectors[name][0]) for name, x in arrays.items()}
        self._write(Contents(head.history, head.values, vectors))
        self._next = began + _RARITY * (time.monotonic() - began)

    def conclude(self, results: dict[str, Any]) -> None:
        if (ending := self.checkpoint.ending(results)) is not None:
            self._write(ending)
        elif self._written:  # A run that broke down has saved nothing worth resuming.
            with self._warning_on_failure():
                self.archive.remove()

    def _facts(self) -> dict[str, Any]:
        checkpoint = self.checkpoint
        return {**self._fixed, "problem": checkpoint.problem, **checkpoint.facts(self._digests)}

    def _lasting_facts(self) -> dict[str, Any]:
        """Without any that the run itself changes, such as a list that a user's step adds to."""
        return {what: now for what, now in self._facts().items() if self._at_start.get(what) == now}

    def _require_same(self, saved: dict[str, Any]) -> None:
        if other := [what for what, its in saved.items() if self._at_start.get(what) != its]:
            raise InputError(
                f"the checkpoint in {self.archive.url} was made for another system: its "
                f"{other[0]} differs. Remove it, or name another folder"
            )

    def _write(self, contents: Contents) -> None:
        values, vectors = dict(contents.values), contents.vectors
        arrays = {"history": np.array(contents.history, float)}
        numeric = [n for n, v in values.items() if isinstance(v, np.ndarray | np.generic | complex)]
        arrays |= {name: np.asarray(values.pop(name)) for name in numeric}
        header = {
            "system": self._lasting_facts(),
            "recipe": self.checkpoint.recipe,
            "values": values,
            "arrays": numeric,
            "vectors": {name: side for name, (_, side) in vectors.items()},
        }
        streams = {name: Stream(a.shape, a.dtype, [a]) for name, a in arrays.items()}
        streams |= {name: Stream(x.shape, x.dtype, _chunks(x)) for name, (x, _) in vectors.items()}
        with self._warning_on_failure():
            self.archive.write(header, streams)
            self._written = True

    @contextmanager
    def _warning_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:  # The run is worth more than its checkpoint.
            message = f"could not write the checkpoint in {self.archive.url}: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


def _chunks(x: da.Array) -> Iterator[np.ndarray]:
    """The chunks of x, a few in this process at a time."""
    staged = StagedGraph(x.__dask_graph__())
    refs = staged.refs(x.name)
    count = max(1, _BATCH_BYTES * len(refs) // max(1, x.nbytes))
    if count < len(refs):
        staged.run(hold=refs)
    for first in range(0, len(refs), count):
        yield from staged.run(fetch=refs[first : first + count])
