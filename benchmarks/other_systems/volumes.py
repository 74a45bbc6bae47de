"""Finite volumes and differences."""

import numpy as np
import scipy.sparse as sp

from .catalogue import intercept, smooth_noise, system


def earth(points):
    """Conductivity in S/m: air over a hilly half-space that holds a conductive ore body."""
    x, y, z = points.T
    ground = np.where(np.linalg.norm(points - [60, 0, -120], axis=1) < 70, 1.0, 1e-2)
    return np.where(z > 15 * np.sin(x / 90) * np.cos(y / 120), 1e-8, ground)


@system
def dc_resistivity():
    """discretize: the nodal DC resistivity matrix in SimPEG's form, on an octree with air, for a
    dipole.
    """
    from discretize import TreeMesh

    mesh = TreeMesh([[(5.0, 1024)]] * 3, origin="CCC", diagonal_balance=True)
    for level, reach, depth in ((10, 200, 25), (9, 320, 130), (8, 520, 260), (7, 900, 500)):
        mesh.refine_box([[-reach, -reach, -depth]], [[reach, reach, 25]], [level], finalize=False)
    mesh.finalize()
    G = mesh.nodal_gradient
    A = G.T @ mesh.get_edge_inner_product(earth(mesh.cell_centers)) @ G
    A += sp.csr_matrix(([1.0], ([0], [0])), shape=A.shape)
    electrodes = mesh.get_interpolation_matrix(
        np.array([[-150.0, 0, -20], [150.0, 0, -20]]), "nodes"
    )
    return A, electrodes.T @ [1.0, -1.0]


@system
def maxwell_fdem():
    """discretize: the electric field at 10 Hz in SimPEG's form, on a padded tensor mesh with air;
    complex.
    """
    from discretize import TensorMesh
    from scipy.constants import mu_0

    mesh = TensorMesh([[(25.0, 7, -1.5), (25.0, 14), (25.0, 7, 1.5)]] * 3, origin="CCC")
    omega, C = 2 * np.pi * 10, mesh.edge_curl
    A = C.T @ mesh.get_face_inner_product(1 / mu_0) @ C
    A = A + 1j * omega * mesh.get_edge_inner_product(earth(mesh.cell_centers))
    wire = np.zeros(mesh.n_edges)
    wire[np.flatnonzero((abs(mesh.edges_x - [0, 0, -25]) < [100, 1, 1]).all(1))] = 25.0
    return A, -1j * omega * wire


def first_system(equation, **options):
    """What FiPy's solve() hands to SciPy."""
    from fipy.solvers.scipy import LinearLUSolver

    solver = LinearLUSolver()
    intercept(solver, "_solve", lambda: equation.solve(solver=solver, **options))
    return solver.matrix.matrix, solver.RHSvector


@system
def cahn_hilliard():
    """FiPy: a step of spinodal decomposition, with the phase and its potential coupled."""
    from fipy import CellVariable, DiffusionTerm, Grid2D, ImplicitSourceTerm, TransientTerm

    mesh = Grid2D(nx=300, ny=300, dx=0.25, dy=0.25)
    phi = CellVariable(
        mesh=mesh, value=0.5 + 0.45 * np.tanh(smooth_noise((300, 300), 6, 0)).ravel()
    )
    psi = CellVariable(mesh=mesh)
    slope, curvature = phi * (1 - phi) * (1 - 2 * phi), 1 - 6 * phi * (1 - phi)
    flow = TransientTerm(var=phi) == DiffusionTerm(coeff=1.0, var=psi)
    potential = ImplicitSourceTerm(coeff=1.0, var=psi) == (
        ImplicitSourceTerm(coeff=curvature, var=phi)
        - curvature * phi
        + slope
        - DiffusionTerm(coeff=1.0, var=phi)
    )
    return first_system(flow & potential, dt=5.0)


@system
def aquifer_plume():
    """FiPy: the steady plume of a decaying solute in a flat aquifer of uneven dispersion,
    in 3-D.
    """
    from fipy import CellVariable, DiffusionTerm, Grid3D, ImplicitSourceTerm, PowerLawConvectionTerm

    mesh = Grid3D(nx=140, ny=90, nz=10, dx=5.0, dy=5.0, dz=1.0)
    solute = CellVariable(mesh=mesh)
    solute.constrain(0.0, mesh.facesLeft | mesh.facesRight)
    dispersion = CellVariable(mesh=mesh, value=np.exp(smooth_noise((10, 90, 140), 3, 0)).ravel())
    x, y, z = mesh.cellCenters.value
    leak = CellVariable(mesh=mesh, value=1e-3 * ((np.hypot(x - 100, y - 200) < 20) & (z > 8)))
    equation = PowerLawConvectionTerm(coeff=[[0.3], [0.05], [0.0]]) + ImplicitSourceTerm(
        coeff=1e-4
    ) == (DiffusionTerm(coeff=dispersion.harmonicFaceValue) + leak)
    return first_system(equation, var=solute)


@system
def wave_packet():
    """findiff: a long Crank-Nicolson step for a quantum particle at a double slit; fourth order,
    complex.
    """
    from findiff import Diff

    x, y = np.meshgrid(np.linspace(-10, 10, 400), np.linspace(-7.5, 7.5, 300), indexing="ij")
    laplacian = Diff(0, 20 / 399, acc=4) ** 2 + Diff(1, 15 / 299, acc=4) ** 2
    wall = 200.0 * ((abs(x) < 0.2) & (abs(abs(y) - 1) > 0.3))
    inside = np.flatnonzero(np.pad(np.ones((398, 298)), 1))
    H = sp.csr_matrix(-laplacian.matrix(x.shape) / 2 + sp.diags(wall.ravel()))[inside][:, inside]
    packet = np.exp(-((x + 4) ** 2 + y**2) / 2 + 3j * x).ravel()[inside]
    return sp.eye(len(inside)) + 0.05j * H, packet - 0.05j * H @ packet
