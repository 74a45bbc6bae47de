"""The client's handle on a partitioned matrix."""

from dataclasses import dataclass, field, fields, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from dask.task_spec import TaskRef

from ..blocks.graphs import constant, keyed
from ..blocks.machine import current_client
from ..errors import InputError
from ..operators.local_matrix import View
from ..operators.vector import Side
from ..partitioning.distribution import Cost
from ..partitioning.plan import Outline
from .placement import assign, worker_threads
from .staged_graph import StagedGraph


@dataclass(frozen=True)
class Operator:
    shape: tuple[int, int]
    dtype: np.dtype
    sparse: bool
    shared: bool
    scheme: str
    cost: Cost
    #: The entries of each part, and the bytes in memory of all.
    loads: list[int]
    nbytes: int
    #: About the bytes of all index maps, and of the buffers for exchanging one vector.
    overhead: int
    #: Whether some entries are read from disk for each product.
    streamed: bool
    #: Holds ``parts`` and ``chunks``.
    staged: StagedGraph
    parts: list[TaskRef]
    #: For each side, the ``Selection`` that deals each chunk of a vector to the parts.
    chunks: dict[Side, list[TaskRef]]
    outlines: dict[Side, Outline]
    #: Two sides, of any operators, have equal tokens where they are known to lay vectors out alike.
    layouts: dict[Side, str]
    #: Whether parts number their entries in an order of their own, and not ascending.
    reordered: bool = False
    #: The size of the team that works on each part.
    threads: int = 1
    #: The fields above describe the stored matrix. Only the runners apply this.
    view: View = field(default_factory=View)
    #: Of one that was made on threads: its parts on each cluster that it has been used on.
    _copies: "WeakKeyDictionary[Any, StagedGraph]" = field(default_factory=WeakKeyDictionary)

    def __reduce__(self) -> tuple[Any, ...]:
        return Operator, tuple(getattr(self, f.name) for f in fields(self) if f.name != "_copies")

    @property
    def name(self) -> str:
        """Equal for all views of one stored matrix."""
        return self.parts[0].key[0]

    def here(self) -> "Operator":
        """The operator, with its parts where work now runs."""
        client = current_client()
        if client is self.staged.client:
            return self
        if self.staged.client is not None:
            raise InputError(
                "this matrix was partitioned on a cluster whose client is not the current one; "
                "make that current, or call partition again"
            )
        if client not in self._copies:
            homes = assign([()] * len(self.parts), worker_threads(client))
            self._copies[client] = self.sent_to(homes)
        return replace(self, staged=self._copies[client])

    def sent_to(self, homes: list[str]) -> StagedGraph:
        """Of one whose parts are in this process: a graph that holds them on these workers."""
        held = [*self.parts, *self.chunks["u"], *self.chunks["v"]]
        layers: dict[str, Any] = {}
        for ref in held:
            task = keyed(ref.key, constant(self.staged.value(ref)))
            layers.setdefault(ref.key[0], {})[ref.key] = task
        staged = StagedGraph()
        staged.add_layers(layers)
        staged.place(self.parts, homes)
        staged.run(hold=held, wait=True)
        return staged

    def turned(self, conjugate: bool) -> "Operator":
        return replace(self, view=self.view.turned(conjugate and self.dtype.kind == "c"))


def layout_tokens(outlines: dict[Side, Outline], shared: bool) -> dict[Side, str]:
    u = outlines["u"].new_token()
    return {"u": u, "v": u if shared else outlines["v"].new_token()}
