"""What more threads cost and could gain, by measures that any machine can take.

python -m benchmarks.cores [--scale 0.3] [--threads 2 16 64] [--keep FOLDER] [NAME ...]

A name is a class of system for ``hd.solve``, or another call: by default all. On more than two
cores it also prints real speed-ups, beside PETSc's where that is installed.
"""

import argparse
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from unittest import mock

import dask
import numpy as np
from dask.system import CPU_COUNT

import hama_dask as hd
from hama_dask.kernels import helpers

from . import petsc, solution
from .harness import best_time, print_header, print_row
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


def python_calls(work):
    """In all threads. One that exists already cannot be told to count, so new ones are made."""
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
        ThreadPoolExecutor(dask.config.get("num_workers")) as pool,
        dask.config.set(pool=pool),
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


def measures(name, work, threads):
    """A row: each figure for the fewest threads, and then as multiples of that."""
    found = []
    for size in threads:
        with dask.config.set(num_workers=size):
            found.append((python_calls(work), work(), best_time(work, 3, 2.0)))
    calls, steps, seconds = np.array(found).T
    with dask.config.set(num_workers=16):
        share, busiest, on_many = spread(work)
    with dask.config.set(num_workers=2):
        on_two = spread(work)[2]
    print_row(
        name,
        _and_multiples(calls, ",.0f"),
        ", ".join(f"{count:.0f}" for count in steps),
        _and_multiples(seconds, ".2f"),
        f"{share:.1%}",
        f"{busiest:.2f}",
        f"{on_two / on_many:.1f}×",
    )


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
    parser.add_argument("names", nargs="*", default=[*SYSTEMS, *OTHERS])
    parser.add_argument("--scale", type=float, default=1.0, help="of the full sizes")
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 16, 64])
    parser.add_argument("--keep", metavar="FOLDER", help="where to keep the assembled systems")
    parser.add_argument("--real", action="store_true", help="real speed-ups even on two cores")
    options = parser.parse_args()
    print(f"{CPU_COUNT} cores. Figures are for {options.threads} threads; the last three for 16.")
    titles = "Python calls", "Steps", "Wall time, s", "Serial share", "Busiest thread"
    print_header("Call", *titles, "16 cores over 2, projected")
    with tempfile.TemporaryDirectory() as scratch:
        paths = {}
        for name in options.names:
            kind = name if name in SYSTEMS else "poisson"
            path = solution.made(options.keep or scratch, kind, options.scale, options.seed)
            system = solution.load(path)
            if name in SYSTEMS:
                paths[name] = path
            work = solving(system) if name in SYSTEMS else other_call(name, system)
            measures(name, work, options.threads)
        if paths and (CPU_COUNT > 2 or options.real):
            speed_ups(paths)


if __name__ == "__main__":
    main()
