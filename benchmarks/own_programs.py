"""``hd.run`` beside the same loop in SciPy, and its min-plus product beside GraphBLAS's.

python -m benchmarks.own_programs [superstep] [reaction] [min-plus] [--workers]
"""

import sys
import time
from contextlib import nullcontext

import numpy as np
import scipy.sparse as sp
from dask.system import CPU_COUNT

import hama_dask as hd

from .harness import best_time, loopback_cluster, milliseconds, print_header, print_row, versus

DT = 0.1


def grid(side):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.csr_array(sp.kronsum(line, line))


def random_graph(rng, n, degree):
    return sp.csr_array((np.ones(n * degree), rng.integers(0, n, (2, n * degree))), (n, n))


def react(peer, A, u):
    change = DT * (u * (1 - u) - A @ u)
    return {"u": u + change}, peer.max(abs(change).max(initial=0))


def seconds_a_step(step, A, vectors, steps):
    """By the peers' own clock, after the steps in which a matrix is encoded."""
    skipped = 15

    def timed(peer, A, began, **own):
        changes, measure = step(peer, A, **own)
        if peer.iteration in (skipped, skipped + steps):
            changes["began"] = peer.max(time.time()) - began
        return changes, measure

    runs = (hd.run(timed, A, vectors, skipped + steps + 1, shared={"began": 0}) for _ in range(3))
    return min(r["began"] for r in runs) / steps


def superstep():
    """On so small a matrix, all the time is the runner's."""
    print_header("A step on 64 unknowns", "µs")
    programs = {
        "that does nothing": lambda peer, A, u: ({}, 0),
        "with a sum": lambda peer, A, u: ({}, peer.sum(1.0)),
        "with a product": lambda peer, A, u: ({"u": A @ u / 8}, 0),
        "of reaction and diffusion": react,
    }
    for name, step in programs.items():
        print_row(name, f"{seconds_a_step(step, grid(8), {'u': np.ones(64)}, 1000) * 1e6:.0f}")


def reaction(side=632, steps=300):
    A, start = grid(side), np.random.default_rng(0).random(side**2)

    def in_scipy():
        u = start
        for _ in range(steps):
            change = DT * (u * (1 - u) - A @ u)
            u, _ = u + change, abs(change).max()
        return u

    def ours():
        return hd.run(react, A, {"u": start}, steps)["u"].compute()

    np.testing.assert_allclose(ours(), in_scipy(), atol=1e-12)
    mine, theirs = best_time(ours, 3), best_time(in_scipy, 3)
    print_header(f"{steps} steps of reaction and diffusion", "Ours, with set-up, ms", "SciPy")
    print_row(f"{side**2:,} unknowns", milliseconds(mine), versus(theirs, mine))


def min_plus():
    import graphblas as gb

    gb.ss.config["nthreads"] = CPU_COUNT
    print_header("A min-plus product", "Ours, ms", "GraphBLAS")
    rng, n = np.random.default_rng(0), 400_000
    graphs = {
        "grid": grid(632),
        "random, 10 edges a vertex": random_graph(rng, n, 10),
        "random, 100": random_graph(rng, n // 10, 100),
    }
    for name, A in graphs.items():
        A.data = rng.random(A.nnz)
        x = rng.random(A.shape[0])
        B, v = gb.io.from_scipy_sparse(A), gb.Vector.from_dense(x)

        def theirs(B=B, v=v):
            return B.mxv(v, gb.semiring.min_plus).new()

        def step(peer, A, x):
            y = A.product(x, "min", "plus")
            return {} if peer.iteration else {"x": y}, 0

        found = hd.run(step, A, {"x": x}, 1)["x"]
        np.testing.assert_array_equal(found, theirs().to_dense(np.inf))
        mine = seconds_a_step(step, A, {"x": x}, 10)
        other = best_time(lambda: [theirs().nvals for _ in range(10)], 3) / 10
        print_row(name, milliseconds(mine), versus(other, mine))


if __name__ == "__main__":
    cases = {"superstep": superstep, "reaction": reaction, "min-plus": min_plus}
    with loopback_cluster() if "--workers" in sys.argv else nullcontext():
        for name in [name for name in sys.argv[1:] if name in cases] or cases:
            cases[name]()
