"""What more threads cost and could gain, by measures that any machine can take.

python -m benchmarks.cores [--scale 0.3] [--threads 2 16 64] [--worker] [--keep FOLDER] [NAME ...]

A name is a class of system for ``hd.solve``, or another call: by default all. With ``--worker`` the
threads are those of one worker process, and all but the wall time is that process's alone.
On more than two cores it also prints real speed-ups, beside PETSc's where that is installed.
"16 cores over 2" is a projection, which assumes that memory keeps up.
"""

import argparse
import tempfile
from contextlib import ExitStack
from functools import partial
from unittest import mock

import dask
import numpy as np
from dask.system import CPU_COUNT

import hama_dask as hd

from . import petsc, solution
from .harness import best_time, print_header, print_row
from .meters import cpu_time, in_worker, on_threads, python_calls
from .systems import SYSTEMS
from .team_clock import clocked, spread

# A short call is timed again and again for these seconds, but at most so often.
_TIMED, _MOST_RUNS = 0.6, 5
# With fewer runs, some strip is interrupted in each, and its thread seems the busiest.
_CLOCKED_RUNS = 3
# The other calls take this share of the Poisson matrix's rows, which leaves over two million.
_SHARE = 0.625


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
    """On a Poisson matrix, or a power-law graph of about its size.

    Gives the call, which gives its steps; and the rows.
    """
    A, b = system.A, solution.right_side(system)
    if name == "pagerank":
        graph = hd.gallery.rmat(round(np.log2(len(b)))).compute()
        return partial(_counted, partial(hd.graph.pagerank, graph)), graph.shape[0]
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
        "expm_multiply": lambda: _counted(lambda **more: hd.expm_multiply(B, b, 30, **more)),
    }[name], len(b)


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


def costs(work, places):
    """Python calls, wall time and CPU time as cells of a row; and what each place's run gave."""
    found, given = [], []
    for place in places:
        runs = [place.measure(work, cpu_time)]
        while sum(run["wall"] for run in runs) < _TIMED and len(runs) < _MOST_RUNS:
            runs.append(place.measure(work, cpu_time))
        # Counting slows a long call very little, so that run is timed too.
        runs.append(place.measure(work, cpu_time, python_calls))
        found.append([runs[-1]["calls"], *(min(run[k] for run in runs) for k in ("wall", "cpu"))])
        given.append(runs[-1]["given"])
    return list(map(_and_multiples, np.transpose(found), (",.0f", ".2f", ".2f"))), given


def measures(work, places, middle):
    cells, steps = costs(work, places)
    runs = [middle.measure(work, clocked) for _ in range(_CLOCKED_RUNS)]
    share, busiest, gain = spread(runs, middle.size)
    return *cells, ", ".join(map(str, steps)), f"{share:.1%}", f"{busiest:.2f}", f"{gain:.1f}×"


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
    middle, titles = len(options.threads) // 2, ("Python calls", "Wall time, s", "CPU time, s")
    projected = options.threads[middle]
    print(f"{CPU_COUNT} cores. Figures for {options.threads} threads; the last three {projected}.")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        graphs, paths = block_calls(options.scale, scratch), {}
        names = options.names or [*SYSTEMS, *OTHERS, *([] if options.worker else graphs)]
        if unknown := set(names) - {*SYSTEMS, *OTHERS, *graphs}:
            parser.error(f"{sorted(unknown)} are not among {[*SYSTEMS, *OTHERS, *graphs]}")
        kind, folder = in_worker if options.worker else on_threads, options.keep or scratch
        places = [stack.enter_context(kind(size)) for size in options.threads]
        if methods := [name for name in names if name not in graphs]:
            more = "Steps", "Serial share", "Busiest thread", f"{projected} cores over 2"
            print_header("Call", "Rows", *titles, *more)
        for name in methods:
            matrix, share = (name, 1) if name in SYSTEMS else ("poisson", _SHARE)
            path = solution.made(folder, matrix, share * options.scale, options.seed)
            system = solution.load(path)
            if name in SYSTEMS:
                paths[name] = path
                work, rows = solving(system), system.A.shape[0]
            else:
                work, rows = other_call(name, system)
            cells = measures(work, places, places[middle])
            print_row(name, f"{rows / 1e6:.2g}M", *cells)
        if len(methods) < len(names):
            print_header("Call", *titles)
        for name in filter(graphs.__contains__, names):
            print_row(name, *costs(graphs[name](), places)[0])
        stack.close()
        if paths and (CPU_COUNT > 2 or options.real):
            speed_ups(paths)


if __name__ == "__main__":
    main()
