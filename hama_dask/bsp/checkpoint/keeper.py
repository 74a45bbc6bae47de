"""``checkpoint=URL``: a run's state in a file, from which any cluster, or none, can go on.

Vectors are saved in the user's order, so the file knows nothing of parts or workers. It is read
and written by the caller's process, so workers need neither its folder nor its credentials.
"""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef

from ...blocks.graphs import Node
from ...errors import InputError
from ...io.file import Location, locate
from ...operators.vector import Side
from ...solvers.stopping import Reason
from ..bundle import Bundle
from ..staged_graph import StagedGraph
from ..vector_mover import VectorMover
from ..work import Work
from .archive import Archive, Stream
from .identity import identify

# The time between writes, over the time that the last one took.
_RARITY = 100
_BATCH_BYTES = 1 << 25
_WORTH_RESUMING = Reason.CONVERGED, Reason.LIMIT, Reason.STAGNATION


@dataclass(frozen=True)
class Checkpoint:
    folder: Location
    #: What is being solved, beyond the matrix and b. Another problem's checkpoint is refused.
    problem: str
    #: How. From another recipe's checkpoint only the iterate is taken.
    recipe: str

    @classmethod
    def at(
        cls, url: Any, problem: str, recipe: str, storage_options: dict[str, Any] | None = None
    ) -> "Checkpoint | None":
        if url == "":
            raise InputError("checkpoint must name a folder, but is empty")
        return None if url is None else cls(locate(url, storage_options), problem, recipe)


class Keeper:
    """Reads and writes one run's checkpoint."""

    def __init__(self, checkpoint: Checkpoint, work: Work, inputs: list[TaskRef]) -> None:
        self.checkpoint, self.operator = checkpoint, work.mover.operator
        self.archive = Archive(checkpoint.folder)
        self.archive.prepare()
        self.system = {**identify(work, inputs), "problem": checkpoint.problem}
        self._next, self._written = 0.0, False

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def load(self) -> tuple[dict[str, Any], dict[str, tuple[np.ndarray, Side, np.dtype]]]:
        """The saved small values and vectors. The answer of a run that ended is named x0."""
        with self.archive.read() as found:
            if found is None:
                return {}, {}
            header, arrays = found
            self._require_same(header["system"])
            values = {**header["values"], **{n: arrays[n][()] for n in header["arrays"]}}
            sides = header["vectors"]
            if header["recipe"] != self.checkpoint.recipe:
                values, sides = {}, {n: side for n, side in sides.items() if n in ("x", "x0")}
            vectors = {n: (x := arrays[n], side, x.dtype) for n, side in sides.items()}
            for name, (x, side, _) in vectors.items():
                size = self.operator.shape[self.operator.view.side(side) == "v"]
                if x.shape[:1] != (size,) or x.dtype.kind not in "biufc":
                    raise ValueError(f"{name} does not fit the matrix")
            return {**values, "history": arrays["history"].astype(float).tolist()}, vectors

    def save(self, staged: StagedGraph, head: Bundle, bundles: Sequence[Node]) -> None:
        """Write the state that ``bundles``, a node of ``staged`` for each part, hold."""
        began, mover = time.monotonic(), VectorMover(self.operator, staged)
        arrays = mover.results(head, bundles)
        self._write(head.values, {n: (x, head.vectors[n][0]) for n, x in arrays.items()})
        self._next = began + _RARITY * (time.monotonic() - began)

    def conclude(self, results: dict[str, Any]) -> None:
        if results["reason"] in _WORTH_RESUMING:
            values = {"history": results["history"], **results.get("verdicts", {})}
            self._write(values, {"x0": (results["x"], "v")})
        elif self._written:  # A run that broke down has saved nothing worth resuming.
            with self._warning_on_failure():
                self.archive.remove()

    def _require_same(self, system: dict[str, Any]) -> None:
        if other := [what for what, ours in self.system.items() if system[what] != ours]:
            raise InputError(
                f"the checkpoint in {self.archive.url} was made for another system: its "
                f"{other[0]} differs. Remove it, or name another folder"
            )

    def _write(self, values: dict[str, Any], vectors: dict[str, tuple[da.Array, Side]]) -> None:
        values = dict(values)
        arrays = {"history": np.array(values.pop("history"), float)}
        numeric = [n for n, v in values.items() if isinstance(v, np.ndarray | np.generic | complex)]
        arrays |= {name: np.asarray(values.pop(name)) for name in numeric}
        header = {
            "system": self.system,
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
