"""Our sparse steps, products and solves beside PETSc's, SciPy's and dask.array's.

    python -m benchmarks.sparse [--table step|product|solve] [--scale 0.5] [WORKLOAD ...]

Times are in ms. In brackets is how many times faster we are than that peer.
"""

import argparse
import math
import time

import dask
import dask.array as da
import numpy as np
import sparse
from scipy.sparse.linalg import cg

import hama_dask as hd

from . import petsc, workloads
from .harness import best_time, loopback_cluster, milliseconds, print_header, print_row, versus

FORMATS = "aij", "sbaij"


def step_time(run, steps):
    """The time of one step, free of what a call costs besides."""
    run(2)
    return (best_time(lambda: run(steps + 2), 3, 1.0) - best_time(lambda: run(2), 3, 0.3)) / steps


def our_step(name, op, b, steps):
    if name in workloads.DEFINITE:
        return step_time(lambda k: hd.solve(op, b, "cg", None, rtol=0, maxiter=k, check=False), steps)
    return step_time(lambda k: hd.iterate(op, b, rtol=0, maxiter=k, check=False), steps)


def plain_steps(name, product, b, steps, settle=lambda *values: values):
    """The same steps on NumPy or dask arrays."""
    x, r, p, rho = 0 * b, b, b, b @ b
    for _ in range(steps):
        if name in workloads.DEFINITE:
            q = product(p)
            alpha, previous = rho / (p @ q), rho
            x, r = x + alpha * p, r - alpha * q
            rho = r @ r
            x, r, p, rho = settle(x, r, r + rho / previous * p, rho)
        else:
            y = product(x) + b
            x, rho = settle(y, (y - x) @ (y - x))
        float(rho)


def chunked(matrix, b):
    """As fast as dask.array gets: a GCXS row block for each core."""
    rows = -(-len(b) // dask.system.CPU_COUNT)
    whole = sparse.GCXS.from_scipy_sparse(matrix)
    blocks = da.from_array(whole, chunks=(rows, -1), name=False, asarray=False).persist()
    return (lambda x: blocks @ x.rechunk(-1)), da.from_array(b, rows, name=False).persist()


def petsc_steps(name, matrix, b, steps):
    """The step with AIJ, and with SBAIJ where it applies. The natural norm spares a reduction."""
    options = {"ksp_type": "cg", "pc_type": "none", "ksp_norm_type": "natural", "ksp_rtol": 0}
    options |= {"ksp_max_it": steps}
    jobs = [{"format": kind, "options": options, "repeat": 2} for kind in FORMATS]
    if name not in workloads.DEFINITE:
        jobs = [{"format": "aij", "iterate": steps, "repeat": 2}]
    found = [job and job["seconds"] / job["iterations"] for job in petsc.measure(matrix, b, jobs)]
    return found[0], found[0] and min(found)


def step_row(name, matrix, b, client):
    steps = 30 if matrix.nnz > 5e6 else 150
    start = time.perf_counter()
    op = hd.partition(matrix)
    setup = time.perf_counter() - start
    threads, size = our_step(name, op, b, steps), op.nbytes / op.nnz
    del op
    with dask.config.set(scheduler=client):
        workers = our_step(name, hd.partition(matrix), b, 2 * steps)
    aij, best = petsc_steps(name, matrix, b, steps)
    if name in workloads.DEFINITE:
        scipy = best_time(lambda: cg(matrix, b, rtol=0, maxiter=steps // 6), 1) / (steps // 6)
    else:
        scipy = best_time(lambda: plain_steps(name, matrix.dot, b, 3), 1) / 3
    product, vector = chunked(matrix, b)
    lazy = best_time(lambda: plain_steps(name, product, vector, 2, dask.persist), 2, 9) / 2
    print_row(
        *(name, milliseconds(setup), f"{size:.1f}", milliseconds(threads), milliseconds(workers)),
        *(versus(peer, threads) for peer in (aij, best)),
        f"{best / workers:.2f}×" if best else "",
        *(versus(peer, threads) for peer in (scipy, lazy)),
    )
    return best and best / threads


def product_row(name, matrix, b, client):
    op = hd.partition(matrix)
    ours = best_time(lambda: (op @ b).compute(), 9, 1)
    scipy = best_time(lambda: matrix @ b, 5, 0.5)
    product, _ = chunked(matrix, b)
    lazy = best_time(lambda: product(da.from_array(b, -1, name=False)).compute(), 3, 9)
    with dask.config.set(scheduler=client):
        op = hd.partition(matrix)
        workers = best_time(lambda: (op @ b).compute(), 4, 1)
    print_row(name, milliseconds(ours), versus(scipy, ours), versus(lazy, ours), milliseconds(workers))
    return scipy / ours


def solve_row(name, matrix, b, client):
    """Set-up counts on both sides."""
    hd.solve(workloads.load(name, 0.1), np.ones(workloads.load(name, 0.1).shape[0]), maxiter=2, check=False)
    results = []
    ours = best_time(lambda: results.append(hd.solve(matrix, b, "cg", "jacobi")), 2, 4)
    options = {"ksp_type": "cg", "ksp_norm_type": "unpreconditioned", "ksp_rtol": 1e-8}
    jobs = [
        {"format": kind, "options": {**options, "pc_type": pc}}
        for kind, pc in (("sbaij", "jacobi"), ("aij", "jacobi"), ("aij", "gamg"))
    ]
    *jacobi, multigrid = (j and j["seconds"] + j["assembly"] for j in petsc.measure(matrix, b, jobs))
    best = multigrid and min(jacobi)
    print_row(name, results[0].iterations, milliseconds(ours), versus(best, ours), versus(multigrid, ours))
    return best and best / ours


TABLES = {
    "step": (
        step_row,
        "Step|Set-up|Bytes an entry|Threads|Workers|PETSc AIJ|PETSc's best|Workers beside it"
        "|SciPy|dask.array",
    ),
    "product": (product_row, "op @ x|Threads|SciPy|dask.array|Workers"),
    "solve": (solve_row, "Jacobi-CG to 1e-8|Iterations|Threads|PETSc's best|PETSc with GAMG"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(workloads.ALL))
    parser.add_argument("--table", choices=TABLES, default="step")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    arguments = parser.parse_args()
    row, header = TABLES[arguments.table]
    if not petsc.installed():
        print("PETSc is not installed, so its columns are empty; see benchmarks/petsc.py.")
    names = arguments.names or (["stencil", "mesh"] if row is solve_row else workloads.ALL)
    with loopback_cluster() as client, dask.config.set(scheduler="threads"):
        print_header(*header.split("|"))
        ratios = []
        for name in names:
            matrix = workloads.load(name, arguments.scale)
            ratios.append(row(name, matrix, np.random.default_rng(0).random(matrix.shape[0]), client))
    if all(ratios):
        print(f"\nGeometric mean on threads: {math.prod(ratios) ** (1 / len(ratios)):.2f}×")


if __name__ == "__main__":
    main()
