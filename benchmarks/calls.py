"""What a call costs on a cluster besides its steps, in bare round trips through the scheduler.

python -m benchmarks.calls [--growth]

With ``--growth``: the memory that each call leaves behind, once Dask's logs are full.
"""

import gc
import statistics
import sys
import time

import dask
import numpy as np
from dask.utils import key_split

import hama_dask as hd

from .harness import loopback_cluster, milliseconds, print_header, print_row


def median_time(work, repeat=30):
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def blocks_in_use():
    key_split.cache_clear()  # Dask remembers the last 100,000 names of tasks there.
    gc.collect()
    return sys.getallocatedblocks()


def growth(calls=150):
    """Dask's logs are bounded, and made short here so that they are soon full."""
    lengths = {f"distributed.admin.{log}-length": 20 for log in ("log", "low-level-log")}
    lengths["distributed.admin.system-monitor.log-length"] = 20
    with dask.config.set(lengths), loopback_cluster(silence_logs=50) as client:
        solver, counts = hd.Solver(hd.partition(hd.eye(900), 2), "cg", "jacobi"), []
        u = np.ones(900)
        for _ in range(3):
            for _ in range(calls):
                u = solver.solve(solver.operator @ u).x
            counts.append([blocks_in_use(), max(client.run(blocks_in_use).values())])
    print_header("Python objects left by a call", "Client and scheduler", "A worker")
    for k, grown in enumerate(np.diff(counts, axis=0) / calls, 1):
        print_row(f"Calls {k * calls} to {(k + 1) * calls}", *(f"{n:.1f}" for n in grown))


def main():
    with loopback_cluster(silence_logs=50) as client:
        K = hd.partition(hd.gallery.poisson((30, 30)), 2)
        M = hd.partition(hd.eye(900), like=K)
        solver = hd.Solver(K, "cg", "jacobi")
        u = b = np.random.default_rng(0).standard_normal(900)
        brief = {"maxiter": 1, "check": False}

        def step():
            nonlocal u
            u = solver.solve(M @ u, x0=u, **brief).x

        calls = {
            "`client.submit(int).result()`": lambda: client.submit(int, pure=False).result(),
            "`solver.solve(b)`": lambda: solver.solve(b, **brief),
            "`u = solver.solve(M @ u, x0=u).x`": step,
            "`hd.solve(K, b)`": lambda: hd.solve(K, b, **brief),
        }
        times = {name: median_time(call) for name, call in calls.items()}
    print_header("Call, with one step", "Median, ms", "Bare trips")
    for name, taken in times.items():
        print_row(name, milliseconds(taken), f"{taken / next(iter(times.values())):.1f}")


if __name__ == "__main__":
    growth() if "--growth" in sys.argv else main()
