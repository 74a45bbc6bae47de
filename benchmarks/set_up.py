"""Set-up of row blocks: its time, its serial share, and more rows than one worker could plan.

python -m benchmarks.set_up [times | serial | crowded] ...
"""

import sys
import time
from collections import Counter
from functools import partial

import dask
import dask.array as da
import numpy as np
from dask.callbacks import Callback

import hama_dask as hd

from .harness import best_time, loopback_cluster, milliseconds, print_header, print_row


def times():
    lazy = hd.gallery.poisson((128,) * 3)
    mesh = hd.gallery.poisson((1000, 1000)).compute()
    order = np.random.default_rng(0).permutation(mesh.shape[0])
    matrices = {
        "stencil in memory": lazy.compute(),
        "stencil made by tasks": lazy,
        "shuffled mesh in memory": mesh[order][:, order].sorted_indices(),
    }

    def measure():
        return [milliseconds(best_time(partial(hd.partition, a), 4)) for a in matrices.values()]

    on_threads = measure()
    with loopback_cluster(silence_logs=50):
        on_workers = measure()
    print_header("Matrix", "Threads, ms", "Workers, ms")
    for row in zip(matrices, on_threads, on_workers, strict=True):
        print_row(*row)


class _StageTimes(Callback):
    def __init__(self):
        self.seconds, self.tasks = Counter(), Counter()

    def _pretask(self, *_):
        self.start = time.perf_counter()

    def _posttask(self, key, *_):
        self.seconds[key[0]] += time.perf_counter() - self.start
        self.tasks[key[0]] += 1


def serial():
    """The share of all tasks' time that goes to stages of a single task."""
    lazy = hd.gallery.poisson((2200, 2000))
    print_header("Matrix, in 32 parts", "All tasks, ms", "Single tasks")
    for name, a in ("in memory", lazy.compute()), ("made by tasks", lazy):
        hd.partition(a, 32, "rows")
        with dask.config.set(scheduler="sync", num_workers=32), _StageTimes() as stages:
            hd.partition(a, 32, "rows")
        total = stages.seconds.total()
        alone = sum(stages.seconds[stage] for stage, count in stages.tasks.items() if count == 1)
        print_row(name, milliseconds(total), f"{alone / total:.1%}")


def crowded():
    """Six workers with a budget of 120 MB each."""
    with dask.config.set({"hama.memory": "120MB"}), loopback_cluster(6, silence_logs=50):
        A = hd.gallery.poisson((2200, 2000))
        b = da.random.default_rng(0).standard_normal(A.shape[0], chunks=200_000)
        start = time.perf_counter()
        op = hd.partition(A)
        middle = time.perf_counter()
        r = hd.solve(op, b, "cg", "jacobi", rtol=1e-2)
        end = time.perf_counter()
        x, b = r.x.compute(), b.compute()
    residual = np.linalg.norm(A.compute() @ x - b) / np.linalg.norm(b)
    print_header("Set-up, s", "CG, s", "Steps", "Residual, by SciPy")
    print_row(f"{middle - start:.1f}", f"{end - middle:.1f}", r.iterations, f"{residual:.1e}")


TABLES = {table.__name__: table for table in (times, serial, crowded)}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()
