"""What more threads cost and could gain, by measures that any machine can take.

python -m benchmarks.cores [--scale 0.3] [--threads 2 16 64] [--worker] [--keep FOLDER] [NAME ...]

A name is a class of system for ``hd.solve``, or another call: by default all. On more than two
cores it also prints real speed-ups, beside PETSc's where that is installed. "16 cores over 2" is a
projection, which assumes that memory keeps up.
"""

import argparse
import logging
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from unittest import mock

import dask
import numpy as np
from dask.system import CPU_COUNT

import hama_dask as hd
from hama_dask.kernels import helpers

from . import petsc, solution
from .harness import best_time, loopback_cluster, print_header, print_row
from .systems import SYSTEMS
from .team_clock import spread


def solving(system):
    b = solution.right_side(system)
    return lambda: _steps(hd.solve(system.A, b, near_nullspace=system.modes))


def _steps(result):
    result.x.compute()
    return result.iterations


def _counted(call):
    heard = []
    call(callback=lambda *_: heard.append(0))
    return len(heard)


def other_call(name, system):
    """On a Poisson matrix, or a power-law graph of about its size. Each gives its steps."""
    A, b = system.A, solution.right_side(system)
    if name == "pagerank":
        graph = hd.gallery.rmat(int(np.log2(len(b)))).compute()
        return lambda: _counted(lambda **options: hd.graph.pagerank(graph, **options))
    B, limited = A / -12.1, {"maxiter": 100, "check": False}
    # A few separate values at the top let the eigensolvers end in a hundred steps or so.
    peaked = A.copy()
    peaked.setdiag(6 + 30 * 0.9 ** np.arange(len(b)))
    return {
        "Solver": lambda: _steps(hd.Solver(A).solve(b)),
        "iterate": lambda: _steps(hd.iterate(B, b, **limited)),
        "lstsq": lambda: _steps(hd.lstsq(A, b, **limited)),
        "eigsh": lambda: _counted(lambda **options: hd.eigsh(peaked, 4, "LA", **options)),
        "eigs": lambda: _counted(lambda **options: hd.eigs(peaked, 4, **options)),
        "expm_multiply": lambda: _counted(lambda **more: hd.expm_multiply(30 * B, b, **more)),
    }[name]


OTHERS = "Solver", "iterate", "lstsq", "eigsh", "eigs", "expm_multiply", "pagerank"


def block_calls(scale, folder):
    """Calls that are graphs of Dask tasks. Each name has a function that prepares its call."""
    rng, rows = np.random.default_rng(0), int(2_000_000 * scale)

    def sparse(seed=0):
        return hd.random((rows, rows), 8 / rows, seed).compute()

    def stencil():
        return hd.gallery.poisson((rows // 10_000, 100, 100)).compute()

    def dense(*shape):
        return rng.random(shape)

    def reading(suffix):
        hd.write(sparse(), path := f"{folder}/read.{suffix}", overwrite=True)
        return lambda: hd.read(path).compute()

    def on(call, *operands):
        return lambda: call(*operands).compute()

    side = int(3000 * scale ** (1 / 3))
    return {
        "square": lambda: on(lambda A: hd.matmul(A, A), stencil()),
        "sparse-dense": lambda: on(hd.matmul, stencil(), dense(rows // 10_000 * 10_000, 16)),
        "dense-product": lambda: on(hd.matmul, dense(side, side), dense(side, side)),
        "sum": lambda: on(hd.add, *map(sparse, range(4))),
        "transpose": lambda: on(lambda A: hd.asmatrix(A).T, sparse()),
        "norm": lambda: on(partial(hd.norm, ord=1), sparse()),
        "read-mtx": lambda: reading("mtx"),
        "read-zarr": lambda: reading("zarr"),
        "pca": lambda: partial(hd.pca, hd.random((rows // 20, 2000), 0.05, 0).compute(), 20),
        "kneighbors": lambda: partial(hd.kneighbors, dense(int(40_000 * scale**0.5), 50), 15),
    }


@contextmanager
def threads_of(size, worker):
    """New threads to work on: this process's, or those of one worker that lives in it."""
    if worker:
        options = {"processes": False, "protocol": "tcp", "threads_per_worker": size}
        with loopback_cluster(1, silence_logs=logging.ERROR, **options):
            yield
    else:
        with ThreadPoolExecutor(size) as pool, dask.config.set(num_workers=size, pool=pool):
            yield


def python_calls(work, place):
    """In all threads. One that exists already cannot be told to count, so ``place`` makes them."""
    counter = count()

    def hear(frame, event, argument):
        if event in ("call", "c_call"):
            next(counter)

    def start(function, arguments):
        threading.Thread(target=function, args=arguments, daemon=True).start()

    threading.setprofile(hear)
    with (
        mock.patch.object(helpers, "_idle", []) as idle,
        mock.patch.object(helpers, "_thread", mock.Mock(start_new_thread=start)),
        place,
    ):
        work()
        before = next(counter)
        sys.setprofile(hear)
        work()
        sys.setprofile(None)
        calls = next(counter) - before
    threading.setprofile(None)
    for team in idle:
        helpers._dismiss(team.address, team.size)
    return calls


def costs(work, options):
    """Python calls, wall time and CPU time as cells of a row; and what each run gave."""
    found, given = [], []
    for size in options.threads:
        calls = python_calls(work, threads_of(size, options.worker))
        with threads_of(size, options.worker):
            given.append(work())
            times = np.array([_clocks(work) for _ in range(3)]).min(axis=0)
        found.append((calls, *times))
    return list(map(_and_multiples, np.transpose(found), (",.0f", ".2f", ".2f"))), given


def _clocks(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def measures(name, work, options):
    cells, steps = costs(work, options)
    with threads_of(16, options.worker):
        share, busiest, on_many = spread(work, 16)
    with threads_of(2, options.worker):
        on_two = spread(work, 2).seconds
    projection = f"{share:.1%}", f"{busiest:.2f}", f"{on_two / on_many:.1f}×"
    print_row(name, *cells, ", ".join(map(str, steps)), *projection)


def _and_multiples(figures, style):
    return ", ".join([format(figures[0], style), *(f"{x / figures[0]:.2f}×" for x in figures[1:])])


def speed_ups(paths):
    """Real times on 2, 4, 8 and so on of this machine's cores."""
    sizes = sorted({*(1 << k for k in range(1, CPU_COUNT.bit_length())), CPU_COUNT})
    print_header("System", "Cores", "Ours, s", "Speed-up", "PETSc's best, s", "Speed-up", "Ratio")
    for name, path in paths.items():
        system, first = solution.load(path), None
        for size in sizes:
            with dask.config.set(num_workers=size):
                ours, theirs = best_time(solving(system), 3, 60), np.nan
            if petsc.installed():
                with mock.patch.object(petsc, "CPU_COUNT", size):
                    peer = solution.best_of_petsc(name, system, solution.right_side(system))[1]
                theirs = peer["seconds"] + peer["assembly"]
            first = first or (ours, theirs)
            gains = f"{first[0] / ours:.1f}×", f"{first[1] / theirs:.1f}×"
            times = f"{ours:.2f}", gains[0], f"{theirs:.2f}", gains[1]
            print_row(name, size, *times, f"{theirs / ours:.2f}×")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--scale", type=float, default=1.0, help="of the full sizes")
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 16, 64])
    parser.add_argument("--worker", action="store_true", help="in a worker with so many threads")
    parser.add_argument("--keep", metavar="FOLDER", help="where to keep the assembled systems")
    parser.add_argument("--real", action="store_true", help="real speed-ups even on two cores")
    options = parser.parse_args()
    print(f"{CPU_COUNT} cores. Figures are for {options.threads} threads; the last three for 16.")
    titles = "Call", "Python calls", "Wall time, s", "CPU time, s"
    with tempfile.TemporaryDirectory() as scratch:
        graphs, paths = block_calls(options.scale, scratch), {}
        names = options.names or [*SYSTEMS, *OTHERS, *graphs]
        if unknown := set(names) - {*SYSTEMS, *OTHERS, *graphs}:
            parser.error(f"{sorted(unknown)} are not among {[*SYSTEMS, *OTHERS, *graphs]}")
        if methods := [name for name in names if name not in graphs]:
            print_header(*titles, "Steps", "Serial share", "Busiest thread", "16 cores over 2")
        for name in methods:
            kind = name if name in SYSTEMS else "poisson"
            path = solution.made(options.keep or scratch, kind, options.scale, options.seed)
            system = solution.load(path)
            if name in SYSTEMS:
                paths[name] = path
            measures(
                name, solving(system) if name in SYSTEMS else other_call(name, system), options
            )
        if len(methods) < len(names):
            print_header(*titles)
        for name in filter(graphs.__contains__, names):
            print_row(name, *costs(graphs[name](), options)[0])
        if paths and (CPU_COUNT > 2 or options.real):
            speed_ups(paths)


if __name__ == "__main__":
    main()
