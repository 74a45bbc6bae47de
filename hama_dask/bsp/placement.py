"""Which worker holds which part, and which peer runs it."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ..blocks.graphs import new_name
from ..blocks.machine import ask_workers, least_threads, thread_count
from ..kernels.team import LEAST_WORK
from .cluster.watch import Watch


def worker_threads(client: Any, check: Callable[[], None] = lambda: None) -> dict[str, int]:
    """The threads of each worker that takes work. Waits for one, as adaptive clusters need.

    ``check`` is called often during that wait, and may end it by raising.
    """
    while True:
        workers = ask_workers(client)
        running = {w["address"]: w["nthreads"] for w in workers if w["status"] == "running"}
        if running:
            return dict(sorted(running.items()))
        with Watch(client) as watch:
            waiting = watch.own([client.submit(int, key=new_name("wait-for-worker"))])
            watch.wait(waiting, lambda _: check())


def default_parts() -> int:
    """One for each process, or several for a worker with several times the threads of another."""
    return thread_count() // least_threads()


def part_threads(parts: int, entries: int) -> int:
    """The size of each part's team. It stays with the partition, since the bits follow from it."""
    if entries < 2 * LEAST_WORK:
        return 1
    return max(1, min(least_threads(), thread_count() // parts))


def assign(
    holders: Sequence[Sequence[str]], threads: dict[str, int], balance: bool = True
) -> list[str]:
    """A worker for each part, in proportion to threads.

    Parts stay with a holder that has room for them, or without ``balance`` with any.
    """
    count, total = len(holders), sum(threads.values())
    load: Counter[str] = Counter()
    chosen: list[str | None] = [None] * count
    for part in sorted(range(count), key=lambda p: len(holders[p])):
        room = [w for w in holders[part] if w in threads]
        room = [w for w in room if not balance or load[w] * total < count * threads[w]]
        if room:
            chosen[part] = worker = min(room, key=lambda w: load[w] / threads[w])
            load[worker] += 1
    extra: Counter[str] = Counter()
    for _ in range(chosen.count(None)):
        extra[min(threads, key=lambda w: (load[w] + extra[w] + 0.5) / threads[w])] += 1
    # In runs, since parts with near numbers exchange the most.
    spare = (worker for worker in threads for _ in range(extra[worker]))
    return [worker or next(spare) for worker in chosen]


def number_peers(
    workers: Sequence[str], threads: dict[str, int], team: int
) -> tuple[list[int], list[str]]:
    """Share each worker's parts among as many peers as it has teams of that size for.

    Gives each part's peer, and each peer's worker.
    """
    parts: dict[str, list[int]] = {}
    for part, worker in enumerate(workers):
        parts.setdefault(worker, []).append(part)
    peer_of, homes = [0] * len(workers), list[str]()
    for worker, own in parts.items():
        peers = min(max(1, threads[worker] // team), len(own))
        for k, part in enumerate(own):
            peer_of[part] = len(homes) + k * peers // len(own)
        homes += [worker] * peers
    return peer_of, homes
