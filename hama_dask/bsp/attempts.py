"""A resident run on a cluster: start the peers, watch them, and start again when a worker goes."""

import queue
import secrets
import time
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import dask.array as da
from dask.task_spec import List, Task, TaskRef
from distributed import futures_of

from ..blocks.graphs import Node, constant, dask_array, extend, new_name
from ..errors import ClusterError
from .bundle import Bundle
from .host import Job, Program
from .operator import Dealer, Operator
from .part import Part
from .placement import assign, neighbours, number_peers, worker_threads
from .post import LinkBroken
from .station import TOPIC, Station, prepare
from .twins import URGENT, Twins

#: Attempts in a row that may fail without reaching a checkpoint.
ATTEMPTS = 5
_ROLL_CALL = 0.25

_inboxes: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()
_prepared: "weakref.WeakKeyDictionary[Any, set[str]]" = weakref.WeakKeyDictionary()


class _Setback(Exception):
    """The attempt cannot finish, but another may."""


def checkpoint_interval(nbytes: int) -> float:
    """Seconds between checkpoints: 50 times what one costs, at 20 ms and 1 GB/s."""
    return 50 * (0.02 + nbytes / 1e9)


class ClusterRun:
    def __init__(
        self,
        dealer: Dealer,
        program: Program,
        inputs: list[TaskRef],
        report: Callable[[int, Any], None] | None,
    ) -> None:
        self.operator: Operator = dealer.operator
        self.flow, self.client = dealer.flow, dealer.flow.client
        self.program, self.inputs, self.report = program, inputs, report
        #: The latest whole checkpoint, and which of its bundles holds each part.
        self.saved: tuple[Twins, list[int]] | None = None

    def finish(self) -> dict[str, Any]:
        failures = 0
        while True:
            attempt, saved = _Attempt(self), self.saved
            try:
                return attempt.run()
            except _Setback as setback:
                failures = failures + 1 if self.saved is saved else 1
                if failures >= ATTEMPTS:
                    raise ClusterError(
                        f"gave up after {ATTEMPTS} attempts without progress; last, {setback}"
                    ) from None
            finally:
                attempt.close()


class _Attempt:
    def __init__(self, run: ClusterRun) -> None:
        self.owner, self.client, self.operator = run, run.client, run.operator
        self.name = new_name("checkpoint")
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.needed: set[str] = set()
        self.stations: list[Any] = []
        self.announced: Counter[int] = Counter()
        self.saving: Twins | None = None
        _inboxes[self.name] = self.inbox

    def run(self) -> dict[str, Any]:
        flow = self.owner.flow
        held = [*self.operator.parts, *self.owner.inputs]
        # Dask rebuilds these by itself when they are lost.
        self._wait([flow.futures[ref.key] for ref in held])
        self._check_checkpoint()
        threads = worker_threads(self.client)
        self.workers = list(threads)
        self.placement = assign(flow.holders(self.operator.parts), threads)
        self.needed = set(self.placement)
        self._prepare()
        refs, heads = self._launch(threads)
        self._wait(heads)
        head, *others = (future.result() for future in heads)
        for outcome in (head, *others):
            if isinstance(outcome, LinkBroken):
                raise _Setback(outcome)
        return {**head.values, **self._secure(refs, head)}

    def close(self) -> None:
        _inboxes.pop(self.name, None)
        # Not cancel(): the scheduler drops a client that cancels a task with unwanted dependents.
        for future in self.stations:
            future.release()

    def _check_checkpoint(self) -> None:
        if self.owner.saved is not None:
            try:
                self._wait(self.owner.saved[0].copies)
            except ClusterError:  # Both copies of some of it are gone.
                self.owner.saved = None

    def _prepare(self) -> None:
        if self.client not in _prepared:
            self.client.subscribe_topic(TOPIC, _deliver)
        known = _prepared.setdefault(self.client, set())
        submit = partial(self.client.submit, prepare, pure=False, priority=URGENT)
        self._wait([submit(workers=[worker]) for worker in self.needed - known])
        known &= set(self.workers)
        known |= self.needed

    def _launch(self, threads: dict[str, int]) -> tuple[dict[str, TaskRef], list[Any]]:
        operator, owner = self.operator, self.owner
        peer_of, homes = number_peers(self.placement, threads)
        linked = neighbours(peer_of, list(operator.outlines.values()))
        interval = checkpoint_interval if len(threads) > 1 else None
        token = secrets.token_hex(16)
        self.ranks = {worker: homes.index(worker) for worker in dict.fromkeys(homes)}
        self.flow = flow = owner.flow.branch()
        nodes = []
        for worker in self.ranks:
            own = [p for p, holder in enumerate(self.placement) if holder == worker]
            local = {peer_of[p]: linked[peer_of[p]] for p in own}
            job = Job(
                operator.shape,
                operator.dtype,
                operator.view,
                owner.program,
                peer_of,
                local,
                interval,
            )
            station = Station(job, token, self.name, homes, owner.report is not None)
            parts = Task(None, _by_number, constant(own), List(*(operator.parts[p] for p in own)))
            inputs = Task(None, Bundle.merge, List(*(owner.inputs[p] for p in own)))
            nodes.append(Task(None, station, parts, inputs, self._resumed(own)))
        refs = flow.stage("peers", nodes)
        flow.place(refs, list(self.ranks), allow_other_workers=False, priority=URGENT)
        heads = flow.stage("outcome", (Task(None, _head, ref) for ref in refs))
        flow.run(hold=[*refs, *heads])
        self.stations = [flow.futures[ref.key] for ref in (*refs, *heads)]
        return dict(zip(self.ranks, refs, strict=True)), self.stations[len(refs) :]

    def _resumed(self, own: list[int]) -> Node:
        if self.owner.saved is None:
            return constant(Bundle())
        twins, bundle_of = self.owner.saved
        refs = self.flow.adopt(twins.copies)
        return Task(None, Bundle.merge, List(*(refs[k] for k in {bundle_of[p] for p in own})))

    def _secure(self, stations: dict[str, TaskRef], head: Bundle) -> dict[str, da.Array]:
        """The result's vectors in the user's order, each chunk on two workers."""
        dealer = Dealer(self.operator, self.flow)
        arrays = {}
        for name, chunks in dealer.results(head, [stations[w] for w in self.placement]).items():
            futures = futures_of(chunks.persist(scheduler=self.client))
            futures.sort(key=lambda future: future.key)
            self.stations += futures
            self._wait(futures)
            holders = self.client.who_has(futures)
            homes = [min(holders[f.key] or self.workers) for f in futures]
            pair = Twins(self.client, name, [f.key for f in futures], homes, self.workers)
            self._wait(pair.copies, fatal=False)
            pair.double()
            self._wait(pair.twins, fatal=False)
            layers = {
                fs[0].key[0]: {f.key: f for f in fs} for fs in (pair.twins, pair.copies) if fs
            }
            key = pair.copies[0].key
            arrays[name] = dask_array(extend([], layers), key[0], chunks.chunks, chunks.dtype)
        return arrays

    def _wait(self, futures: Sequence[Any], fatal: bool = True) -> None:
        """Wait for futures, while passing on events and noticing workers that leave."""
        for future in futures:
            if not future.done():
                future.add_done_callback(partial(_wake, self.inbox))
        called = time.monotonic()
        while True:
            for future in futures:
                if future.status == "error" and not fatal:
                    raise _Setback("a result was lost before it could be copied")
                if future.status in ("error", "cancelled"):
                    self._roll_call()
                    future.result()
            if all(future.status == "finished" for future in futures):
                return
            with suppress(queue.Empty):
                self._handle(self.inbox.get(timeout=0.05))
                while not self.inbox.empty():
                    self._handle(self.inbox.get())
            self._advance_checkpoint()
            if time.monotonic() > called + _ROLL_CALL:
                self._roll_call()
                called = time.monotonic()

    def _roll_call(self) -> None:
        if self.needed and (gone := self.needed - self.client.nthreads().keys()):
            raise _Setback(f"worker {min(gone)} left the cluster")

    def _handle(self, event: Any) -> None:
        match event:
            case ["residuals", first, residuals] if self.owner.report is not None:
                self.owner.report(first, residuals)
            case ["checkpoint", generation, _]:
                self.announced[generation] += 1
                if self.announced[generation] == len(self.ranks) and self.saving is None:
                    sources = [(f"{self.name}-{generation}", rank) for rank in self.ranks.values()]
                    self.saving = Twins(
                        self.client, "saved", sources, list(self.ranks), self.workers
                    )

    def _advance_checkpoint(self) -> None:
        if (pair := self.saving) is None:
            return
        states = {future.status for future in (*pair.copies, *pair.twins)}
        if states & {"error", "cancelled"}:
            self.saving = None
        elif states == {"finished"} and not pair.twins:
            pair.double()
        elif states == {"finished"}:
            self.owner.saved = pair, [pair.homes.index(w) for w in self.placement]
            self.saving = None


def _by_number(numbers: list[int], parts: list[Part]) -> dict[int, Part]:
    return dict(zip(numbers, parts, strict=True))


def _head(outcome: Bundle | LinkBroken) -> Bundle | LinkBroken:
    return outcome.head() if isinstance(outcome, Bundle) else outcome


def _deliver(event: tuple[float, Any]) -> None:
    name, *message = event[1]
    if (inbox := _inboxes.get(name)) is not None:
        inbox.put(message)


def _wake(inbox: Any, _: Any) -> None:
    inbox.put(None)
