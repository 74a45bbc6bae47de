"""Finite elements, from scikit-fem."""

import numpy as np
import scipy.sparse as sp

from .catalogue import scattered_mesh, system


def helmholtz(basis, k, width):
    """A Gaussian source of waves with number k, and a first-order absorbing boundary."""
    from skfem import LinearForm
    from skfem.models import laplace, mass

    source = LinearForm(lambda v, w: np.exp(-((w.x - 0.4) ** 2).sum(0) / width**2) * v)
    A = (
        laplace.assemble(basis)
        - k**2 * mass.assemble(basis)
        - 1j * k * mass.assemble(basis.boundary())
    )
    return A, source.assemble(basis).astype(complex)


@system
def helmholtz_2d():
    """scikit-fem: 25 wavelengths across a square, P2 triangles, absorbing boundary; complex
    symmetric.
    """
    from skfem import Basis, ElementTriP2, MeshTri

    return helmholtz(Basis(MeshTri().refined(8), ElementTriP2()), 50 * np.pi, 0.01)


@system
def rubber_p2():
    """scikit-fem: Cook's membrane in plane strain, P2 triangles, with a Poisson ratio of 0.4999."""
    from skfem import Basis, ElementTriP2, ElementVector, LinearForm, MeshTri, condense
    from skfem.models.elasticity import lame_parameters, linear_elasticity

    square = MeshTri.init_tensor(*[np.linspace(0, 1, 151)] * 2)
    s, t = square.p
    mesh = MeshTri(np.array([48 * s, 44 * s + t * (44 - 28 * s)]), square.t)
    basis = Basis(mesh, ElementVector(ElementTriP2()), intorder=2)
    K = linear_elasticity(*lame_parameters(250.0, 0.4999)).assemble(basis)
    shear = LinearForm(lambda v, w: 6.25 * v[1]).assemble(basis.boundary(lambda x: x[0] == 48))
    return condense(K, shear, D=basis.get_dofs(lambda x: x[0] == 0), expand=False)


@system
def thin_plate_hex():
    """scikit-fem: a steel cantilever sheet, 1 m by 1 m by 2 mm, of two layers of hexahedra, under
    its weight.
    """
    from skfem import Basis, ElementHex1, ElementVector, LinearForm, MeshHex, condense
    from skfem.models.elasticity import lame_parameters, linear_elasticity

    mesh = MeshHex.init_tensor(*[np.linspace(0, 1, 91)] * 2, np.linspace(0, 0.002, 3))
    basis = Basis(mesh, ElementVector(ElementHex1()), intorder=3)
    K = linear_elasticity(*lame_parameters(210e9, 0.3)).assemble(basis)
    weight = LinearForm(lambda v, w: -7850 * 9.81 * v[2]).assemble(basis)
    return condense(K, weight, D=basis.get_dofs(lambda x: x[0] == 0), expand=False)


@system
def curl_curl():
    """scikit-fem: curl curl E + E = f in a conducting box, with lowest-order Nedelec tetrahedra."""
    from skfem import Basis, BilinearForm, ElementTetN0, LinearForm, MeshTet, condense
    from skfem.helpers import curl, dot

    basis = Basis(MeshTet.init_tensor(*[np.linspace(-1, 1, 23)] * 3), ElementTetN0())
    A = BilinearForm(lambda u, v, w: dot(curl(u), curl(v)) + dot(u, v)).assemble(basis)
    b = LinearForm(
        lambda v, w: dot(np.array([-w.x[1], w.x[0] * w.x[2], 1 + w.x[2] ** 2]), v)
    ).assemble(basis)
    return condense(A, b, D=basis.get_dofs(), expand=False)


@system
def navier_stokes():
    """scikit-fem: a Newton step for the driven cavity at Re 1000, Taylor-Hood, from a coarse mesh's
    solution.
    """
    from scipy.interpolate import griddata
    from skfem import (
        Basis,
        BilinearForm,
        ElementTriP1,
        ElementTriP2,
        ElementVector,
        MeshTri,
        condense,
        solve,
    )
    from skfem.helpers import dot, grad, mul
    from skfem.models.general import divergence
    from skfem.models.poisson import vector_laplace

    transport = BilinearForm(lambda u, v, w: dot(mul(grad(u), w.wind), v))
    stretch = BilinearForm(lambda u, v, w: dot(mul(grad(w.wind), u), v))

    def spaces(level):
        velocity = Basis(MeshTri().refined(level), ElementVector(ElementTriP2()), intorder=5)
        return velocity, velocity.with_element(ElementTriP1())

    def newton(velocity, pressure, x, reynolds):
        walls = velocity.get_dofs().all()
        x[walls] = 0
        x[velocity.get_dofs(lambda p: p[1] == 1).all("u^1")] = 1
        x[velocity.get_dofs(lambda p: (p[0] == 0) | (p[0] == 1)).all()] = 0
        wind = velocity.interpolate(x[: velocity.N])
        F = vector_laplace.assemble(velocity) / reynolds + transport.assemble(velocity, wind=wind)
        B = -divergence.assemble(velocity, pressure)
        J = sp.bmat([[F + stretch.assemble(velocity, wind=wind), B.T], [B, None]], "csr")
        return condense(J, -(sp.bmat([[F, B.T], [B, None]]) @ x), D=np.r_[walls, velocity.N])

    u, p = spaces(5)
    x = np.zeros(u.N + p.N)
    for reynolds in (1, 100, 250, 400, 400, 600, 800, 1000, 1000, 1000):
        x += solve(*newton(u, p, x, reynolds))
    fine_u, fine_p = spaces(7)
    wind = griddata(u.doflocs.T[::2], x[: u.N].reshape(-1, 2), fine_u.doflocs.T[::2])
    start = np.r_[wind.ravel(), griddata(p.doflocs.T, x[u.N :], fine_p.doflocs.T)]
    return newton(fine_u, fine_p, start, 1000)[:2]


@system
def adaptive_corner():
    """scikit-fem: Poisson's equation on an L, P1 triangles, refined 20 times more towards the
    corner.
    """
    from skfem import Basis, ElementTriP1, MeshTri, condense
    from skfem.models import laplace, unit_load

    mesh = MeshTri.init_lshaped().refined(6)
    for level in range(20):
        distance = np.linalg.norm(mesh.p[:, mesh.t].mean(1), axis=0)
        mesh = mesh.refined(np.flatnonzero(distance < 0.7 * 0.5**level))
    basis = Basis(mesh, ElementTriP1())
    return condense(
        laplace.assemble(basis), unit_load.assemble(basis), D=basis.get_dofs(), expand=False
    )


@system
def stokes_3d():
    """scikit-fem: creeping flow of water through a square microchannel in SI units, Taylor-Hood
    tetrahedra.
    """
    from skfem import Basis, ElementTetP1, ElementTetP2, ElementVector, MeshTet, condense
    from skfem.models.general import divergence
    from skfem.models.poisson import vector_laplace

    side, length = 1e-3, 5e-3
    mesh = MeshTet.init_tensor(np.linspace(0, length, 41), *[np.linspace(0, side, 9)] * 2)
    velocity = Basis(mesh, ElementVector(ElementTetP2()), intorder=2)
    B = -divergence.assemble(velocity, velocity.with_element(ElementTetP1()))
    K = sp.bmat([[1e-3 * vector_laplace.assemble(velocity), B.T], [B, None]], "csr")
    inlet = velocity.get_dofs(lambda p: p[0] == 0).all("u^1")
    y, z = velocity.doflocs[1:, inlet] / side
    x = np.zeros(K.shape[0])
    x[inlet] = 0.016 * y * (1 - y) * z * (1 - z)
    walls = mesh.facets_satisfying(lambda p: p[0] < length * (1 - 1e-9), boundaries_only=True)
    return condense(K, np.zeros_like(x), x=x, D=velocity.get_dofs(walls).all())[:2]


@system
def morley_plate():
    """scikit-fem: a clamped Kirchhoff plate of steel under pressure, with Morley's triangles."""
    from skfem import Basis, BilinearForm, ElementTriMorley, LinearForm, condense
    from skfem.helpers import dd, ddot, trace

    rigidity, poisson = 200e9 * 0.01**3 / (12 * (1 - 0.3**2)), 0.3

    @BilinearForm
    def bending(u, v, w):
        return rigidity * (
            (1 - poisson) * ddot(dd(u), dd(v)) + poisson * trace(dd(u)) * trace(dd(v))
        )

    basis = Basis(scattered_mesh(190, 0), ElementTriMorley(), intorder=2)
    load = LinearForm(lambda v, w: 1e4 * v).assemble(basis)
    return condense(bending.assemble(basis), load, D=basis.get_dofs(), expand=False)


@system
def dg_transport():
    """scikit-fem: advection and diffusion at Péclet 1000, by upwind discontinuous P2 elements."""
    from skfem import (
        Basis,
        BilinearForm,
        ElementTriDG,
        ElementTriP2,
        FacetBasis,
        InteriorFacetBasis,
        LinearForm,
        asm,
    )
    from skfem.helpers import dot, grad, jump

    mesh, element, diffusion = scattered_mesh(105, 1), ElementTriDG(ElementTriP2()), 1e-3

    def wind(x):
        return np.array(
            [
                np.sin(np.pi * x[0]) * np.cos(np.pi * x[1]),
                -np.cos(np.pi * x[0]) * np.sin(np.pi * x[1]),
            ]
        )

    @BilinearForm
    def cells(u, v, w):
        return diffusion * dot(grad(u), grad(v)) - u * dot(wind(w.x), grad(v))

    def penalised(u, v, jump_u, jump_v, mean, w):
        fluxes = dot(grad(u), w.n) * jump_v + dot(grad(v), w.n) * jump_u
        return diffusion * (100 * jump_u * jump_v / w.h - mean * fluxes)

    @BilinearForm
    def faces(u, v, w):
        jump_u, jump_v = jump(w, u, v)
        across = dot(wind(w.x), w.n)
        upwind = (across * u + abs(across) * jump_u) / 2
        return penalised(u, v, jump_u, jump_v, 0.5, w) + upwind * jump_v

    basis = Basis(mesh, element)
    sides = [InteriorFacetBasis(mesh, element, side=side) for side in (0, 1)]
    walls = BilinearForm(lambda u, v, w: penalised(u, v, u, v, 1, w))
    A = asm(cells, basis) + asm(faces, sides, sides) + asm(walls, FacetBasis(mesh, element))
    source = LinearForm(lambda v, w: np.exp(-100 * ((w.x - 0.3) ** 2).sum(0)) * v)
    return A, source.assemble(basis)


@system
def quartic_heat():
    """scikit-fem: steady heat flow with conduction 100 times better along curved fibres, P4
    triangles.
    """
    from skfem import Basis, BilinearForm, ElementTriP4, condense
    from skfem.helpers import dot, grad
    from skfem.models import unit_load

    @BilinearForm
    def conduction(u, v, w):
        fibre = np.array([np.cos(3 * w.x[1]), np.sin(3 * w.x[1])])
        return dot(grad(u), grad(v)) + 99 * dot(fibre, grad(u)) * dot(fibre, grad(v))

    basis = Basis(scattered_mesh(105, 2), ElementTriP4(), intorder=6)
    return condense(
        conduction.assemble(basis), unit_load.assemble(basis), D=basis.get_dofs(), expand=False
    )


@system
def biot_footing():
    """scikit-fem: a step of Biot's consolidation of clay under a footing, in SI units; P2
    and P1.
    """
    from skfem import Basis, ElementTriP1, ElementTriP2, ElementVector, LinearForm, condense
    from skfem.models import laplace, mass
    from skfem.models.elasticity import lame_parameters, linear_elasticity
    from skfem.models.general import divergence

    mesh = scattered_mesh(120, 3).scaled([40.0, 20.0])
    solid = Basis(mesh, ElementVector(ElementTriP2()), intorder=2)
    water = solid.with_element(ElementTriP1())
    K = linear_elasticity(*lame_parameters(2e7, 0.3)).assemble(solid)
    B = divergence.assemble(solid, water)
    C = 2e-10 * mass.assemble(water) + 3600 * 1e-12 * laplace.assemble(water)
    footing = solid.boundary(lambda x: (x[1] == 20) & (abs(x[0] - 20) < 3))
    b = np.r_[LinearForm(lambda v, w: -1e5 * v[1]).assemble(footing), np.zeros(water.N)]
    held = solid.get_dofs(lambda x: x[1] == 0).all()
    drained = solid.N + water.get_dofs(lambda x: x[1] == 20).all()
    return condense(sp.bmat([[K, -B.T], [-B, -C]], "csr"), b, D=np.r_[held, drained], expand=False)
