"""The direct solver on definite meshes, beside CHOLMOD, MUMPS, SuperLU and METIS.

The peers are those of ``other_tools/peers.py``. The part "ordering" needs pymetis.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from statistics import geometric_mean

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

import hama_dask as hd
from hama_dask.direct.graph import Weighted, graph_of
from hama_dask.direct.ordering import ordered
from hama_dask.direct.ordering_tree import Tree

from . import systems
from .harness import best_time, milliseconds, peak_memory, print_header, print_row
from .other_tools.peers import peers_on

FLAT, SOLID = 500_000, 100_000
DOUBLE = {
    FLAT: ["cholmod/llt/amd/threads", "mumps/llt/amf/ranks"],
    SOLID: ["cholmod/llt/metis/threads", "mumps/llt/metis/ranks"],
}
SINGLE = {FLAT: "smumps/llt/amf/ranks", SOLID: "smumps/llt/metis/ranks"}
COLUMNS = 16


def square(n, rng):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(round(n**0.5),) * 2)
    return systems.System(sp.csr_array(sp.kronsum(line, line)))


def shuffled_triangles(n, rng):
    A = systems.triangles(n, rng).A
    order = rng.permutation(A.shape[0])
    return systems.System(A[order][:, order].sorted_indices())


MESHES = {
    "2-D grid": (square, FLAT),
    "triangles": (systems.triangles, FLAT),
    "triangles in no order": (shuffled_triangles, FLAT),
    "3-D grid": (systems.poisson, SOLID),
    "tetrahedra": (systems.tetrahedra, SOLID),
    "3-D elasticity": (systems.elasticity, SOLID),
}


@cache
def system(name, scale):
    build, size = MESHES[name]
    rng = np.random.default_rng(0)
    A = build(int(size * scale), rng).A
    return A, rng.standard_normal(A.shape[0])


def backward_error(A, x, b):
    return abs(b - A @ x).max() / (abs(A).sum(axis=1).max() * abs(x).max() + abs(b).max())


def _peak_of_first_solve(A, b):
    warm = square(40_000, None).A
    hd.factor(warm).solve(np.ones(warm.shape[0])).compute()
    return peak_memory(lambda: hd.factor(A).solve(b).compute())[0]


def our_peak(A, b):
    """In a new process, whose heap has no room left over from earlier work."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_peak_of_first_solve, A, b).result()


def whole_solve(name, scale):
    (A, b), size = system(name, scale), MESHES[name][1]
    with peers_on(A, b) as peers:
        double, single = [peers.run(each) for each in DOUBLE[size]], peers.run(SINGLE[size])
    if None in double:
        raise SystemExit(f"a peer failed on {name}:\n{peers.complaint}")
    F, other = hd.factor(A), 2 * A
    error = backward_error(A, F.solve(b).compute(), b)
    ours = best_time(lambda: hd.factor(A).solve(b).compute(), 3)
    again = best_time(lambda: F.with_values(other).solve(b).compute(), 3)
    best = min(double, key=lambda run: run["seconds"])
    numeric = min(run["factor"] + run["solve"] for run in double)
    peak, least = our_peak(A, b), min(run["peak"] for run in double)
    print_row(
        name, f"{len(b):,}", f"{ours:.2f}", f"{error:.0e}",
        *(f"{run['seconds']:.2f}" for run in double), f"{best['seconds'] / ours:.2f}",
        f"{single['seconds']:.2f}" if single and single["residual"] <= 1e-8 else "fails",
        f"{again:.2f}", f"{numeric / again:.2f}", f"{peak / 1e6:,.0f}", f"{peak / least:.2f}",
    )  # fmt: skip


def whole_solves(names, scale):
    print_header(
        "Mesh", "Unknowns", "Ours, s", "Backward error", "CHOLMOD", "MUMPS", "Best / ours",
        "MUMPS, single and refined", "`with_values` and a solve", "Best numeric phase / that",
        "Peak, MB", "Of the peers' least",
    )  # fmt: skip
    for name in names:
        whole_solve(name, scale)


def further_solve(name, scale):
    A, b = system(name, scale)
    B = np.random.default_rng(1).standard_normal((len(b), COLUMNS))
    F = hd.factor(A)
    peer = splu(A.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    assert backward_error(A, F.solve(B).compute(), B) < 1e-14
    one, many = (best_time(lambda b=b: F.solve(b).compute()) for b in (b, B))
    theirs = best_time(lambda: peer.solve(b))
    print_row(
        name, f"{len(b):,}", milliseconds(one), milliseconds(theirs), f"{theirs / one:.2f}",
        milliseconds(many), f"{COLUMNS * one / many:.2f}",
    )  # fmt: skip


def further_solves(names, scale):
    print_header(
        "Mesh", "Unknowns", "A further solve, ms", "`splu`'s", "Ratio",
        f"{COLUMNS} columns", "Times as fast for each",
    )  # fmt: skip
    for name in names:  # SuperLU would take minutes to factor the full size in 3-D.
        further_solve(name, scale * (1 if MESHES[name][1] == FLAT else 0.3))


def flops_in_order(graph, order):
    weighted = Weighted.of(graph)
    tree = Tree.empty(len(order))._replace(sequence=order.astype(np.uint32))
    tree.append_rows(weighted, np.argsort(order).astype(np.uint32), 0, 0.0, np.inf)
    return tree.flops(weighted.weights)


def orderings(names, scale):
    import pymetis

    print_header("Mesh", "Gflop", "METIS's", "Ratio", "CPU s", "METIS's", "Ratio")
    ratios = []
    for name in names:
        A = system(name, scale)[0]
        graph = graph_of(A.indptr, A.indices, symmetric=False)
        edges = abs(sp.triu(A, 1)) + abs(sp.tril(A, -1))
        edges = sp.csr_array(edges + edges.T)
        flops = ordered(graph).flops
        start = time.process_time()
        ordered(graph)
        middle = time.process_time()
        order = pymetis.nested_dissection(pymetis.CSRAdjacency(edges.indptr, edges.indices))[0]
        seconds = middle - start, time.process_time() - middle
        pairs = (flops / 1e9, flops_in_order(graph, np.array(order)) / 1e9), seconds
        ratios.append([ours / theirs for ours, theirs in pairs])
        print_row(name, *(f"{x:.2f}" for a, b in pairs for x in (a, b, a / b)))
    flops, seconds = (f"{geometric_mean(each):.2f}" for each in zip(*ratios, strict=True))
    print_row("Geometric mean", "", "", flops, "", "", seconds)


FIRST_CALL = """
import sys, time, numpy as np, scipy.sparse as sp, hama_dask as hd
line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(200, 200))
A, factor = sp.csr_array(sp.kronsum(line, line)), hd.factor
start = time.perf_counter()
factor(A, sys.argv[1]).solve(np.ones(A.shape[0])).compute()
print(time.perf_counter() - start)
"""


def first_calls(names, scale):
    print_header("Kind", "The first call ever, s", "In a later process")
    for kind in "cholesky", "ldl", "lu":
        with tempfile.TemporaryDirectory() as folder:
            command = sys.executable, "-c", FIRST_CALL, kind
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            seconds = [float(subprocess.check_output(command, env=environment)) for _ in range(2)]
        print_row(kind, *(f"{each:.1f}" for each in seconds))


PARTS = {
    "whole": whole_solves,
    "further": further_solves,
    "ordering": orderings,
    "compiling": first_calls,
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.direct", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--meshes", nargs="+", choices=list(MESHES), default=list(MESHES))
    parser.add_argument("--scale", type=float, default=1, help="of the number of unknowns")
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options.meshes, options.scale)


if __name__ == "__main__":
    main()
