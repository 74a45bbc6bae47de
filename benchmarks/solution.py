"""Time to solution, from a SciPy matrix to a residual of 1e-8, beside PETSc and PyAMG.

python -m benchmarks.solution [--scale 0.1] [--workers] [--pyamg] [--plot FILE] [NAME ...]

With ``--untuned`` the systems are those of ``untuned.py``, which have one size each.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import hama_dask as hd

from . import petsc
from .harness import best_time, loopback_cluster, peak_memory, print_header, print_row
from .systems import SYSTEMS, System

KRYLOV = {"ksp_rtol": 1e-8, "ksp_norm_type": "unpreconditioned", "ksp_max_it": 200}
HYPRE = {"coarsen_type": "HMIS", "interp_type": "ext+i", "P_max": 4, "agg_nl": 1, "no_CF": ""}
SMOOTHERS = {"relax_type_down": "l1-Gauss-Seidel", "relax_type_up": "backward-l1-Gauss-Seidel"}


def petsc_jobs(name, system):
    """hypre at its best known settings, and GAMG on the classes where it comes near."""
    krylov = KRYLOV | {"ksp_type": "cg" if system.symmetric else "bcgs"}
    if not system.symmetric:
        krylov["ksp_pc_side"] = "right"
    choosy = {"strong_threshold": 0.5}
    settings = {"hypre": choosy}
    if system.modes is None:
        settings = {"hypre": SMOOTHERS, "hypre, threshold 0.5": SMOOTHERS | choosy}
    jobs = {
        kind: {"pc_type": "hypre"}
        | {f"pc_hypre_boomeramg_{key}": value for key, value in (HYPRE | own).items()}
        for kind, own in settings.items()
    }
    if name in ("tetrahedra", "neighbours") or system.modes is not None:
        jobs["GAMG"] = {"pc_type": "gamg"}
    return {kind: {"format": "aij", "options": krylov | options} for kind, options in jobs.items()}


def best_of_petsc(name, system, b):
    """The name and figures of the fastest that reaches the tolerance; and hypre's peak bytes."""
    jobs = petsc_jobs(name, system)
    found = dict(
        zip(jobs, petsc.measure(system.A, b, list(jobs.values()), system.modes), strict=True)
    )
    right = {kind: job for kind, job in found.items() if job["residual"] <= 1.1e-8}
    kind = min(right, key=lambda kind: right[kind]["seconds"])
    return kind, right[kind], found["hypre"]["peak"]


def best_of_pyamg(system, b):
    import pyamg

    A, times = sp.csr_matrix(system.A), []
    symmetry = "hermitian" if system.symmetric else "nonsymmetric"
    makers = [
        lambda: pyamg.ruge_stuben_solver(A),
        lambda: pyamg.smoothed_aggregation_solver(A, symmetry=symmetry),
    ]
    if system.modes is not None:
        makers = [
            lambda: pyamg.smoothed_aggregation_solver(
                A.tobsr((3, 3)), system.modes, improve_candidates=None
            )
        ]
    for make in makers:
        start = time.perf_counter()
        x = make().solve(b, tol=1e-8, maxiter=150, accel="cg" if system.symmetric else "bicgstab")
        if np.linalg.norm(b - A @ x) <= 2e-8 * np.linalg.norm(b):
            times.append(time.perf_counter() - start)
    return min(times, default=np.nan)


def ours(system, b):
    """The better time of two, after one that compiles; and the steps with multigrid."""

    def solve():
        result = hd.solve(system.A, b, near_nullspace=system.modes)
        return result, result.x.compute()

    result, x = solve()
    assert np.linalg.norm(b - system.A @ x) <= 1e-8 * np.linalg.norm(b)
    return best_time(solve, 2, 60), result.stages[-1].iterations


def further(system, b):
    solver = hd.Solver(system.A, near_nullspace=system.modes)
    return best_time(lambda: solver.solve(b).x.compute(), 2, 60)


def peak_of(path):
    """In a fresh process, whose allocator has nothing to reuse."""
    command = [sys.executable, "-m", "benchmarks.solution", "--peak-of", path]
    return int(subprocess.run(command, check=True, capture_output=True).stdout)


def print_peak(path):
    system = load(path)
    b, top = np.ones(system.A.shape[0]), 30_000
    hd.solve(
        system.A[:top, :top],
        b[:top],
        "auto",
        "amg",
        near_nullspace=None if system.modes is None else system.modes[:top],
    )
    print(*peak_memory(lambda: hd.solve(system.A, b, near_nullspace=system.modes, check=False)))


def load(path):
    with np.load(path) as file:
        A = sp.csr_array((file["data"], file["indices"], file["indptr"]))
        return System(A, bool(file["symmetric"]), file["modes"] if file["modes"].size else None)


def _untuned():
    from . import untuned  # Only these need scikit-fem and PyAMG.

    return untuned.SYSTEMS


def made(folder, name, scale, seed):
    """The file of a system, which takes far longer to assemble than to solve."""
    if not (path := Path(folder, f"{name}-{scale}-{seed}.npz")).exists():
        if name in SYSTEMS:
            make, size = SYSTEMS[name]
            A, symmetric, modes = make(int(size * scale), np.random.default_rng(seed))
        else:
            A, symmetric, modes = _untuned()[name]()
            A.sort_indices()
        arrays = {"data": A.data, "indices": A.indices, "indptr": A.indptr}
        np.savez(path, symmetric=symmetric, modes=[] if modes is None else modes, **arrays)
    return path


def right_side(system):
    return np.random.default_rng(0).standard_normal(system.A.shape[0])


def table(paths, options):
    print_header(
        "System",
        "Unknowns",
        "Steps",
        "Ours, s",
        "PETSc's best, s",
        "Ratio",
        "Further solve",
        "Our peak",
        "hypre's peak",
    )
    peers, ratios = {}, []
    for name, path in paths.items():
        b = right_side(system := load(path))
        kind, peer, peak = best_of_petsc(name, system, b)
        peers[name], (seconds, steps) = peer["seconds"] + peer["assembly"], ours(system, b)
        ratios.append(
            (peers[name] / seconds, (peer["seconds"] - peer["set-up"]) / further(system, b))
        )
        csr = 12 * system.A.nnz + 4 * len(b)
        peaks = (f"{nbytes / csr:.1f}" for nbytes in (peak_of(path), peak))
        theirs = f"{peers[name]:.2f} ({kind}, {peer['iterations']} steps)"
        print_row(
            name,
            f"{len(b):,}",
            steps,
            f"{seconds:.2f}",
            theirs,
            *(f"{r:.2f}×" for r in ratios[-1]),
            *peaks,
        )
    print_row(
        "Geometric mean",
        *[""] * 4,
        *(f"{r:.2f}×" for r in np.exp(np.log(ratios).mean(axis=0))),
        "",
        "",
    )
    if options.workers:
        print_header("System", "On workers, s", "Ratio")
        with loopback_cluster():
            for name, path in paths.items():
                seconds, _ = ours(system := load(path), right_side(system))
                print_row(name, f"{seconds:.2f}", f"{peers[name] / seconds:.2f}×")


def against_pyamg(paths):
    print_header("System", "Unknowns", "Steps", "Ours, s", "PyAMG's best, s", "Ratio")
    for name, path in paths.items():
        b = right_side(system := load(path))
        (seconds, steps), peer = ours(system, b), best_of_pyamg(system, b)
        print_row(
            name, f"{len(b):,}", steps, f"{seconds:.3f}", f"{peer:.2f}", f"{peer / seconds:.1f}×"
        )


def plot(folder, name, seed, file):
    import matplotlib.pyplot as plt

    sizes, lines = (
        [],
        {"hama_dask": [], "PETSc 3.18, the better of hypre and GAMG": [], "PyAMG, one core": []},
    )
    for scale in 0.01, 0.03, 0.1, 0.3, 1.0:
        b = right_side(system := load(made(folder, name, scale, seed)))
        _, peer, _ = best_of_petsc(name, system, b)
        times = (
            ours(system, b)[0],
            peer["seconds"] + peer["assembly"],
            best_of_pyamg(system, b) if scale < 1 else np.nan,
        )
        sizes.append(len(b))
        for line, seconds in zip(lines.values(), times, strict=True):
            line.append(seconds)
    _, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for label, seconds in lines.items():
        axes.loglog(sizes, seconds, "o-", label=label)
    axes.set(xlabel=f"Unknowns ({name})", ylabel="Seconds, set-up included")
    axes.legend()
    plt.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--untuned", action="store_true", help="meshes of scikit-fem and PyAMG")
    parser.add_argument("--scale", type=float, default=1.0, help="of the full sizes")
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--keep", metavar="FOLDER", help="where to keep the assembled systems")
    parser.add_argument("--workers", action="store_true", help="also on worker processes")
    parser.add_argument("--pyamg", action="store_true", help="against PyAMG instead")
    parser.add_argument("--plot", metavar="FILE", help="draw time against size for the first name")
    parser.add_argument("--peak-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peak_of:
        return print_peak(options.peak_of)
    names = options.names or list(_untuned() if options.untuned else SYSTEMS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or scratch
        if options.plot:
            return plot(folder, names[0], options.seed, options.plot)
        paths = {name: made(folder, name, options.scale, options.seed) for name in names}
        return against_pyamg(paths) if options.pyamg else table(paths, options)


if __name__ == "__main__":
    main()
