"""The ten lowest modes with a consistent mass, beside SLEPc and SciPy, with set-up counted.

    python -m benchmarks.modes [--unknowns N] [--interior {2,3}] [BASELINE ...]

With --interior, the ten nearest to about the 200th value, on a mesh of that many dimensions.

A BASELINE is the start of a name in the table; by default all run. SLEPc is Debian's: see
``petsc.py``, and add python3-slepc4py-real and python3-slepc4py.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse.linalg as sla

import hama_dask as hd

from . import petsc
from .harness import print_header, print_row
from .systems import _assembled, _diffusion, _gradients, _tetrahedral_mesh

MODES, RTOL = 10, 1e-8
UNKNOWNS = {None: 225_000, 2: 250_000, 3: 64_000}
_MUMPS, _ORDERINGS = (
    "SLEPc shift-invert, MUMPS",
    {"minimum fill": 2, "PORD": 4, "its own choice": 7},
)
_HYPRE = {
    "coarsen_type": "HMIS",
    "interp_type": "ext+i",
    "P_max": 4,
    "agg_nl": 1,
    "no_CF": 1,
    "relax_type_down": "l1-Gauss-Seidel",
    "relax_type_up": "backward-l1-Gauss-Seidel",
}
_LOBPCG = {"eps_type": "lobpcg", "eps_smallest_real": 1, "st_ksp_type": "preonly"}
_LOBPCG |= {"st_pc_type": "hypre"} | {f"st_pc_hypre_boomeramg_{k}": v for k, v in _HYPRE.items()}
SLEPC = {
    "SLEPc LOBPCG, hypre": _LOBPCG,
    "SLEPc LOBPCG, hypre, blocks of 12": _LOBPCG | {"eps_lobpcg_blocksize": 12},
    _MUMPS: {
        "eps_target": 0,
        "st_type": "sinvert",
        "st_ksp_type": "preonly",
        "st_pc_type": "cholesky",
        "st_pc_factor_mat_solver_type": "mumps",
    },
}


def tetrahedra(n, rng):
    """Stiffness and mass of linear elements on a jittered grid, fixed on one face."""
    points, cells = _tetrahedral_mesh((round(n ** (1 / 3)),) * 3, rng)
    fixed, local = points[:, 0] == 0, (1 + np.eye(4)) / 20

    def mass(span):
        return cells[span], _gradients(points, cells[span])[1][:, None, None] * local

    K = _diffusion(points, cells, np.ones(len(cells)), fixed).A
    return K, _assembled(len(points), len(cells), mass, fixed)


def triangles(n):
    """Stiffness and mass from scikit-fem, on a jittered grid that is fixed at its edge."""
    import skfem
    from skfem.models.poisson import laplace, mass

    side = round(n**0.5) + 2
    mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, side)] * 2)
    moves = np.random.default_rng(0).uniform(-0.2, 0.2, mesh.p.shape) / side
    basis = skfem.Basis(skfem.MeshTri(mesh.p + moves, mesh.t), skfem.ElementTriP1())
    matrices = laplace.assemble(basis), mass.assemble(basis)
    return skfem.condense(*matrices, D=basis.get_dofs(), expand=False)


def inside(M, dimensions, rank=200):
    """About the value of this rank, by Weyl's law."""
    density = rank / M.sum()
    return 4 * np.pi * density if dimensions == 2 else (6 * np.pi**2 * density) ** (2 / 3)


def ours(K, M, sigma):
    steps, start = [], time.perf_counter()
    which, callback = "LM" if sigma else "SA", lambda step, _: steps.append(step)
    w, V = hd.eigsh(K, MODES, which, RTOL, M=M, sigma=sigma, callback=callback)
    values, _ = w.compute(), V.compute()
    return {"seconds": time.perf_counter() - start, "steps": len(steps), "values": values}


def with_pyamg(K, M, lowest):
    """SciPy's tolerance is absolute, so it is told the lowest value."""
    import pyamg

    block, start = (
        np.random.default_rng(0).standard_normal((K.shape[0], MODES)),
        time.perf_counter(),
    )
    T = pyamg.smoothed_aggregation_solver(K).aspreconditioner()
    options = {"tol": RTOL * lowest, "maxiter": 300, "retResidualNormsHistory": True}
    with warnings.catch_warnings(action="ignore"):
        values, _, history = sla.lobpcg(K, block, M, T, largest=False, **options)
    return {"seconds": time.perf_counter() - start, "steps": len(history), "values": values}


def with_slepc(K, M, options):
    folders = sorted(Path("/usr/lib/slepcdir").glob("*/*-real"))
    if not folders or petsc.installed() is None:
        return None
    arrays = {
        f"{name}.{part}": array
        for name, A in (("K", K), ("M", M))
        for part, array in (("ptr", A.indptr), ("ind", A.indices), ("data", A.data))
    }
    job = options | {"eps_nev": MODES, "eps_tol": RTOL}
    return petsc.launch("slepc_ranks.py", arrays, [job], SLEPC_DIR=str(folders[-1]))[0]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--unknowns", type=int, default=0)
    parser.add_argument("--interior", type=int, choices=[2, 3])
    parser.add_argument("baselines", nargs="*", default=[""])
    given, rng = parser.parse_args(), np.random.default_rng(0)
    n = given.unknowns or UNKNOWNS[given.interior]
    K, M = triangles(n) if given.interior == 2 else tetrahedra(n, rng)
    sigma = given.interior and inside(M, given.interior)
    own = min((ours(K, M, sigma) for _ in range(2)), key=lambda found: found["seconds"])
    baselines = {name: (with_slepc, options) for name, options in SLEPC.items()}
    baselines["SciPy LOBPCG, PyAMG"] = with_pyamg, own["values"][0]
    if sigma:
        options = SLEPC[_MUMPS] | {"eps_target": sigma}
        baselines = {
            f"{_MUMPS}, {name}": (with_slepc, options | {"st_mat_mumps_icntl_7": code})
            for name, code in _ORDERINGS.items()
        }
    print(f"{K.shape[0]:,} unknowns, {K.nnz:,} entries")
    print_header("Method", "Seconds", "Steps", "Over ours", "Values differ by")
    print_row("hama_dask", f"{own['seconds']:.2f}", own["steps"], "", "")
    for name, (baseline, argument) in baselines.items():
        if name.startswith(tuple(given.baselines)) and (found := baseline(K, M, argument)):
            values = np.sort(sorted(found["values"], key=lambda x: abs(x - (sigma or 0)))[:MODES])
            ratio = found["seconds"] / own["seconds"]
            error = abs(values / own["values"][: len(values)] - 1).max(initial=0)
            differ = f"{error:.0e}" if len(values) == MODES else f"only {len(values)} found"
            print_row(name, f"{found['seconds']:.1f}", found["steps"], f"{ratio:.1f}×", differ)


if __name__ == "__main__":
    main()
