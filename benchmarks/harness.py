"""Timing, memory and reporting for the side-by-side benchmarks."""

import threading
import time
from contextlib import contextmanager

import psutil


def best_time(work, repeat=5, seconds=3.0):
    """The least time of up to ``repeat`` calls, stopping early once ``seconds`` are spent."""
    times = []
    while len(times) < repeat and sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@contextmanager
def loopback_cluster(n_workers=None, threads_per_worker=1, **options):
    """A default client, by default of one single-threaded worker process for each core."""
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=n_workers or CPU_COUNT,
            threads_per_worker=threads_per_worker,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def peak_memory(work, pids=None):
    """Run ``work``; give each process's peak resident bytes above its start (default: this one)."""
    processes = [psutil.Process(pid) for pid in pids or [None]]
    before = [process.memory_info().rss for process in processes]
    peaks = list(before)
    done = threading.Event()

    def watch():
        while not done.wait(0.004):
            peaks[:] = map(max, peaks, [process.memory_info().rss for process in processes])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return [peak - start for peak, start in zip(peaks, before, strict=True)]


def print_row(*cells):
    """One line of a Markdown table, at once, so that a long run shows its progress."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells), flush=True)


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def versus(peer, ours):
    """A peer's time in ms, and how many times faster we are."""
    return "" if peer is None else f"{milliseconds(peer)} ({peer / ours:.2f}×)"
