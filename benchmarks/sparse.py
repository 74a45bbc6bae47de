"""Our sparse steps, products and solves beside PETSc's, SciPy's and dask.array's.

    python -m benchmarks.sparse [--table step|product|solve|memory] [--scale 0.5] [WORKLOAD ...]

Times are in ms. In brackets is how many times faster we are than that peer.
"""

import argparse
import math
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, partial

import dask
import dask.array as da
import numpy as np
import sparse
from scipy.sparse.linalg import cg

import hama_dask as hd
from hama_dask.kernels.vector.vectors import squared_norm

from . import petsc, workloads
from .harness import (
    best_time,
    loopback_cluster,
    milliseconds,
    peak_memory,
    print_header,
    print_row,
    versus,
)

FORMATS = "aij", "sbaij"


def step_time(run, steps):
    """The time of one step, free of what a call costs besides."""
    run(2)
    return (best_time(lambda: run(steps + 2), 3, 1.0) - best_time(lambda: run(2), 3, 0.3)) / steps


def our_step(name, op, b, steps):
    if name in workloads.DEFINITE:
        return step_time(
            lambda k: hd.solve(op, b, "cg", None, rtol=0, maxiter=k, check=False), steps
        )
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


@cache
def bandwidth():
    """Bytes a second that all cores together read from memory."""
    arrays = [np.ones(50_000_000) for _ in range(dask.system.CPU_COUNT)]
    with ThreadPoolExecutor(len(arrays)) as pool:
        seconds = best_time(lambda: list(pool.map(squared_norm, arrays)), 6)
    return sum(array.nbytes for array in arrays) / seconds


def step_row(name, matrix, b, client):
    steps, held = 30 if matrix.nnz > 5e6 else 300, []
    setup = best_time(lambda: held.append(hd.partition(matrix)), 2, 9)
    op = held.pop()
    held.clear()
    threads = our_step(name, op, b, steps)
    # Each sweep of a vector, read or written: ten in a CG step, and six in the other.
    moved = op.nbytes + b.nbytes * (10 if name in workloads.DEFINITE else 6)
    traffic = (
        f"{op.nbytes / op.nnz:.1f}, {moved / op.nnz:.1f}",
        f"{moved / threads / bandwidth():.0%}",
    )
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
        *(name, milliseconds(setup), *traffic, milliseconds(threads)),
        *(versus(peer, threads) for peer in (aij, best, scipy, lazy)),
        f"{milliseconds(workers)} ({best / workers:.2f}×)" if best else milliseconds(workers),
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
    print_row(
        name, milliseconds(ours), versus(scipy, ours), versus(lazy, ours), milliseconds(workers)
    )
    return scipy / ours


def solve_row(name, matrix, b, client):
    """Set-up counts on both sides."""
    results = []
    hd.solve(matrix, b, "cg", "jacobi", maxiter=60, check=False)  # loads the kernels
    ours = best_time(lambda: results.append(hd.solve(matrix, b, "cg", "jacobi")), 2, 4)
    options = {"ksp_type": "cg", "ksp_norm_type": "unpreconditioned", "ksp_rtol": 1e-8}
    jobs = [
        {"format": kind, "options": {**options, "pc_type": pc}}
        for kind, pc in (("sbaij", "jacobi"), ("aij", "jacobi"), ("aij", "gamg"))
    ]
    *jacobi, multigrid = (
        j and j["seconds"] + j["assembly"] for j in petsc.measure(matrix, b, jobs)
    )
    best = multigrid and min(jacobi)
    print_row(
        name,
        results[0].iterations,
        milliseconds(ours),
        versus(best, ours),
        versus(multigrid, ours),
    )
    return best and best / ours


def fresh_peaks(name, scale, on_workers):
    matrix = workloads.load(name, scale)
    with loopback_cluster() if on_workers else nullcontext() as client:
        little = workloads.load(name, scale / 10)
        hd.solve(little, np.ones(little.shape[0]), maxiter=60, check=False)  # loads the kernels
        b, pids = np.ones(matrix.shape[0]), client.run(os.getpid).values() if client else ()
        solve = partial(hd.solve, matrix, b, "cg", "jacobi", maxiter=60, check=False)
        peaks = peak_memory(solve, [os.getpid(), *pids])
    return np.array(peaks) / (matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes)


def memory_table(names, scale):
    """Each in a new process, whose heap holds nothing that earlier work freed."""
    print_header("Peak / CSR bytes", "Threads", "All workers", "Their client and scheduler")
    for name in names:
        found = []
        for on_workers in False, True:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                found.append(pool.submit(fresh_peaks, name, scale, on_workers).result())
        print_row(name, *(f"{x:.2f}" for x in (found[0][0], sum(found[1][1:]), found[1][0])))


TABLES = {
    "step": (
        step_row,
        "Step|Set-up|Bytes an entry: held, moved|Of bandwidth|Threads|PETSc AIJ|PETSc's best"
        "|SciPy|dask.array|Workers, beside PETSc's best",
    ),
    "product": (product_row, "op @ x|Threads|SciPy|dask.array|Workers"),
    "solve": (
        solve_row,
        "Jacobi-CG to 1e-8|Iterations|Threads|PETSc's best|PETSc with GAMG",
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(workloads.ALL))
    parser.add_argument("--table", choices=[*TABLES, "memory"], default="step")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    arguments = parser.parse_args()
    if arguments.table == "memory":
        memory_table(arguments.names or ["stencil", "mesh"], arguments.scale)
        return
    row, header = TABLES[arguments.table]
    if not petsc.installed():
        print("PETSc is not installed, so its columns are empty; see benchmarks/petsc.py.")
    names = arguments.names or (["stencil", "mesh"] if row is solve_row else workloads.ALL)
    with loopback_cluster() as client, dask.config.set(scheduler="threads"):
        print_header(*header.split("|"))
        ratios = []
        for name in names:
            matrix = workloads.load(name, arguments.scale)
            ratios.append(
                row(name, matrix, np.random.default_rng(0).random(matrix.shape[0]), client)
            )
    if row is step_row:
        print(f"\nMemory is read at {bandwidth() / 1e9:.0f} GB/s.")
    if all(ratios):
        print(f"\nGeometric mean on threads: {math.prod(ratios) ** (1 / len(ratios)):.2f}×")


if __name__ == "__main__":
    main()
