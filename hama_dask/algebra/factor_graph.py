"""A sparse factorisation as a task graph: subtrees are the map, and the fronts above the reduce.

Each branch of the assembly tree is a task. On threads its factors go to scratch. On a cluster they
stay where they were made, its share of a solve is a task too, and Dask remakes what is lost.
"""

import copy
import pickle
import warnings
from collections.abc import Callable
from operator import call, getitem
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..blocks.budget import budget, require
from ..blocks.graphs import Key, Stages, constant, extend
from ..blocks.heap import release_freed
from ..blocks.machine import (
    current_client,
    thread_count,
    threads_per_process,
    workers,
)
from ..blocks.pinning import prefer
from ..blocks.running import evaluate
from ..direct.analysis import FactorAnalysis
from ..direct.branch import Arrowheads, Bench, Rule, Update, arrowheads_of, compacted
from ..direct.branch_factors import BranchFactors, Upward
from ..direct.in_memory import sweep_on_team
from ..direct.sparse import Branches
from ..direct.tree import AssemblyTree, Branch, assembly_tree
from ..kernels.blas import single_threaded_blas
from ..kernels.direct.tree import ALONE, ENTRIES
from ..kernels.team import team
from ..shuffle.scratch import Scratch

Array = np.ndarray

#: The shares of a process's budget for the tasks that run, and on a cluster for the factors.
WORKING_SHARE, HELD_SHARE = 0.6, 0.7
# The factors of a branch take at most this share of what its task may use.
_BRANCH_SHARE = 0.4
# A branch is six tasks or more, so a thread gets fewer than it would in memory.
_PER_THREAD = 2


class _InScratch:
    """A branch's factors on disk."""

    def __init__(self, scratch: Scratch, factors: BranchFactors) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._outline = pickle.dumps(factors, 5, buffer_callback=buffers.append)
        self._scratch = scratch
        self._record = scratch.append(*(np.frombuffer(x.raw(), np.uint8) for x in buffers))

    def load(self) -> BranchFactors:
        return pickle.loads(self._outline, buffers=self._scratch.map(self._record))


class _FactorGraph:
    """The tasks that factor a matrix's branches, within the budget."""

    def __init__(self, analysis: FactorAnalysis, rule: Rule, scratch: Scratch | None) -> None:
        """Without ``scratch`` they are for a cluster, whose workers hold nothing else of A."""
        threads, beside = threads_per_process(), 0 if scratch is None else analysis.fixed_bytes
        room = WORKING_SHARE * (budget() - beside)
        most_entries = max(1, _BRANCH_SHARE * room / threads / (rule.sides * rule.dtype.itemsize))
        self.tree = tree = assembly_tree(
            analysis.ordering, thread_count(), most_entries, _PER_THREAD
        )
        largest = int(tree.working_entries(rule.sides).max(initial=1)) * rule.dtype.itemsize
        what = "the largest front, with its updates and the vectors beside it,"
        require(beside + largest, budget(), what)
        #: How many of the tasks fit side by side in one process.
        self.side_by_side = int(max(1, min(threads, room // largest)))
        at_once = thread_count() if scratch is None else self.side_by_side
        teams = {
            number: min(threads, max(1, thread_count() // min(at_once, len(stage))))
            for stage in tree.stages
            for number in stage
        }

        self.stages, updates = Stages(), list[TaskRef]()
        #: The keys of each branch's factors, and of their summaries.
        self.factors, self.summaries = list[Key](), list[Key]()
        for number, branch in enumerate(tree.branches):
            given = analysis.form, tree, branch, rule.dtype
            arrowheads = (
                constant(compacted(arrowheads_of(*given)))
                if scratch is None
                else Task(None, arrowheads_of, *map(constant, given))
            )
            below = List(*(updates[child] for child in branch.children))
            settings = map(constant, (rule, branch, teams[number], scratch))
            made = self.stages.add("fronts", Task(None, _factor, arrowheads, below, *settings))
            self.factors.append(self.stages.add("factors", Task(None, getitem, made, 0)).key)
            self.summaries.append(self.stages.add("summary", Task(None, getitem, made, 1)).key)
            if branch.parent >= 0:
                made = self.stages.add("update", Task(None, getitem, made, 2))
            updates.append(made)


class BranchesInScratch:
    """See ``direct.sparse.Branches``."""

    def __init__(self, analysis: FactorAnalysis, rule: Rule) -> None:
        tasks = _FactorGraph(analysis, rule, Scratch())
        self.tree, keys = tasks.tree, [tasks.factors, tasks.summaries]
        release_freed(analysis.demand.nbytes)  # The ordering's, which other threads cannot reuse.
        found = evaluate(dict(extend([], tasks.stages)), keys, num_workers=tasks.side_by_side)
        self._held, self.summaries = map(list, found)
        release_freed(analysis.demand.nbytes)

    def each(self, function: Callable[[BranchFactors], Any]) -> list[Any]:
        # A view would keep all the factors mapped.
        return [copy.deepcopy(function(held.load())) for held in self._held]

    def sweep(self, upward: Upward, given: list[Array], turned: bool, x: Array) -> None:
        sweep_on_team(self.tree, lambda number: self._held[number].load(), upward, given, turned, x)


class BranchesOnWorkers:
    """See ``direct.sparse.Branches``."""

    def __init__(self, analysis: FactorAnalysis, rule: Rule) -> None:
        tasks, self._client = _FactorGraph(analysis, rule, None), current_client()
        self.tree, self._homes = tasks.tree, _homes(tasks.tree)
        graph = self._placed(tasks.stages, "fronts")
        with warnings.catch_warnings():  # Lost factors are made again from the graph's data.
            warnings.filterwarnings("ignore", "Sending large graph")
            held, summaries = self._client.get(graph, [tasks.factors, tasks.summaries], sync=False)
        self._held = dict(zip(tasks.factors, held, strict=True))
        pending = dict(zip(tasks.summaries, summaries, strict=True))
        self.summaries = evaluate(pending, tasks.summaries)

    def _placed(self, stages: Stages, *labels: str) -> Any:
        """The graph, in which each task of these stages goes to the worker of its branch."""
        graph = extend([], stages)
        for label in labels:
            keys = [task.key for task in stages.tasks(label)]
            homes = self._homes[::-1] if label == "backward" else self._homes
            prefer(graph, dict(zip(keys, homes, strict=True)))
        return graph

    def _evaluate(self, stages: Stages, refs: list[TaskRef], *placed: str) -> list[Any]:
        stages[next(iter(self._held))[0]] = self._held
        return evaluate(self._placed(stages, *placed), [ref.key for ref in refs], self._client.get)

    def each(self, function: Callable[[BranchFactors], Any]) -> list[Any]:
        stages = Stages()
        tasks = (Task(None, call, constant(function), TaskRef(key)) for key in self._held)
        return self._evaluate(stages, [stages.add("pivots", task) for task in tasks], "pivots")

    def sweep(self, upward: Upward, given: list[Array], turned: bool, x: Array) -> None:
        stages, branches, factors = Stages(), self.tree.branches, list(map(TaskRef, self._held))
        up, down = list[TaskRef](), dict[int, TaskRef]()
        for branch, held, b in zip(branches, factors, given, strict=True):
            below = List(*(up[child] for child in branch.children))
            task = Task(None, _go_up, constant(upward), held, constant(b), below, turned)
            up.append(stages.add("forward", task))
        for number, branch in reversed(list(enumerate(branches))):
            place = branches[branch.parent].children.index(number) if branch.parent >= 0 else 0
            above = down.get(branch.parent)
            task = Task(None, _go_down, factors[number], up[number], above, place, turned)
            down[number] = stages.add("backward", task)
        found = self._evaluate(stages, list(down.values()), "forward", "backward")
        for number, (own, _) in zip(down, found, strict=True):
            x[branches[number].labels] = own


def in_graph(analysis: FactorAnalysis, rule: Rule) -> tuple[AssemblyTree, Branches]:
    branches = (BranchesOnWorkers if current_client() else BranchesInScratch)(analysis, rule)
    return branches.tree, branches


def _homes(tree: AssemblyTree) -> list[str]:
    """A worker for each branch. Each gets a run of subtrees, and what stands above its own."""
    threads = sorted(worker["address"] for worker in workers() for _ in range(worker["nthreads"]))
    times = np.where([not branch.children for branch in tree.branches], tree.measures[:, ALONE], 0)
    places = ((np.cumsum(times) - times / 2) / times.sum() * len(threads)).astype(int).tolist()
    loads = dict.fromkeys(threads, 0.0)
    homes: list[str] = []
    for branch, place in zip(tree.branches, places, strict=True):
        near = [homes[child] for child in branch.children] or [threads[place]]
        homes.append(min(near, key=loads.__getitem__))
        loads[homes[-1]] += branch.measures[ENTRIES] * bool(branch.children)
    return homes


def _factor(
    arrowheads: Arrowheads,
    updates: list[Update],
    rule: Rule,
    branch: Branch,
    threads: int,
    scratch: Scratch | None,
) -> tuple[Any, ...]:
    arrowheads, updates, branch = _usable((arrowheads, updates, branch))
    with team(threads), single_threaded_blas():
        factors, update = Bench(rule, np.zeros(1, np.uint8)).factor(branch, arrowheads, updates)
    return factors if scratch is None else _InScratch(scratch, factors), factors.summary, update


def _usable(value: Any) -> Any:
    """Arrays that came in a message may be read-only or unaligned. Kernels would compile again."""
    if isinstance(value, np.ndarray):
        return np.require(value, requirements=["C", "A", "W"])
    if isinstance(value, tuple | list):
        return getattr(type(value), "_make", type(value))(map(_usable, value))
    return value


def _go_up(upward: Upward, held: BranchFactors, b: Array, below: list[Any], turned: bool) -> Any:
    return upward(held, b, [passed for _, passed in below], turned)


def _go_down(held: BranchFactors, own: Any, above: Any, place: int, turned: bool) -> Any:
    z = _usable(own[0])
    return held.backward(z, z[:0] if above is None else above[1][place], turned)
