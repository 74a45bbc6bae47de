"""The resident runner: a whole iterative method as one program that every peer runs."""

from collections.abc import Callable, Mapping
from typing import Any

import dask.array as da
from dask.task_spec import TaskRef

from ..blocks import progress
from ..blocks.filling import result_array
from ..blocks.graphs import constant
from ..blocks.machine import team_for, thread_count
from .bundle import Bundle
from .checkpoint.keeper import Checkpoint, Keeper
from .cluster.attempts import ClusterRun
from .cluster.saving import Saver
from .composition import Composition
from .host import Host, checkpoint_interval
from .inputs import Input, bundles_of, dealt
from .operator import Operator
from .peer import Program
from .reporter import Reporter
from .shelf import Shelves
from .staged_graph import may_block
from .vector_mover import VectorMover
from .work import Work


def run(
    matrix: Operator | Composition,
    program: Program,
    inputs: Mapping[str, Input],
    callback: Callable[[int, float], Any] | None = None,
    checkpoint: Checkpoint | None = None,
    operators: Mapping[str, Composition] | None = None,
    shelves: Shelves | None = None,
) -> dict[str, Any]:
    """The results of ``program(journal, A, **inputs)``, its Vectors as dask arrays held in memory.

    ``callback(iteration, residual)`` hears of each iteration once, in order, in this thread. The
    program gets further ``operators`` by name, and with ``shelves`` also ``kept``.
    """
    report = Reporter(callback, progress.visible())
    with may_block(), progress.showing("Iterating", report.describe):
        A = Composition.of(matrix)
        work = Work(program, {"A": A, **(operators or {})}, shelves)
        mover = work.mover
        # On a cluster the tasks that host the peers take their own inputs. That saves a trip.
        held = mover.on_threads or checkpoint is not None
        given = (dealt if held else bundles_of)(mover, inputs)
        keeper = None if checkpoint is None else Keeper(checkpoint, work, given)
        start: list[TaskRef] = []
        if keeper is not None and (saved := keeper.load()) is not None:
            vectors = {name: (x, side, x.dtype) for name, (x, side) in saved.vectors.items()}
            if taken := {n: vectors.pop(n) for n in keeper.checkpoint.inputs if n in vectors}:
                given = dealt(mover, {**inputs, **taken})
            start = dealt(mover, vectors, Bundle(saved.values, history=saved.history))
            report.skip(len(saved.history))
            del saved, vectors, taken
        if mover.staged.client is None:
            head, arrays = _on_threads(work, given, start, report, keeper)
        else:
            saver = Saver(mover, keeper)
            head, arrays = ClusterRun(mover, work, given, start, report, saver).finish()
        results = {**head.values, **arrays}
        if keeper is not None:
            keeper.conclude(results)
    report(0, head.history)
    return results


def _on_threads(
    work: Work,
    inputs: list[TaskRef],
    start: list[TaskRef],
    report: Reporter,
    keeper: Keeper | None,
) -> tuple[Bundle, dict[str, da.Array]]:
    mover, staged = work.mover, work.mover.staged
    interval = None if keeper is None else checkpoint_interval
    parts = len(mover.operator.parts)
    job, _ = work.job([""] * parts, {"": thread_count()}, interval)
    host, written = Host(job, work.holdings_here()), 0

    def watch() -> None:
        nonlocal written
        generation, state = host.checkpoint
        if keeper is not None and generation > written and keeper.due:
            written = generation
            keeper.save(staged, state.head(), [constant(state)] * parts)
        report(0, host.history)

    given, resumed = (Bundle.merge(list(map(staged.value, refs))) for refs in (inputs, start))
    result = host.run(given, resumed, watch)
    arrays = mover.results(result, [constant(result)] * parts)
    return result.head(), {name: _held(mover, array) for name, array in arrays.items()}


def _held(mover: VectorMover, array: da.Array) -> da.Array:
    """The array computed, with no tie to the matrix."""
    staged = mover.staged.branch()
    refs = staged.refs(array.name)
    with team_for(array.size):
        staged.run(hold=refs)
    staged.keep_only(refs)
    return result_array(staged.graph, array.name, array.chunks, array.dtype)
