"""A sparse factorisation as a task graph: subtrees are the map, and the fronts above the reduce.

Each branch of the assembly tree is a task, and so is its share of a solve. On a cluster its factors
stay where they were made, and Dask remakes them if they are lost. On threads they go to scratch.
"""

import copy
import pickle
import warnings
from collections.abc import Callable
from operator import getitem
from typing import Any

import dask.threaded
import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..blocks.budget import budget, require
from ..blocks.graphs import Node, Stages, constant, extend
from ..blocks.machine import (
    current_client,
    thread_count,
    threads_per_process,
    workers,
)
from ..blocks.pinning import prefer
from ..blocks.running import evaluate
from ..direct.analysis import Analysis
from ..direct.branch import Arrowheads, Bench, Rule, Update, arrowheads_of, compacted
from ..direct.branch_factors import BranchFactors, Upward
from ..direct.tree import AssemblyTree, Branch, assembly_tree
from ..kernels.blas import single_threaded_blas
from ..kernels.direct.tree import ALONE, ENTRIES
from ..kernels.team import team
from ..shuffle.scratch import Scratch

Array = np.ndarray

#: The shares of a process's budget for the tasks that run, and on a cluster for the factors.
WORKING_SHARE, HELD_SHARE = 0.6, 0.7
# The factors of a branch take at most this share of what its task may use.
_BRANCH_SHARE = 0.25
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


class BranchesInGraph:
    """See ``direct.sparse.Branches``."""

    def __init__(self, analysis: Analysis, rule: Rule) -> None:
        self._client, threads = current_client(), threads_per_process()
        room = WORKING_SHARE * (budget() - (0 if self._client else analysis.fixed_bytes))
        most_entries = max(1, _BRANCH_SHARE * room / threads / analysis.entry_bytes)
        self.tree = tree = assembly_tree(
            analysis.ordering, thread_count(), most_entries, _PER_THREAD
        )
        largest = int(tree.working_entries(rule.sides).max(initial=1)) * rule.dtype.itemsize
        what = "the largest front, with its updates and the vectors beside it,"
        require(budget() + largest - int(room / WORKING_SHARE), budget(), what)
        #: For the threaded scheduler, whose tasks must fit side by side.
        self._options: dict[str, Any] = {"num_workers": int(max(1, min(threads, room // largest)))}
        self._homes = _homes(tree) if self._client else []
        at_once = thread_count() if self._client else self._options["num_workers"]
        teams = {
            number: min(threads, max(1, thread_count() // min(at_once, len(stage))))
            for stage in tree.stages
            for number in stage
        }
        scratch = None if self._client else Scratch()

        stages, updates, held, summaries = Stages(), list[TaskRef](), [], []
        for number, branch in enumerate(tree.branches):
            given = analysis.form, tree, branch, rule.dtype
            arrowheads = (
                constant(compacted(arrowheads_of(*given)))
                if self._client
                else Task(None, arrowheads_of, *map(constant, given))
            )
            below = List(*(updates[child] for child in branch.children))
            settings = map(constant, (rule, branch, teams[number], scratch))
            made = stages.add("fronts", Task(None, _factor, arrowheads, below, *settings))
            held.append(stages.add("factors", Task(None, getitem, made, 0)).key)
            summaries.append(stages.add("summary", Task(None, getitem, made, 1)).key)
            if branch.parent >= 0:
                made = stages.add("update", Task(None, getitem, made, 2))
            updates.append(made)
        graph = self._placed(stages, "fronts")
        if self._client:
            with warnings.catch_warnings():  # Lost factors are made again from the graph's data.
                warnings.filterwarnings("ignore", "Sending large graph")
                futures = self._client.get(graph, held + summaries, sync=False)
            self._held = dict(zip(held, futures, strict=False))
            pending = dict(zip(summaries, futures[len(held) :], strict=True))
            self.summaries = evaluate(pending, summaries)
        else:
            found = evaluate(dict(graph), held + summaries, **self._options)
            self._held = {key: constant(value) for key, value in zip(held, found, strict=False)}
            self.summaries = list(found[len(held) :])

    def _placed(self, stages: Stages, *labels: str) -> Any:
        """The graph, in which each task of these stages goes to the worker of its branch."""
        graph = extend([], stages)
        for label in labels if self._homes else ():
            keys = [task.key for task in stages.tasks(label)]
            homes = self._homes[::-1] if label == "backward" else self._homes
            prefer(graph, dict(zip(keys, homes, strict=True)))
        return graph

    def _evaluate(self, stages: Stages, refs: list[TaskRef], *placed: str) -> list[Any]:
        keys = [ref.key for ref in refs]
        if self._client:
            stages[next(iter(self._held))[0]] = self._held
            return evaluate(self._placed(stages, *placed), keys, self._client.get)
        return evaluate(dict(extend([], stages)), keys, dask.threaded.get, **self._options)

    def _factors(self) -> list[Node]:
        return [TaskRef(key) if self._client else node for key, node in self._held.items()]

    def each(self, function: Callable[[BranchFactors], Any]) -> list[Any]:
        stages = Stages()
        tasks = (Task(None, _ask, constant(function), held) for held in self._factors())
        return self._evaluate(stages, [stages.add("pivots", task) for task in tasks], "pivots")

    def sweep(self, upward: Upward, given: list[Array], turned: bool, x: Array) -> None:
        stages, branches, factors = Stages(), self.tree.branches, self._factors()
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


def in_graph(analysis: Analysis, rule: Rule) -> tuple[AssemblyTree, BranchesInGraph]:
    branches = BranchesInGraph(analysis, rule)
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


def _loaded(held: BranchFactors | _InScratch) -> BranchFactors:
    return held.load() if isinstance(held, _InScratch) else held


def _ask(function: Callable[[BranchFactors], Any], held: Any) -> Any:
    return copy.deepcopy(function(_loaded(held)))  # A view would keep all the factors mapped.


def _go_up(upward: Upward, held: Any, b: Array, below: list[Any], turned: bool) -> Any:
    return upward(_loaded(held), b, [passed for _, passed in below], turned)


def _go_down(held: Any, own: Any, above: Any, place: int, turned: bool) -> Any:
    z = _usable(own[0])
    return _loaded(held).backward(z, z[:0] if above is None else above[1][place], turned)
