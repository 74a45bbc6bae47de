"""How well "auto" chooses: beside our own named methods, over many solves, and with no hope.

``named`` needs the folder that ``benchmarks.other_systems`` saves.
"""

import argparse
import math
import time
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean

import dask
import numpy as np
import scipy.sparse as sp

import hama_dask as hd

from .harness import best_time, print_header, print_row
from .other_tools.comparison import load


def seconds(A, b, names=(), limit=math.inf):
    """Infinite if the solve fails, or is still iterating at the limit."""

    def solve():
        deadline = time.perf_counter() + limit

        def watch(iteration, residual):
            if time.perf_counter() > deadline and names[0] != "direct":
                raise TimeoutError

        hd.solve(A, b, *names, callback=watch).x.compute()

    with suppress(hd.HamaError, TimeoutError):
        solve()  # It may have kernels to load.
        return best_time(solve, 2, 1)
    return math.inf


def named(options):
    print_header("System", '"auto", s', "Best named", "Its time, s", "Ratio")
    ratios = []
    for path in sorted(options.folder.glob("*.npz")):
        A, b = load(path)
        hermitian = abs(A - A.conj().T).max() <= 1e-12 * abs(A).max()
        method = "bicgstab" if not hermitian else "cg" if A.diagonal().min() > 0 else "minres"
        auto = seconds(A, b)
        choices = [("direct",), *((method, name) for name in ("jacobi", "amg", "ilu"))]
        best, names = min((seconds(A, b, names, 2 * auto), names) for names in choices)
        ratios.append(auto / best)
        print_row(
            path.stem, f"{auto:.2f}", " with ".join(names), f"{best:.2f}", f"{ratios[-1]:.2f}"
        )
    print_row(
        "Geometric mean, and worst", "", "", "", f"{geometric_mean(ratios):.2f}, {max(ratios):.2f}"
    )


def many(options):
    print_header("100 right-hand sides", '"auto", s', "Factors, s", "Multigrid, s", "Ratio")
    for shape in (400, 400), (45, 45, 45):
        A = hd.gallery.poisson(shape).compute()
        B = np.random.default_rng(0).standard_normal((100, A.shape[0]))

        def serve(*names, A=A, B=B):
            hd.solve(A, B[0], *names)
            start, solver = time.perf_counter(), hd.Solver(A, *names)
            for b in B:
                solver.solve(b)
            return time.perf_counter() - start

        auto, *others = serve(), serve("direct"), serve("cg", "amg")
        print_row(f"Poisson, {shape}", *(f"{t:.2f}" for t in (auto, *others, auto / min(others))))


def hopeless(options):
    print_header("System", "Seconds", "In SciPy's products", "Ending")
    rng, n = np.random.default_rng(0), 70**3
    tangle = sp.random_array((n, n), density=6 / n, rng=rng, data_sampler=rng.standard_normal)
    systems = {
        "Waves in a cube": hd.gallery.poisson((70,) * 3).compute() - 1.5 * sp.eye_array(n),
        "Random": tangle + 0.1 * sp.eye_array(n),
    }
    for name, A in systems.items():
        A, b, results = sp.csr_array(A), rng.standard_normal(n), []
        with dask.config.set({"hama.memory": "400MB"}):
            took = best_time(
                lambda A=A, b=b, to=results: to.append(hd.solve(A, b, check=False)), 2, 30
            )
        product = best_time(lambda A=A, b=b: A @ b)
        print_row(name, f"{took:.1f}", f"{took / product:,.0f}", results[-1].reason)


def main():
    tables = {table.__name__: table for table in (named, many, hopeless)}
    parser = argparse.ArgumentParser("python -m benchmarks.choices", description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("folder", type=Path, nargs="?")
    options = parser.parse_args()
    tables[options.table](options)


if __name__ == "__main__":
    main()
