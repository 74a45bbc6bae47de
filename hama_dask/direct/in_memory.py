"""Factoring and solving in this process's memory, with the calling thread's team."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from ..errors import HamaError
from ..kernels.blas import single_threaded_blas
from ..kernels.direct.tree import ALONE, SHARED
from ..kernels.python_strips import map_strips
from ..kernels.team import team, team_size
from .branch import Bench, Rule, Update, arrowheads_of
from .branch_factors import BranchFactors, Upward
from .form import ScaledForm
from .tree import AssemblyTree

Array = np.ndarray
#: Hears what share of the work is done. It may raise, which stops the work.
OnProgress = Callable[[float], None]

# Work of more nanoseconds is watched, at intervals of this many seconds.
_LONG, _GLANCE = 5e8, 0.05


class BranchesInMemory:
    """See ``sparse.Branches``."""

    def __init__(
        self, form: ScaledForm, tree: AssemblyTree, rule: Rule, watch: OnProgress | None
    ) -> None:
        self.tree, self._done = tree, 0.0
        self.factors: list[Any] = [None] * len(tree.branches)
        self.summaries: list[Any] = [None] * len(tree.branches)
        stop, threads, total = np.zeros(1, np.uint8), team_size(), tree.measures[:, ALONE].sum()

        def factor() -> None:
            with team(threads), single_threaded_blas():
                self._factor(form, rule, stop)

        if total < _LONG:
            factor()
            return
        # A thread that is in a kernel does not notice Ctrl-C, so this one only waits.
        with ThreadPoolExecutor(1) as beside:
            try:
                running = beside.submit(factor)
                while wait([running], _GLANCE).not_done:
                    if watch:
                        watch(float(self._done / total))
                running.result()
            finally:
                stop[0] = True

    def _factor(self, form: ScaledForm, rule: Rule, stop: Array) -> None:
        tree, updates = self.tree, dict[int, Update]()
        benches, failures = list[Bench](), list[HamaError]()
        # Threads would each work these out for themselves.
        _ = tree.label_of, rule.sides == 2 and form.matched.turned

        def factor_branch(number: int) -> None:
            branch = tree.branches[number]
            try:
                bench = benches.pop()
            except IndexError:
                bench = Bench(rule, stop)
            arrowheads = arrowheads_of(form, tree, branch, rule.dtype)
            below = [updates.pop(child) for child in branch.children]
            try:
                factors, updates[number] = bench.factor(branch, arrowheads, below)
            except HamaError as failure:  # The other threads' work is now wasted, so they stop.
                failures.append(failure)
                stop[0] = True
                raise failures[0] from None
            self.factors[number], self.summaries[number] = factors, factors.summary
            self._done += branch.measures[ALONE]
            benches.append(bench)

        for stage in tree.stages:
            if tree.measures[stage, SHARED].sum() < tree.time_side_by_side(stage, team_size()):
                del benches[:-1]
                for number in stage:
                    factor_branch(number)
            else:
                _side_by_side(factor_branch, stage)

    def each(self, function: Callable[[BranchFactors], Any]) -> list[Any]:
        return [function(factors) for factors in self.factors]

    def sweep(self, upward: Upward, given: list[Array], turned: bool, x: Array) -> None:
        sweep_on_team(self.tree, self.factors.__getitem__, upward, given, turned, x)


def sweep_on_team(
    tree: AssemblyTree,
    factors_of: Callable[[int], BranchFactors],
    upward: Upward,
    given: list[Array],
    turned: bool,
    x: Array,
) -> None:
    """See ``sparse.Branches.sweep``."""
    branches, solved, passed = tree.branches, dict[int, Array](), dict[int, Array]()

    def go_up(number: int) -> None:
        below = [passed.pop(child) for child in branches[number].children]
        solved[number], passed[number] = upward(factors_of(number), given[number], below, turned)

    def go_down(number: int) -> None:
        branch, own, above = branches[number], solved.pop(number), passed.pop(number)
        x[branch.labels], below = factors_of(number).backward(own, above, turned)
        passed.update(zip(branch.children, below, strict=True))

    for stage in tree.stages:
        _side_by_side(go_up, stage)
    for stage in reversed(tree.stages):
        _side_by_side(go_down, stage)


def _side_by_side(task: Callable[[int], None], stage: list[int]) -> None:
    map_strips(lambda k: task(stage[k]), len(stage))
