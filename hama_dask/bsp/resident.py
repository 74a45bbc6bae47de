"""The resident runner: a whole iterative method as one program that every peer runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..blocks.graphs import constant, dask_array
from ..blocks.machine import thread_count
from ..space import Side
from .attempts import ClusterRun
from .bundle import Bundle
from .flow import may_block
from .host import Host, Job, Program
from .operator import Dealer, Operator
from .placement import neighbours, number_peers

Array = np.ndarray
#: A vector (or several, one a column), the side that it lies on, and the dtype to work in.
Input = tuple[Array | da.Array, Side, np.dtype]


def run(
    operator: Operator,
    program: Program,
    inputs: Mapping[str, Input],
    callback: Callable[[int, float], Any] | None = None,
) -> dict[str, Any]:
    """The results of ``program(space, **inputs)``, its Vectors as dask arrays held in memory.

    ``callback(iteration, residual)`` hears of each iteration once, in order, in this thread.
    """
    report = _Reporter(callback)
    with may_block():
        dealer = Dealer(operator)
        kinds = {name: (side, dtype, x.shape[1:]) for name, (x, side, dtype) in inputs.items()}
        dealt = [dealer.deal(x, operator.view.side(s), dtype) for x, s, dtype in inputs.values()]
        nodes = {
            p: Task(None, _bundle, constant(kinds), p, List(*(refs[p] for refs in dealt)))
            for p in range(len(operator.parts))
        }
        bundles = list(dealer.beside_parts("input", nodes).values())
        dealer.flow.run(hold=bundles)
        if dealer.flow.client is None:
            results = _on_threads(dealer, program, bundles, report)
        else:
            results = ClusterRun(dealer, program, bundles, report if callback else None).finish()
    report(0, results.get("history", ()))
    return results


def _on_threads(
    dealer: Dealer, program: Program, inputs: list[TaskRef], report: "_Reporter"
) -> dict[str, Any]:
    operator, flow = dealer.operator, dealer.flow
    peer_of, _ = number_peers([""] * len(operator.parts), {"": thread_count()})
    linked = neighbours(peer_of, list(operator.outlines.values()))
    job = Job(operator.shape, operator.dtype, operator.view, program, peer_of, linked)
    host = Host(job, dict(enumerate(map(flow.value, operator.parts))))
    given = Bundle.merge([flow.value(ref) for ref in inputs])
    result = host.run(given, Bundle(), lambda: report(0, host.history))
    arrays = dealer.results(result, [constant(result)] * len(peer_of))
    return {**result.values, **{name: _held(dealer, array) for name, array in arrays.items()}}


def _held(dealer: Dealer, array: da.Array) -> da.Array:
    """The array computed, with no tie to the matrix."""
    flow = dealer.flow.branch()
    refs = [TaskRef(key) for key in flow.graph.layers[array.name]]
    flow.run(hold=refs)
    flow.keep_only(refs)
    return dask_array(flow.graph, array.name, array.chunks, array.dtype)


def _bundle(kinds: dict[str, Any], part: int, segments: list[Array]) -> Bundle:
    return Bundle({}, kinds, {(name, part): s for name, s in zip(kinds, segments, strict=True)})


class _Reporter:
    def __init__(self, callback: Callable[[int, float], Any] | None) -> None:
        self.callback, self.next = callback, 1

    def __call__(self, first: int, residuals: Sequence[float]) -> None:
        """Pass on the residuals of iterations from ``first`` that are not yet reported."""
        while self.callback is not None and first <= self.next < first + len(residuals):
            self.callback(self.next, float(residuals[self.next - first]))
            self.next += 1
