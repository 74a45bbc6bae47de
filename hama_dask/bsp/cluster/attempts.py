"""A resident run on a cluster: start the peers, watch them, and start again when a worker goes."""

import pickle
import secrets
import time
import weakref
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
from dask.task_spec import List, Task, TaskRef

from ...blocks.graphs import Node
from ...errors import ClusterError
from ...operators.links import LinkBroken
from ...operators.vector import Side
from ..bundle import Bundle
from ..host import checkpoint_interval
from ..operator import Operator
from ..placement import assign, number_peers, worker_threads
from ..reporter import Reporter
from ..vector_mover import VectorMover
from ..work import Work
from .connections import timeout
from .copies import URGENT, Copies
from .host_task import STALL_REPORTS, HostTask, listen_for_peers, offer_key
from .results import result_arrays
from .saving import Saver
from .watch import Setback, Watch

#: Attempts in a row that may fail without reaching a checkpoint.
ATTEMPTS = 5
# Seconds to wait after a link breaks, in case another host task raises the error that caused it.
_GRACE = 3.0
# A run looks for new workers after this many checkpoints. Moving would not pay in a shorter run.
_SETTLED = 5
# It moves only if that leaves its busiest peer with at most this share of the parts that it has.
_WORTH_MOVING = 0.8
# A host task counts as stalled for these seconds after it said so, in case its next report is late.
_STILL_STALLED = 3 * STALL_REPORTS

_prepared: "weakref.WeakKeyDictionary[Any, set[str]]" = weakref.WeakKeyDictionary()


@dataclass
class ClusterRun:
    mover: VectorMover
    work: Work
    #: For each part, its bundle of inputs, and that of the state to start from, if any.
    inputs: list[Node]
    start: list[TaskRef]
    report: Reporter
    saver: Saver

    def finish(self) -> tuple[Bundle, dict[str, da.Array]]:
        failures = 0
        with closing(self.saver):
            while True:
                saves = self.saver.count
                try:
                    with Watch(self.mover.staged.client) as watch:
                        return _ClusterAttempt(self, watch).run()
                except Setback as setback:
                    failures = 1 if self.saver.count > saves else failures + 1
                    if failures >= ATTEMPTS:
                        raise ClusterError(
                            f"gave up after {ATTEMPTS} attempts without progress; "
                            f"in the last, {setback}"
                        ) from None


class _ClusterAttempt:
    def __init__(self, run: ClusterRun, watch: Watch) -> None:
        self.owner, self.watch, self.client = run, watch, watch.client
        self.operator: Operator = run.mover.operator
        self.staged = run.mover.staged.branch()
        #: The future of each worker's host task.
        self.hosts: dict[str, Any] = {}
        self._announced: Counter[int] = Counter()
        self._stalled: dict[str, float] = {}
        self._broken: float | None = None
        #: The result's small values, once the first host has sent them.
        self._head: Bundle | None = None

    def run(self) -> tuple[Bundle, dict[str, da.Array]]:
        owner, watch = self.owner, self.watch
        held = [*owner.work.held, *owner.start]
        # Dask rebuilds these by itself when they are lost.
        watch.wait([self.staged.futures[ref.key] for ref in held])
        owner.saver.check(watch)
        # If the cluster was restarted, our parts are gone, and waiting for a worker must end too.
        self.threads = worker_threads(self.client, partial(self.staged.require_held, held))
        self.placement = self._assign(self.staged.holders(self.operator.parts), self.threads)
        watch.needed = set(self.placement)
        self._prepare()
        copies = self._launch()
        try:
            watch.wait(list(self.hosts.values()), self._handle)
            self._stop_if_broken(grace=0)
            return self._outcome(copies)
        except BaseException:
            copies.release()
            raise

    def _outcome(self, copies: Copies) -> tuple[Bundle, dict[str, da.Array]]:
        """The run's results, once two workers have each of its segments."""
        try:
            self.watch.wait([*copies.originals, *copies.backups], self._note_head)
            found = self._head or self._fetch_head()
        except ClusterError as error:
            raise Setback(f"the result could not be copied: {error}") from None
        number = {worker: k for k, worker in enumerate(self.hosts)}
        holder_of = [number[worker] for worker in self.placement]
        return found, result_arrays(self.operator, found, copies, holder_of)

    def _note_head(self, event: Any) -> None:
        if event and event[0] == "outcome" and event[1] is not None:
            self._head = pickle.loads(event[1])

    def _fetch_head(self) -> Bundle:
        first = next(iter(self.hosts.values()))
        head = self.client.submit(Bundle.head, first, pure=False, priority=URGENT)
        return self.watch.fetch(self.watch.own([head]))[0]

    def _assign(self, holders: list[list[str]], threads: dict[str, int]) -> list[str]:
        # A streamed part's file would have to be copied for every run.
        return assign(holders, threads, balance=not self.owner.work.streamed)

    def _prepare(self) -> None:
        known = _prepared.get(self.client, set())
        submit = partial(self.client.submit, listen_for_peers, pure=False, priority=URGENT)
        self.watch.wait(self.watch.own(submit(workers=[w]) for w in self.watch.needed - known))
        _prepared[self.client] = (known & self.threads.keys()) | self.watch.needed

    def _launch(self) -> Copies:
        """Start the hosts, and the tasks that will copy their results."""
        owner, staged = self.owner, self.staged
        job, homes = owner.work.job(self.placement, self.threads, checkpoint_interval)
        token = secrets.token_hex(16)
        shares = defaultdict(list)
        for part, worker in enumerate(self.placement):
            shares[worker].append(part)
        self.ranks = {worker: job.peer_of[own[0]] for worker, own in shares.items()}
        saved = owner.saver.bundles(staged) or owner.start
        host_task = HostTask(
            job,
            token,
            self.watch.name,
            homes,
            owner.report.wanted,
            timeout("tcp"),
            self._dealt_sides(),
        )
        nodes = []
        for own in shares.values():
            holdings = List(*map(owner.work.holding, own))
            inputs = Task(None, Bundle.merge, List(*(owner.inputs[p] for p in own)))
            resumed = {saved[p].key: saved[p] for p in own if saved}.values()
            nodes.append(Task(None, host_task, holdings, inputs, List(*resumed)))
        refs = staged.stage("run-peers", nodes)
        staged.place(refs, list(shares), allow_other_workers=False, priority=URGENT)
        copies = Copies(staged, "solution", [ref.key for ref in refs], list(shares), results=True)
        hosts = self.watch.own(copies.start_beside(refs, list(self.threads)))
        self.hosts = dict(zip(shares, hosts, strict=True))
        return copies

    def _dealt_sides(self) -> dict[Side, tuple[str, Side]]:
        matrix = self.operator
        stored: dict[Side, Side] = {"u": matrix.view.side("u"), "v": matrix.view.side("v")}
        return {
            side: (matrix.name, s) for side, s in stored.items() if not matrix.outlines[s].direct
        }

    def _handle(self, event: Any) -> None:
        self._note_head(event)
        match event:
            case ["residuals", first, residuals]:
                self.owner.report(first, residuals)
            case ["checkpoint", generation, _]:
                self._announced[generation] += 1
                if self._announced[generation] == len(self.ranks):
                    self._announced.clear()
                    name = self.watch.name
                    offers = {w: offer_key(name, generation, r) for w, r in self.ranks.items()}
                    self.owner.saver.start(offers, self.placement, list(self.threads))
            case ["stalled", worker]:
                self._stalled[worker] = time.monotonic()
                self._stop_if_stalled()
            case None:
                self._stop_if_broken(_GRACE)
                if self.owner.saver.advance():
                    self._move_if_faster()

    def _stop_if_broken(self, grace: float) -> None:
        if broken := [future for future in self.hosts.values() if future.type is LinkBroken]:
            self._broken = self._broken or time.monotonic()
            if time.monotonic() >= self._broken + grace:
                raise Setback(self.watch.fetch(broken[:1])[0])

    def _stop_if_stalled(self) -> None:
        """If every peer only waits, some link must be losing what is sent over it."""
        recently = time.monotonic() - _STILL_STALLED
        running = [worker for worker, future in self.hosts.items() if not future.done()]
        if running and all(self._stalled.get(worker, 0) > recently for worker in running):
            raise Setback(
                f"nothing passed between the workers for {timeout('tcp'):g} s: "
                + ", ".join(running[:4])
                + ", …" * (len(running) > 4)
            )

    def _move_if_faster(self) -> None:
        if self.owner.saver.count % _SETTLED == 0:
            threads = worker_threads(self.client)
            better = self._assign([[worker] for worker in self.placement], threads)
            team = self.operator.threads
            now = _most_parts(self.placement, self.threads, team)
            if _most_parts(better, threads, team) <= _WORTH_MOVING * now:
                raise Setback("more workers joined")


def _most_parts(placement: list[str], threads: dict[str, int], team: int) -> int:
    return max(Counter(number_peers(placement, threads, team)[0]).values())
