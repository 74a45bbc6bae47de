"""Optimisation, statistics and graphs."""

import numpy as np
import scipy.sparse as sp

from .catalogue import incidence, lattice, smooth_noise, system


@system
def interior_point():
    """With SciPy alone: the KKT system of a minimum-cost flow LP, once a primal-dual method's z/x
    spans 12 orders.
    """
    from scipy.sparse.linalg import splu

    rng = np.random.default_rng(0)
    tails, heads = lattice(np.arange(200**2).reshape(200, 200))
    A = incidence(np.r_[tails, heads], np.r_[heads, tails], 200**2).T.tocsr()[1:]
    supply, cost = rng.standard_normal(A.shape[0]), rng.uniform(1, 10, A.shape[1])
    x, y, z = np.ones(A.shape[1]), np.zeros(A.shape[0]), cost.copy()

    def stride(v, dv):
        return 0.95 / max(0.95, (-dv / v).max())

    while True:
        barrier, target = z / x, 0.2 * (x @ z) / len(x)
        dual, primal = cost - A.T @ y - target / x, supply - A @ x
        if barrier.max() > 1e12 * barrier.min():
            return sp.bmat([[sp.diags(-barrier), A.T], [A, None]]), np.r_[dual, primal]
        normal = splu((A @ sp.diags(1 / barrier) @ A.T).tocsc(), "MMD_AT_PLUS_A", 0.0)
        dy = normal.solve(primal + A @ (dual / barrier))
        dx = (A.T @ dy - dual) / barrier
        dz = target / x - z - barrier * dx
        x, y, z = x + stride(x, dx) * dx, y + stride(z, dz) * dy, z + stride(z, dz) * dz


@system
def space_time_gmrf():
    """With SciPy alone, in INLA's form: the posterior precision of an AR(1) by Matern field, with
    five fixed effects.
    """
    from skfem import Basis, ElementTriP1, MeshTri
    from skfem.models import laplace, unit_load

    rng = np.random.default_rng(0)
    times, stations, rho, kappa = 24, 400, 0.9, 8**0.5 / 0.3
    basis = Basis(MeshTri.init_tensor(*[np.linspace(-0.2, 1.2, 45)] * 2), ElementTriP1())
    area = unit_load.assemble(basis)
    K = kappa**2 * sp.diags(area) + laplace.assemble(basis)
    space = K @ sp.diags(1 / area) @ K / (4 * np.pi * kappa**2)
    ar1 = sp.diags(
        [-rho, np.r_[1, np.full(times - 2, 1 + rho**2), 1], -rho], [-1, 0, 1], (times, times)
    )
    prior = sp.block_diag([sp.kron(ar1 / (1 - rho**2), space, "csr"), 1e-3 * sp.eye(5)])
    covariates = rng.normal([1, 500, 12, 0, 0], [0, 300, 8, 1, 1], (times * stations, 5))
    field = sp.kron(sp.eye(times), basis.probes(rng.random((2, stations))), "csr")
    design = sp.hstack([field, sp.csr_matrix(covariates)])
    truth = np.r_[smooth_noise((times, 45, 45), 3, 1).ravel(), 3, -0.002, 0.05, 0.3, 0]
    observed = design @ truth + 0.2 * rng.standard_normal(times * stations)
    return prior + 25 * design.T @ design, 25 * design.T @ observed


@system
def whittaker():
    """With SciPy alone: a step of asymmetric least squares for the baseline of a million-point
    signal; five diagonals.
    """
    n = 1_000_000
    baseline = 100 + 10 * np.sin(np.arange(n) / 2e4)
    peaks = 50 * np.maximum(smooth_noise(n, 60, 0) - 1, 0) ** 2
    signal = baseline + peaks + np.random.default_rng(1).standard_normal(n)
    weights = np.where(signal > baseline - 1, 0.01, 0.99)
    D = sp.diags([1.0, -2.0, 1.0], [0, 1, 2], (n - 2, n))
    return sp.diags(weights) + 1e7 * D.T @ D, weights * signal


@system
def power_law_graph():
    """NetworkX: label spreading by the regularised Laplacian of a clustered power-law graph."""
    import networkx

    rng = np.random.default_rng(0)
    n = 300_000
    L = networkx.laplacian_matrix(networkx.powerlaw_cluster_graph(n, 4, 0.3, seed=0))
    return L + 1e-3 * sp.eye(n), rng.choice([-1.0, 0.0, 1.0], n, p=[0.004, 0.99, 0.006])


@system
def tandem_queues():
    """With SciPy alone: the stationary law of three queues in line, with one balance replaced by
    the sum.
    """
    states = np.arange(81 * 61 * 16).reshape(81, 61, 16)
    moves = [
        (states[:-1], states[1:], 1.0),
        (states[1:, :-1], states[:-1, 1:], 1.05),
        (states[:, 1:, :-1], states[:, :-1, 1:], 1.04),
        (states[:, :, 1:], states[:, :, :-1], 1.2),
    ]
    rates = sum(
        sp.csr_matrix((np.full(old.size, rate), (new.ravel(), old.ravel())), (states.size,) * 2)
        for old, new, rate in moves
    )
    balance = rates - sp.diags(np.asarray(rates.sum(0)).ravel())
    return sp.vstack([balance[:-1], np.ones((1, states.size))]), np.eye(
        1, states.size, states.size - 1
    )
