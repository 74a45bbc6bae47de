"""Time to solution on systems that scikit-fem and PyAMG make, beside PETSc's hypre and GAMG.

python -m benchmarks.untuned [--keep FOLDER] [NAME ...]
"""

import argparse
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pyamg.gallery
import scipy.sparse as sp
import skfem
from skfem.models import laplace
from skfem.models.elasticity import lame_parameters, linear_elasticity

from . import solution
from .harness import print_header, print_row
from .systems import System


def diffusion(mesh, element):
    """In the order in which scikit-fem numbers it, with the boundary condensed out."""
    basis = skfem.Basis(mesh, element, intorder=2)
    inside = basis.complement_dofs(basis.get_dofs())
    return System(sp.csr_array(laplace.assemble(basis))[inside][:, inside])


def bricks():
    mesh = skfem.MeshHex.init_tensor(np.linspace(0, 3, 61), *[np.linspace(0, 1, 21)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementHex1()), intorder=2)
    K = sp.csr_array(linear_elasticity(*lame_parameters(2.1e11, 0.3)).assemble(basis))
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    axis = np.eye(3)[np.arange(basis.N) % 3]
    return System(K[free][:, free], True, np.hstack([axis, np.cross(basis.doflocs.T, axis)])[free])


def rotated(kind, epsilon, theta):
    stencil = pyamg.gallery.diffusion_stencil_2d(epsilon, theta, kind)
    return System(sp.csr_array(pyamg.gallery.stencil_grid(stencil, (700, 700), format="csr")))


SYSTEMS = {
    "L-shape": lambda: diffusion(skfem.MeshTri.init_lshaped().refined(9), skfem.ElementTriP1()),
    "disc, quadratic": lambda: diffusion(skfem.MeshTri.init_circle(8), skfem.ElementTriP2()),
    "ball": lambda: diffusion(skfem.MeshTet.init_ball(6), skfem.ElementTetP1()),
    "cube, quadratic": lambda: diffusion(skfem.MeshTet().refined(5), skfem.ElementTetP2()),
    "steel bricks": bricks,
    "anisotropic": lambda: rotated("FE", 0.001, 0),
    "rotated": lambda: rotated("FE", 0.01, np.pi / 6),
    "advection": lambda: System(sp.csr_array(pyamg.gallery.advection_2d((700, 700))[0]), False),
}


def kept(folder, name):
    if not (path := Path(folder, f"{name}.pickle")).exists():
        system = SYSTEMS[name]()
        system.A.sort_indices()
        path.write_bytes(pickle.dumps(system))
    return pickle.loads(path.read_bytes())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SYSTEMS))
    parser.add_argument("--keep", metavar="FOLDER", help="where to keep the assembled systems")
    options = parser.parse_args()
    print_header("System", "Unknowns", "Steps", "Ours, s", "PETSc's best, s", "Ratio")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            b = solution.right_side(system := kept(options.keep or scratch, name))
            kind, job, _ = solution.best_of_petsc(name, system, b)
            theirs, (seconds, steps) = job["seconds"] + job["assembly"], solution.ours(system, b)
            cell = f"{theirs:.2f} ({kind}, {job['iterations']} steps)"
            print_row(
                name, f"{len(b):,}", steps, f"{seconds:.2f}", cell, f"{theirs / seconds:.2f}×"
            )


if __name__ == "__main__":
    main()
