"""Solvers, eigensolvers and graph methods beside their baselines: ``python -m benchmarks.methods``.

Our times are of whole calls on a SciPy matrix, partitioning included, unless they say otherwise.
"""

import time
from contextlib import nullcontext
from functools import partial

import click
import dask
import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from scipy.sparse import csgraph

import hama_dask as hd

from . import petsc, workloads
from .harness import best_time, loopback_cluster, milliseconds, print_header, print_row, versus

PETSC_PRECONDITIONERS = {
    None: {"pc_type": "none"},
    "jacobi": {"pc_type": "jacobi"},
    "ilu": {"pc_type": "bjacobi"},
    "chebyshev": {
        "pc_type": "ksp",
        "ksp_ksp_type": "chebyshev",
        "ksp_ksp_max_it": 4,
        "ksp_ksp_norm_type": "none",
        "ksp_ksp_chebyshev_esteig": "0,0.03,0,1.15",
        "ksp_pc_type": "jacobi",
    },
}


def convection(scale=1.0):
    """7-point upwind convection and diffusion, every coefficient different."""
    matrix = workloads.load("stencil", 0.2 * scale).tocoo()
    rng, away = np.random.default_rng(4), matrix.row != matrix.col
    matrix.data = -rng.uniform(0.5, 1.5, matrix.nnz) * (1 + 0.3 * (matrix.col < matrix.row)) * away
    matrix = matrix.tocsr()
    return (matrix + sp.diags_array(0.1 - matrix.sum(axis=1))).tocsr()


def diffusion(scale=1.0):
    """An implicit time step on the 27-point mesh."""
    matrix = workloads.load("mesh", scale)
    return (matrix + 0.3 * sp.eye_array(matrix.shape[0])).tocsr()


def counts(scale=1.0):
    """Cells by genes: 30 kinds of cell, each of which favours its own genes."""
    rng, rows, columns, each = np.random.default_rng(5), round(100_000 * scale), 5000, 100
    favoured = (rng.random((30, 300)) ** 2 * columns).astype(np.int32)
    kind = np.repeat((rng.random(rows) ** 2 * 30).astype(int), each)
    common = (rng.random(len(kind)) ** 3 * columns).astype(np.int32)
    own = favoured[kind, rng.integers(0, 300, len(kind))]
    genes = np.where(rng.random(len(kind)) < 0.3, own, common)
    cells = np.repeat(np.arange(rows, dtype=np.int32), each)
    values = rng.geometric(0.5, len(kind)).astype(float)
    return sp.csr_array((values, (cells, genes)), (rows, columns)).log1p()


def web(scale=1.0):
    """The power-law graph, with random weights."""
    matrix = workloads.load("power-law", scale)
    matrix.data = np.random.default_rng(6).random(matrix.nnz)
    return matrix


def timed(work, repeat=2):
    """The best time, and the result. Slow work is timed once."""
    results = []
    return best_time(lambda: results.append(work()), repeat, seconds=1.5), results[-1]


def _scipy_solve(A, b, method, steps):
    M = sp.diags_array(1 / A.diagonal())
    if method == "lsqr":
        return sla.lsmr(A, b, atol=0, btol=0, conlim=0, maxiter=steps)
    if method == "minres":  # Its stopping rule is looser than ours, so it takes our steps.
        return sla.minres(A, b, rtol=0, maxiter=steps, M=M)
    solver = partial(sla.gmres, restart=30) if method == "gmres" else getattr(sla, method)
    return solver(A, b, rtol=1e-8, M=M)


def _petsc_job(method, preconditioner, steps):
    options = {"ksp_type": {"bicgstab": "bcgs"}.get(method, method), "ksp_rtol": 1e-8}
    options |= PETSC_PRECONDITIONERS[preconditioner]
    if method in ("minres", "lsqr"):
        options |= {"ksp_rtol": 1e-30, "ksp_max_it": steps}
    else:
        options["ksp_norm_type"] = "unpreconditioned"
    symmetric = method in ("cg", "minres")
    if preconditioner == "ilu":
        options["sub_pc_type"] = "icc" if symmetric else "ilu"
    return {"format": "sbaij" if symmetric else "aij", "options": options, "repeat": 2}


def _solve(A, b, method, preconditioner, maxiter=None):
    if method == "lsqr":
        return hd.lstsq(A, b, maxiter=maxiter or 60, check=False)
    return hd.solve(A, b, method, preconditioner, maxiter=maxiter, check=maxiter is None)


def solvers(scale):
    print_header(
        "Matrix", "Method", "Steps", "Ours", "SciPy", "Ours, partitioned", "PETSc", "Its steps"
    )
    cases = {
        diffusion: [("minres", "jacobi"), ("cg", "ilu"), ("cg", "chebyshev")],
        convection: [(m, p) for m in ("bicgstab", "gmres") for p in ("jacobi", "ilu")],
    }
    cases[convection].append(("lsqr", None))
    for make, choices in cases.items():
        A, rows, jobs = make(scale), [], []
        b, op = np.random.default_rng(0).standard_normal(A.shape[0]), hd.partition(A)
        for method, preconditioner in choices:
            _solve(op, b, method, preconditioner, maxiter=2)  # compiles
            alone, result = timed(partial(_solve, op, b, method, preconditioner))
            whole, _ = timed(partial(_solve, A, b, method, preconditioner))
            steps, scipy = result.iterations, None
            if preconditioner in ("jacobi", None):
                scipy, _ = timed(partial(_scipy_solve, A, b, method, steps))
            name = f"{method}, {preconditioner}" if preconditioner else method
            rows.append(
                (alone, make.__name__, name, steps, milliseconds(whole), versus(scipy, whole))
            )
            jobs.append(_petsc_job(method, preconditioner, steps))
        for (alone, *cells), baseline in zip(rows, petsc.measure(A, b, jobs), strict=True):
            theirs = (
                (versus(baseline["seconds"], alone), baseline["iterations"])
                if baseline
                else ("", "")
            )
            print_row(*cells, milliseconds(alone), *theirs)


def spectra(scale):
    from sklearn.decomposition import PCA
    from sklearn.metrics.pairwise import rbf_kernel

    print_header("Call", "Matrix", "Ours", "Baseline", "Values differ by")
    box = hd.gallery.poisson([round(side * scale ** (1 / 3)) for side in (40, 45, 50)]).compute()
    social, cells = workloads.load("power-law", 0.06 * scale), counts(scale)
    social = (social + social.T).tocsr()
    rng, n = np.random.default_rng(7), round(4000 * scale**0.5)
    kernel, noise = rbf_kernel(rng.standard_normal((n, 10)), gamma=0.05), rng.random((n, n))
    # Each gives the wanted values; ARPACK gets our tolerance, which svds squares.
    cases = [
        ("eigsh, 6 smallest", "Poisson", box,
         lambda A: hd.eigsh(A, 6, "SA")[0],
         lambda A: sla.eigsh(A, 6, which="SA", tol=1e-10, ncv=40, rng=0)[0]),
        ("eigsh, 10 largest", "power-law", social,
         lambda A: hd.eigsh(A, 10)[0],
         lambda A: sla.eigsh(A, 10, tol=1e-10, ncv=40, rng=0)[0]),
        *(("eigsh, 6 largest", name, dense,
           lambda A: hd.eigsh(A, 6)[0],
           lambda A: sla.eigsh(A, 6, tol=1e-10, ncv=30, rng=0)[0])
          for name, dense in (("dense kernel", kernel), ("dense random", noise + noise.T))),
        ("svds, 20", "counts", cells,
         lambda A: hd.svds(A, 20)[1],
         lambda A: sla.svds(A, 20, tol=1e-5, rng=0)[1]),
        ("pca, 50", "counts", cells,
         lambda A: hd.pca(A, 50).singular_values,
         lambda A: PCA(50, svd_solver="arpack", tol=1e-5, random_state=0).fit(A).singular_values_),
    ]  # fmt: skip
    for call, name, A, ours, baseline in cases:
        ours(A[:2000, :2000])  # compiles
        (seconds, found), (theirs, expected) = timed(partial(ours, A)), timed(partial(baseline, A))
        error = abs(np.sort(found.compute()) / np.sort(expected) - 1).max()
        print_row(call, name, milliseconds(seconds), versus(theirs, seconds), f"{error:.0e}")


def _flow_and_graph(scale):
    flow = hd.gallery.convection([round(side * scale ** (1 / 3)) for side in (55, 60, 65)])
    return flow.compute(), web(0.1 * scale)


def nonsymmetric(scale):
    print_header("Call", "Matrix", "Ours", "ARPACK", "Values differ by")
    flow, graph = _flow_and_graph(scale / 2)
    for name, A, which in ("flow", flow, "LM"), ("flow", flow, "SR"), ("power-law", graph, "LM"):
        hd.eigs(A[:500, :500], 1, which)  # compiles
        seconds, (found, _) = timed(partial(hd.eigs, A, 6, which))
        theirs, (expected, _) = timed(
            partial(sla.eigs, A, 6, which=which, tol=1e-10, ncv=36, rng=0)
        )
        merit = np.abs if which == "LM" else lambda values: -values.real
        lead = (np.sort(merit(found.compute())) - np.sort(merit(expected))) / abs(expected).max()
        missed = lead.max() > 1e-6 > -lead.min()
        differ = "ARPACK missed a value" if missed else f"{abs(lead).max():.0e}"
        print_row(f"eigs, 6 {which}", name, milliseconds(seconds), versus(theirs, seconds), differ)


def exponentials(scale):
    print_header("exp(tA)b", "t", "Ours", "SciPy", "Results differ by")
    flow, graph = _flow_and_graph(3 * scale)
    sums = graph.sum(axis=1)
    walk = sp.csr_array(graph.T / np.where(sums > 0, sums, 1) - sp.eye_array(len(sums)))
    cases = [("flow", -flow, 0.1), ("flow", -flow, 10), ("walk", walk, 10)]
    cases.append(("wave", 1j * hd.gallery.poisson((round(700 * scale**0.5),) * 2).compute(), 10))
    for name, A, t in cases:
        b = np.random.default_rng(0).standard_normal(A.shape[0])
        hd.expm_multiply(A, b, t)  # compiles; a shorter run would not encode the matrix
        seconds, found = timed(lambda: hd.expm_multiply(A, b, t).compute())  # noqa: B023
        theirs, expected = timed(partial(sla.expm_multiply, t * A, b))
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        print_row(name, t, milliseconds(seconds), versus(theirs, seconds), f"{error:.0e}")


def least_squares(scale):
    """Our default beside SciPy's LSQR at 1e-8, or 60 steps for the square matrix.

    The gain is over 16 single calls.
    """
    print_header("Matrix", "Shape", "Steps", "1 column", "SciPy", "16 columns", "Gain for each")
    rng = np.random.default_rng(9)
    table = rng.standard_normal((round(20_000 * scale), 500)) * np.geomspace(1, 20, 500)
    for name, A in ("convection", convection(scale)), ("counts", counts(scale)), ("dense", table):
        b = rng.standard_normal((A.shape[0], 16))
        most = 60 if A.shape[0] == A.shape[1] else 2000
        solve = partial(hd.lstsq, A, maxiter=most, check=False)
        solve(b, maxiter=1)  # compiles
        (one, result), (many, _) = timed(partial(solve, b[:, 0].copy())), timed(partial(solve, b))
        theirs, found = timed(partial(sla.lsqr, A, b[:, 0], atol=1e-8, btol=1e-8, iter_lim=most))
        steps = f"{result.iterations}, SciPy {found[2]}"
        cells = steps, milliseconds(one), versus(theirs, one), milliseconds(many)
        print_row(name, f"{A.shape[0]:,} × {A.shape[1]:,}", *cells, f"{16 * one / many:.1f}×")


def _graphblas_pagerank(A, steps):
    """The seconds of set-up and of a step, with the better of pushing and pulling."""
    import graphblas as gb

    start, n = time.perf_counter(), A.shape[0]
    G = gb.io.from_scipy_sparse(A)
    share = (0.85 / G.reduce_rowwise().new()).new()
    setup, ways = time.perf_counter() - start, []

    def step(product):
        rank = gb.Vector.from_scalar(1 / n, n)
        cast = rank.ewise_mult(share).new()
        jump = (1 - 0.85 * rank.reduce().new().value) / n
        following = gb.Vector.from_scalar(jump, n)
        following(gb.binary.plus) << product(cast)
        return abs(following - rank).new().reduce().new()

    ways.append((setup, best_time(partial(step, lambda x: x.vxm(G)), 2)))
    transposing, T = timed(G.T.new, 1)
    ways.append((setup + transposing, best_time(partial(step, T.mxv), 2)))
    return min(first + steps * each for first, each in ways), min(each for _, each in ways)


def graphs(scale):
    print_header("Call", "Ours", "Baseline", "Its name")
    A = web(scale)
    hub, steps = int(np.argmax(np.diff(A.indptr))), []
    op = hd.partition(A)
    hd.graph.pagerank(op, callback=lambda *step: steps.append(step))
    few, many = (timed(partial(hd.graph.pagerank, op, iterations=k), 1)[0] for k in (2, 22))
    whole, _ = timed(partial(hd.graph.pagerank, A), 1)
    their_whole, their_step = _graphblas_pagerank(A, len(steps))
    step = (many - few) / 20
    print_row("pagerank, one step", milliseconds(step), versus(their_step, step), "GraphBLAS")
    call = f"pagerank, {len(steps)} steps and set-up"
    print_row(call, milliseconds(whole), versus(their_whole, whole), "GraphBLAS")
    path = sp.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(100_000,) * 2, format="csr")
    for call, ours, baseline in [
        ("bfs", partial(hd.graph.bfs, A, hub), partial(csgraph.breadth_first_order, A, hub)),
        (
            "shortest_paths",
            partial(hd.graph.shortest_paths, A, hub),
            partial(csgraph.dijkstra, A, indices=hub),
        ),
        ("components", partial(hd.graph.components, A), partial(csgraph.connected_components, A)),
        (
            "bfs, path of 100,000",
            partial(hd.graph.bfs, path, 0),
            partial(csgraph.breadth_first_order, path, 0),
        ),
    ]:
        seconds, _ = timed(lambda: dask.compute(ours()))  # noqa: B023
        print_row(call, milliseconds(seconds), versus(timed(baseline)[0], seconds), "csgraph")


TOPICS = {
    topic.__name__: topic
    for topic in (solvers, spectra, nonsymmetric, exponentials, least_squares, graphs)
}


@click.command()
@click.argument("topics", nargs=-1, type=click.Choice(list(TOPICS)))
@click.option("--scale", default=1.0, help="Multiplies the rows of each workload.")
@click.option("--cluster", is_flag=True, help="Run on worker processes, not on threads.")
def main(topics, scale, cluster):
    """Times are in milliseconds; in brackets, how many times faster we are."""
    with loopback_cluster() if cluster else nullcontext():
        for topic in topics or TOPICS:
            TOPICS[topic](scale)


if __name__ == "__main__":
    main()
