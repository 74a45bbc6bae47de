"""Finite-element systems from scikit-fem, and the many ways in which one system can be written."""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import div, dot, grad, mul
from skfem.models import laplace, unit_load
from skfem.models.elasticity import lame_parameters, linear_elasticity
from skfem.models.general import divergence
from skfem.models.poisson import vector_laplace


class Problem(NamedTuple):
    """Kx = f in the rows that are not ``fixed``, and x = g in those that are."""

    K: sp.csr_array
    f: np.ndarray
    fixed: np.ndarray
    g: np.ndarray

    @property
    def free(self):
        return np.setdiff1d(np.arange(len(self.f)), self.fixed)


class Form(NamedTuple):
    A: sp.csr_array
    b: np.ndarray
    #: From this form's solution to the free unknowns of the problem.
    back: object


def _problem(K, f, fixed, g):
    return Problem(sp.csr_array(K), f, np.asarray(fixed), g)


def heat(side, drift=0.0):
    """Diffusion in a cube of tetrahedra, with a source and uneven values on its walls."""
    basis = skfem.Basis(
        skfem.MeshTet.init_tensor(*[np.linspace(0, 1, side)] * 3), skfem.ElementTetP1()
    )
    K = laplace.assemble(basis)
    if drift:
        swirl = skfem.BilinearForm(lambda u, v, w: dot(w.x[[1, 2, 0]] - 0.5, grad(u)) * v)
        K = K + drift * swirl.assemble(basis)
    x, y, _ = basis.doflocs
    return _problem(
        K, 10 * unit_load.assemble(basis), basis.get_dofs().all(), 1 + x * np.sin(3 * y)
    )


def steel(side):
    """A bar in pascals and metres, held at one end and pushed aside at the other."""
    axes = np.linspace(0, 3, 3 * side), *[np.linspace(0, 1, side)] * 2
    basis = skfem.Basis(
        skfem.MeshHex.init_tensor(*axes), skfem.ElementVector(skfem.ElementHex1()), intorder=2
    )
    K, g = linear_elasticity(*lame_parameters(2.1e11, 0.3)).assemble(basis), np.zeros(basis.N)
    tip = basis.get_dofs(lambda x: x[0] == 3).nodal["u^3"]
    g[tip] = 1e-3
    return _problem(K, 0 * g, np.r_[basis.get_dofs(lambda x: x[0] == 0).all(), tip], g)


def stokes(refinements, reynolds=0.0, step=np.inf):
    """The lid-driven cavity in Taylor-Hood elements, perhaps with convection or a time step."""
    mesh = skfem.MeshTri().refined(refinements)
    velocity = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()), intorder=3)
    pressure = velocity.with_element(skfem.ElementTriP1())
    B, g = -divergence.assemble(velocity, pressure), np.zeros(velocity.N + pressure.N)
    g[velocity.get_dofs(lambda x: x[1] == 1).all("u^1")] = 1
    K = vector_laplace.assemble(velocity)
    if reynolds or step < np.inf:

        @skfem.BilinearForm
        def inertia(u, v, w):
            swirl = reynolds * np.array([w.x[1] - 0.5, 0.5 - w.x[0]])
            return dot(mul(grad(u), swirl), v) + dot(u, v) / step

        K = K + inertia.assemble(skfem.Basis(mesh, velocity.elem, intorder=4))
    K = sp.block_array([[K, B.T], [B, None]])
    return _problem(K, 0 * g, np.r_[velocity.get_dofs().all(), velocity.N], g)


def darcy(refinements):
    """Flow from a source through ground in Raviart-Thomas elements, with one closed side."""
    flux = skfem.Basis(skfem.MeshTri().refined(refinements), skfem.ElementTriRT0(), intorder=2)
    pressure = flux.with_element(skfem.ElementTriP0())
    M = skfem.BilinearForm(lambda u, v, w: (1 + 9 * w.x[0]) * dot(u, v)).assemble(flux)
    B = skfem.BilinearForm(lambda u, q, _: div(u) * q).assemble(flux, pressure)
    f = np.r_[np.zeros(flux.N), unit_load.assemble(pressure)]
    closed = flux.get_dofs(lambda x: x[0] == 0).all()
    return _problem(sp.block_array([[M, B.T], [B, None]]), f, closed, 0 * f)


def tied(refinements, drift=0.0):
    """Diffusion in a square. Multipliers hold its bottom at 1, and tie its sides together."""
    mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, 2**refinements + 1)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementTriP1())
    (x, y), rows = basis.doflocs, sp.eye_array(basis.N, format="csr")
    B = sp.vstack([rows[y == 0], rows[(x == 0) & (y > 0)] - rows[(x == 1) & (y > 0)]])
    K = skfem.BilinearForm(lambda u, v, _: dot(grad(u), grad(v)) + drift * u.grad[0] * v)
    f = np.r_[unit_load.assemble(basis) * np.sin(5 * x), B.sum(axis=1)]
    return _problem(sp.block_array([[K.assemble(basis), B.T], [B, None]]), f, np.arange(0), 0 * f)


#: Each takes a number of refinements.
SADDLE_POINTS = {
    "Stokes": stokes,
    "Stokes, a short time step": partial(stokes, step=1e-5),
    "Oseen": partial(stokes, reynolds=50),
    "Darcy": darcy,
    "ties": lambda refinements: tied(refinements + 1),
    "ties and drift": lambda refinements: tied(refinements + 1, 20),
}


def condensed(problem):
    K, f, fixed, g = problem
    free = problem.free
    return Form(K[free][:, free], f[free] - K[free][:, fixed] @ g[fixed], lambda x: x)


def identity_rows(problem, factor=1.0):
    """``factor`` multiplies the other rows."""
    K, f, fixed, g = problem
    held = np.isin(np.arange(len(f)), fixed)
    A = sp.diags_array(factor * ~held) @ K + sp.diags_array(1.0 * held)
    return Form(sp.csr_array(A), np.where(held, g, factor * f), lambda x: x[~held])


def penalty(problem, factor):
    K, f, fixed, g = problem
    held = np.isin(np.arange(len(f)), fixed)
    spring = factor * abs(K).max() * held
    return Form(sp.csr_array(K + sp.diags_array(spring)), f + spring * g, lambda x: x[~held])


def in_units(form, rows, columns):
    A = sp.diags_array(rows) @ form.A @ sp.diags_array(columns)
    return Form(sp.csr_array(A), rows * form.b, lambda x: form.back(columns * x))


def random_units(rng, n):
    """Powers of ten from 1e-12 to 1e12, for stretches, fields, scattered groups or each row."""
    groups = [np.arange(n) * 3 // n, np.arange(n) % 3, rng.integers(3, size=n), np.arange(n)]
    return 10.0 ** rng.uniform(-12, 12, n)[groups[rng.integers(4)]]


def rewritten(problem, rng, count):
    """Forms by name. Those with "fixed" in their name have rows that fix an unknown."""
    yield "fixed by identity rows", identity_rows(problem)
    yield "fixed beside tiny rows", identity_rows(problem, 1e-12)
    for factor in 1e8, 1e14, 1e30:
        yield f"fixed by a penalty of {factor:g}", penalty(problem, factor)
    for k in range(count):
        form = identity_rows(problem) if k % 5 == 4 else condensed(problem)
        first, second = (random_units(rng, len(form.b)) for _ in range(2))
        kind = ["rows", "columns", "both alike", "both"][k % 4]
        rows = np.ones_like(first) if kind == "columns" else first
        columns = {"rows": np.ones_like(first), "both": second}.get(kind, first)
        yield f"units of {kind}, {k}", in_units(form, rows, columns)
