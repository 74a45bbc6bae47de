"""A task graph that grows in stages, some of which are computed and held on the way."""

import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask.threaded
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef
from distributed import worker_client

from ..blocks import progress
from ..blocks.graphs import Key, Layer, Node, Stages, extend, keyed, new_name
from ..blocks.machine import current_client
from ..blocks.pinning import prefer
from ..blocks.running import evaluate, needed
from ..dask_compat import client_of, in_our_span, send_now, task_worker
from ..errors import ClusterError, InputError
from .cluster.watch import Watch

# Warning filters belong to the whole process, so only one thread at a time may change them.
_filtering = threading.Lock()
# Seconds for which we trust the scheduler's word on who holds a stage. An answer that is out of
# date only makes some data move.
_REMEMBERED = 1.0


class HeldLayer(MaterializedLayer):
    """Computed values, or their futures.

    Dask calls ``cull`` before it computes anything, so that is where a closed client is noticed.
    """

    def cull(self, *args: Any, **options: Any) -> Any:
        client = client_of(next(iter(self.values())))
        if client is not None and client.status in ("closing", "closed"):
            raise ClusterError(
                "this result was held by a cluster whose client is now closed; "
                "compute it, or write it to a file, before closing the client"
            )
        return super().cull(*args, **options)


class StagedGraph:
    """Stages are layers whose keys are ``(name, number)``; callers hold ``TaskRef``s to them."""

    def __init__(self, *graphs: HighLevelGraph, local: bool = False) -> None:
        """With ``local``, tasks run on this process's threads even if there is a cluster."""
        self.graph = extend(graphs, {})
        self._client: Any = None if local else current_client()
        #: The future of each key that is held on a cluster.
        self.futures: dict[Key, Any] = {}
        #: For some held stages, when we asked who holds them, and the answer. Branches share it.
        self._holders: dict[Key, tuple[float, list[list[str]]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """The client stays behind. Where this arrives, it joins a client of that scheduler."""
        client = self._client
        return {
            **vars(self),
            "_holders": {},
            "_client": client.scheduler.address if hasattr(client, "id") else client,
        }

    @property
    def client(self) -> Any:
        if isinstance(self._client, str):
            client = current_client()
            if client is None:
                raise InputError(f"this matrix is held by the cluster at {self._client}")
            keys, self._client = list(self.futures), client
            self.futures = {}
            self.futures.update(zip(keys, self.submit(list(map(TaskRef, keys))), strict=True))
            self._replace(self.futures)
        return self._client

    def branch(self, *graphs: HighLevelGraph) -> "StagedGraph":
        """A staged graph that starts from this one and ``graphs``, and leaves this one as it is."""
        staged = StagedGraph.__new__(StagedGraph)
        staged._client, staged._holders = self.client, self._holders
        staged.graph, staged.futures = extend([self.graph, *graphs], {}), dict(self.futures)
        return staged

    def include(self, graph: HighLevelGraph) -> None:
        self.graph = extend([self.graph, graph], {})

    def add_layers(self, layers: Mapping[str, Layer]) -> None:
        self.graph = extend([self.graph], layers)

    def stage(
        self, label: str, nodes: Iterable[Node], workers: Sequence[str | None] = (), axes: int = 1
    ) -> list[TaskRef]:
        """A task for each node, on ``workers`` if given. Keys are padded with 0 to ``axes``."""
        name, pad = new_name(label), (0,) * (axes - 1)
        layer = {(name, k, *pad): self._keyed((name, k, *pad), n) for k, n in enumerate(nodes)}
        self.add_layers({name: layer})
        refs = [TaskRef(key) for key in layer]
        self.place(refs, workers)
        return refs

    def hold(self, label: str, values: Sequence[Any]) -> list[TaskRef]:
        """A held stage of values that are in this process."""
        name = new_name(label)
        nodes = {(name, k): DataNode((name, k), value) for k, value in enumerate(values)}
        self._replace(nodes)
        return list(map(TaskRef, nodes))

    def _keyed(self, key: Key, node: Node) -> Node:
        # On a cluster, data must be a task, to be placed and to be made again.
        if self._client is None and type(node) is DataNode:
            return DataNode(key, node.value)
        return keyed(key, node)

    def place(self, refs: Sequence[TaskRef], workers: Sequence[str | None], **more: Any) -> None:
        """Have a stage run on ``workers``; ``more`` are further annotations."""
        if places := {ref.key: w for ref, w in zip(refs, workers, strict=False) if w}:
            prefer(self.graph, places, **more)

    def call(self, label: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        return self.stage(label, [Task(None, function, *arguments)])[0]

    def fold(self, label: str, join: Callable[[list[Any]], Any], nodes: Iterable[Node]) -> TaskRef:
        """Join the nodes' values, in order, by a tree: few are in memory at once."""
        stages = Stages()
        root = stages.reduce((label, f"{label}-join"), list(nodes), join)
        self.add_layers(stages)
        return self.stage(label, [root])[0]

    def run(
        self, hold: Sequence[TaskRef] = (), fetch: Sequence[Node] = (), wait: bool = False
    ) -> list[Any]:
        """Compute. The whole stages of ``hold`` stay where they were made; ``fetch`` comes here.

        A cluster may still be working on ``hold`` when this returns, unless told to ``wait``.
        """
        held, fetched = [ref.key for ref in hold], self.stage("fetch", fetch)
        if self.client is None:
            keys = [*held, *(ref.key for ref in fetched)]
            get = None if current_client() is None else dask.threaded.get
            results = evaluate(needed(self.graph, keys), keys, get)
            values = results[len(held) :]
            results = [DataNode(key, value) for key, value in zip(held, results, strict=False)]
        else:
            with Watch(self.client) as watch, progress.tasks("Computing"):
                results = watch.own(self.submit([*hold, *fetched]))
                values = watch.fetch(results[len(held) :])
                watch.wait(results if wait else ())
                del watch.owned[: len(held)]
            self.futures.update(zip(held, results, strict=False))
        self._replace(dict(zip(held, results, strict=False)))
        return values

    def submit(self, refs: Sequence[TaskRef]) -> list[Any]:
        """Start these tasks on the cluster. Gives their futures."""
        keys = [ref.key for ref in refs]
        graph = self.graph.cull(set(keys))
        with _filtering, warnings.catch_warnings(), in_our_span():
            # Data in the graph is what lets the scheduler rebuild what a lost worker held.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self.client.get(graph, keys, sync=False)
        send_now(self.client)
        return futures

    def refs(self, name: str) -> list[TaskRef]:
        """The tasks of a stage, in order."""
        return [TaskRef(key) for key in sorted(self.graph.layers[name])]

    def keep_only(self, refs: Iterable[TaskRef]) -> None:
        """Forget everything but these held stages."""
        names = {ref.key[0] for ref in refs}
        layers = {name: self.graph.layers[name] for name in names}
        self.graph = HighLevelGraph(layers, {name: set() for name in names})
        self.futures = {key: future for key, future in self.futures.items() if key[0] in names}

    def value(self, ref: TaskRef) -> Any:
        """A value that is held in this process."""
        return self.graph.layers[ref.key[0]][ref.key].value

    def holders(self, refs: Sequence[TaskRef]) -> list[list[str]]:
        """The workers that have each held key: none where it is lost, or there is no cluster."""
        if self.client is None:
            return [[] for _ in refs]
        self.require_held(refs)
        keys = tuple(ref.key for ref in refs)
        asked, known = self._holders.get(keys, (0.0, [[]]))
        if not all(known) or time.monotonic() > asked + _REMEMBERED:
            who_has = self.client.who_has([self.futures[key] for key in keys])
            known = [sorted(who_has.get(key) or ()) for key in keys]
            self._holders[keys] = time.monotonic(), known
        return known

    def require_held(self, refs: Sequence[TaskRef]) -> None:
        if self.client is not None and any(self.futures[ref.key].cancelled() for ref in refs):
            raise ClusterError(
                "the cluster no longer holds this matrix: it was restarted or closed, or the "
                "matrix was made of scattered data that is lost. Call partition again"
            )

    def adopt(self, futures: Sequence[Any]) -> list[TaskRef]:
        """Take futures of one name as a held stage."""
        self._replace({future.key: future for future in futures})
        return [TaskRef(future.key) for future in futures]

    def _replace(self, nodes: dict[Key, Any]) -> None:
        stages: dict[str, dict[Key, Any]] = {}
        for key, node in nodes.items():
            stages.setdefault(key[0], {})[key] = node
        layers = {name: HeldLayer(stage) for name, stage in stages.items()}
        self.graph = HighLevelGraph(
            {**self.graph.layers, **layers},
            {**self.graph.dependencies, **{name: set() for name in layers}},
        )


def may_block() -> AbstractContextManager[Any]:
    """Around work that waits for tasks. Inside a worker's task, it gives up the task's thread."""
    return nullcontext() if task_worker() is None else worker_client()
