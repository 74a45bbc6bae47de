"""Systems that scikit-fem and PyAMG make, for ``python -m benchmarks.solution --untuned``."""

import numpy as np
import pyamg.gallery
import scipy.sparse as sp
import skfem
from skfem.models import laplace
from skfem.models.elasticity import lame_parameters, linear_elasticity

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
