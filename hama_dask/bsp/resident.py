"""The resident runner: a whole iterative method as one program that every peer runs."""

from collections.abc import Callable, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..blocks import progress
from ..blocks.graphs import constant, dask_array
from ..blocks.machine import thread_count
from ..space import Side
from .bundle import Bundle
from .checkpoint.keeper import Checkpoint, Keeper
from .cluster.attempts import ClusterRun
from .cluster.saving import Saver
from .dealer import Dealer
from .flow import may_block
from .host import Host, Job, Program, checkpoint_interval
from .operator import Operator
from .placement import neighbours, number_peers
from .reporter import Reporter

Array = np.ndarray
#: A vector (or several, one a column), the side that it lies on, and the dtype to work in.
Input = tuple[Array | da.Array, Side, np.dtype]


def run(
    operator: Operator,
    program: Program,
    inputs: Mapping[str, Input],
    callback: Callable[[int, float], Any] | None = None,
    checkpoint: Checkpoint | None = None,
) -> dict[str, Any]:
    """The results of ``program(space, **inputs)``, its Vectors as dask arrays held in memory.

    ``callback(iteration, residual)`` hears of each iteration once, in order, in this thread.
    """
    report = Reporter(callback, progress.visible())
    with may_block(), progress.showing("Iterating", report.describe):
        dealer = Dealer(operator)
        given = _dealt(dealer, inputs)
        keeper = None if checkpoint is None else Keeper(checkpoint, dealer, given)
        values, vectors = ({}, {}) if keeper is None else keeper.load()
        if "x0" in vectors:
            given = _dealt(dealer, {**inputs, "x0": vectors.pop("x0")})
        start = _dealt(dealer, vectors, values) if values else []
        del vectors
        report.skip(len(values.get("history", ())))
        if dealer.flow.client is None:
            results = _on_threads(dealer, program, given, start, report, keeper)
        else:
            saver = Saver(dealer, keeper)
            results = ClusterRun(dealer, program, given, start, report, saver).finish()
        if keeper is not None:
            keeper.conclude(results)
    report(0, results.get("history", ()))
    return results


def _dealt(
    dealer: Dealer, inputs: Mapping[str, Input], values: dict[str, Any] | None = None
) -> list[TaskRef]:
    """A held bundle for each part."""
    operator = dealer.operator
    kinds = {name: (side, dtype, x.shape[1:]) for name, (x, side, dtype) in inputs.items()}
    dealt = [dealer.deal(x, operator.view.side(s), dtype) for x, s, dtype in inputs.values()]
    head = constant(Bundle(values or {}, kinds))
    nodes = {
        p: Task(None, _bundle, head, p, List(*(refs[p] for refs in dealt)))
        for p in range(len(operator.parts))
    }
    bundles = list(dealer.beside_parts("take-input", nodes).values())
    dealer.flow.run(hold=bundles)
    return bundles


def _on_threads(
    dealer: Dealer,
    program: Program,
    inputs: list[TaskRef],
    start: list[TaskRef],
    report: Reporter,
    keeper: Keeper | None,
) -> dict[str, Any]:
    operator, flow = dealer.operator, dealer.flow
    peer_of, _ = number_peers([""] * len(operator.parts), {"": thread_count()})
    linked = neighbours(peer_of, list(operator.outlines.values()))
    interval = None if keeper is None else checkpoint_interval
    job = Job(operator.shape, operator.dtype, operator.view, program, peer_of, linked, interval)
    host, written = Host(job, dict(enumerate(map(flow.value, operator.parts)))), 0

    def watch() -> None:
        nonlocal written
        generation, state = host.checkpoint
        if keeper is not None and generation > written and keeper.due:
            written = generation
            keeper.save(flow, state.head(), [constant(state)] * len(peer_of))
        report(0, host.history)

    given, resumed = (Bundle.merge(list(map(flow.value, refs))) for refs in (inputs, start))
    result = host.run(given, resumed, watch)
    arrays = dealer.results(result, [constant(result)] * len(peer_of))
    return {**result.values, **{name: _held(dealer, array) for name, array in arrays.items()}}


def _held(dealer: Dealer, array: da.Array) -> da.Array:
    """The array computed, with no tie to the matrix."""
    flow = dealer.flow.branch()
    refs = flow.refs(array.name)
    flow.run(hold=refs)
    flow.keep_only(refs)
    return dask_array(flow.graph, array.name, array.chunks, array.dtype)


def _bundle(head: Bundle, part: int, segments: list[Array]) -> Bundle:
    named = zip(head.vectors, (np.ascontiguousarray(x.T) for x in segments), strict=True)
    return Bundle(head.values, head.vectors, {(name, part): segment for name, segment in named})
