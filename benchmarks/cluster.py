"""What trust costs on a loopback cluster: checkpoints, recovery, stopping, and many solves.

python -m benchmarks.cluster [checkpoints | recovery | stopping | leaks] ...
"""

import gc
import os
import signal
import statistics
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from unittest import mock

import dask
import numpy as np
import psutil

import hama_dask as hd
from hama_dask.bsp.checkpoint import keeper
from hama_dask.bsp.cluster import attempts
from hama_dask.bsp.cluster.copies import Copies
from hama_dask.bsp.host import checkpoint_interval

from .harness import best_time, loopback_cluster, milliseconds, print_header, print_row


def poisson(side):
    b = np.random.default_rng(0).random(side**3)
    op = hd.partition(hd.gallery.poisson((side,) * 3), dask.system.CPU_COUNT)
    hd.solve(op, b, "cg", maxiter=2, check=False)
    return op, b


def slow_system(rows):
    """A line of points, on which CG needs about as many steps as there are rows."""
    op, b = hd.partition(hd.gallery.poisson((rows,))), np.random.default_rng(0).random(rows)
    steps(op, b, 2)
    return op, b


def steps(op, b, count, **options):
    start = time.perf_counter()
    hd.solve(op, b, "cg", None, rtol=0, maxiter=count, check=False, **options)
    return time.perf_counter() - start


def _often(nbytes):
    return 0.15


def _counted_run(op, b, count, interval, **options):
    """A run's seconds and its checkpoints, of which all go to the file if there is one."""
    with (
        mock.patch.object(attempts, "checkpoint_interval", interval),
        mock.patch.object(keeper, "_RARITY", 0),
        mock.patch.object(Copies, "double", autospec=True, side_effect=Copies.double) as copies,
    ):
        return steps(op, b, count, **options), copies.call_count - 1


def checkpoints(client):
    """One checkpoint's cost is lost in noise, so runs with very many are set against none."""
    print_header(
        *("Rows", "A checkpoint, ms", "Seconds between", "Share of a run"),
        *("With a file, ms", "A call with a file, ms"),
    )
    for rows in 300_000, 4_000_000:
        op, b = slow_system(rows)
        fixed = best_time(partial(steps, op, b, 2), 2)
        run = partial(_counted_run, op, b, round(200 * 2 / (steps(op, b, 202) - fixed)))
        bare = min(run(None)[0] for _ in range(2))
        kept, count = run(_often)
        with tempfile.TemporaryDirectory() as folder:
            call = min(steps(op, b, 2, checkpoint=f"{folder}/{k}") for k in range(2)) - fixed
            filed, files = run(_often, checkpoint=folder)
        each, between = (kept - bare) / count, checkpoint_interval(2 * b.nbytes // op.parts)
        print_row(
            *(f"{rows:,}", milliseconds(each), f"{between:.1f}", f"{each / between:.1%}"),
            *map(milliseconds, ((filed - call - bare) / files, call)),
        )


def recovery(client):
    op, b = slow_system(1_000_000)
    count = round(4000 / (steps(op, b, 1002) - steps(op, b, 2)))
    usual, heard = steps(op, b, count), []
    victim = min(client.run(os.getpid).values())

    def strike(iteration, _):
        heard.append(time.perf_counter())
        if iteration == count // 2:
            os.kill(victim, signal.SIGKILL)

    taken = steps(op, b, count, callback=strike)
    print_header("Undisturbed", "With a kill halfway", "From the kill to a new iteration")
    print_row(*(f"{t:.1f} s" for t in (usual, taken, np.diff(heard).max())))
    client.wait_for_workers(dask.system.CPU_COUNT)


def _peers():
    return sum(thread.name.startswith("hama-peer") for thread in threading.enumerate())


def stopping(client):
    op, b = slow_system(4_000_000)
    times = []

    def interrupt(iteration, _):
        if iteration == 20:
            times.append(-time.perf_counter())
            raise KeyboardInterrupt  # A real signal is ignored in a background job.

    for _ in range(5):
        with suppress(KeyboardInterrupt):
            steps(op, b, 10**6, callback=interrupt)
        while any(client.run(_peers).values()):
            time.sleep(0.005)
        times[-1] += time.perf_counter()
    print_header("From Ctrl-C to the last peer's end: median", "Longest")
    print_row(*(f"{milliseconds(pick(times))} ms" for pick in (statistics.median, max)))


def _held(dask_worker=None):
    gc.collect()
    process = psutil.Process()
    files = (
        sum(len(found) for *_, found in os.walk(dask_worker.local_directory)) if dask_worker else 0
    )
    return process.num_threads(), process.num_fds(), files, process.memory_info().rss >> 20


def leaks(client):
    op, b = poisson(24)
    print_header("Solves", "Tasks", "Threads, descriptors, files, MiB: client", "Each worker")
    matrix = hd.gallery.poisson((24,) * 3).compute()
    for done in range(1, 221):
        hd.solve(matrix if done % 4 == 0 else op, b, "cg")
        if done in (20, 120, 220):
            time.sleep(0.5)
            tasks = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
            print_row(done, tasks, _held(), list(client.run(_held).values()))
    print(
        f"\nA call costs {milliseconds(best_time(lambda: steps(op, b, 1)))} ms besides its steps."
    )


TABLES = {table.__name__: table for table in (checkpoints, recovery, stopping, leaks)}

if __name__ == "__main__":
    with loopback_cluster(silence_logs=50) as client:
        for name in sys.argv[1:] or TABLES:
            TABLES[name](client)
