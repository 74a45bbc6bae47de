"""Physics and engineering without a mesh."""

import numpy as np
import scipy.sparse as sp

from .catalogue import incidence, intercept, lattice, neighbours, system


@system
def liouvillian():
    """QuTiP: the steady state of a driven cavity that cools a mechanical oscillator; complex, one
    trace row.
    """
    import qutip
    import scipy.sparse.linalg

    light, motion = qutip.destroy(4) & qutip.qeye(60), qutip.qeye(4) & qutip.destroy(60)
    photons = light.dag() * light
    H = (
        0.43 * photons
        + motion.dag() * motion
        + 0.24 * (motion + motion.dag()) * photons
        + 0.1 * (light + light.dag())
    )
    losses = [0.3**0.5 * light, (1e-4 * 11) ** 0.5 * motion, (1e-4 * 10) ** 0.5 * motion.dag()]
    return intercept(
        scipy.sparse.linalg, "spsolve", lambda: qutip.steadystate(H, losses, solver="spsolve")
    )


@system
def power_flow():
    """pandapower: the first Newton step for 16 copies of the 9241-bus PEGASE grid, joined by tie
    lines.
    """
    import pandapower
    from pandapower.networks import case9241pegase
    from pandapower.pypower import newtonpf
    from pandapower.toolbox import merge_nets

    rng = np.random.default_rng(0)
    net = case9241pegase()
    for _ in range(4):
        ends = rng.choice(np.flatnonzero(net.bus.vn_kv == 380), 20, replace=False)
        size = len(net.bus)
        net = merge_nets(net, net, validate=False, merge_results=False, net2_reindex_log_level=None)
        buses = net.bus.index
        pandapower.create_lines_from_parameters(
            net, buses[ends], buses[ends + size], 100.0, 0.03, 0.25, 14.0, 2.0
        )
    return intercept(newtonpf, "spsolve", lambda: pandapower.runpp(net, lightsim2grid=False))


@system
def circuit_mna():
    """With SciPy alone: modified nodal analysis of a chip's power grid, with voltage sources as its
    vias and pads.
    """
    rng = np.random.default_rng(0)
    index = np.arange(3 * 330 * 330).reshape(3, 330, 330)
    low, middle, top = index
    wires = [(neighbours(low, 1), 2.0), (neighbours(middle, 0), 0.4), (lattice(top), 0.02)]
    G = sp.csr_matrix((index.size,) * 2)
    for ends, ohms in wires:
        branch = incidence(*ends, index.size)
        G += branch.T @ sp.diags(1 / (ohms * rng.uniform(0.7, 1.3, branch.shape[0]))) @ branch
    below = np.r_[low[:, ::4].ravel(), middle[::6].ravel()]
    vias = incidence(below, below + low.size, index.size)
    pads = sp.eye(index.size, format="csr")[top[15::30, 15::30].ravel()]
    sources = sp.vstack([vias, pads])
    current = np.zeros(index.size)
    current[: low.size] = -rng.exponential(2e-4, low.size)
    b = np.r_[current, np.zeros(vias.shape[0]), np.full(pads.shape[0], 1.8)]
    return sp.bmat([[G, sources.T], [sources, None]]), b


def beam_stiffness(length, area, inertia):
    """Of a steel Euler-Bernoulli beam along x, for three moves and three turns at each end."""
    K, L = np.zeros((12, 12)), length
    spring = np.array([[1, -1], [-1, 1]]) / L
    bending = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]]) / L**3
    K[np.ix_([0, 6], [0, 6])] = 210e9 * area * spring
    K[np.ix_([3, 9], [3, 9])] = 81e9 * 2 * inertia * spring
    for unknowns, arm in ([1, 5, 7, 11], L), ([2, 4, 8, 10], -L):
        K[np.ix_(unknowns, unknowns)] = (
            210e9 * inertia * bending * np.outer(*[[1, arm, 1, arm]] * 2)
        )
    return K


@system
def steel_frame():
    """With SciPy alone: the space frame of a building of 30 by 16 bays and 20 storeys, in
    the wind.
    """
    return frame(31, 17, 21)


def frame(*sides):
    joints = np.arange(np.prod(sides)).reshape(sides)
    K = sp.csr_matrix((6 * joints.size,) * 2)
    for axis, member in enumerate([(6.0, 8e-3, 2e-4), (7.5, 1e-2, 3e-4), (3.5, 3e-2, 8e-4)]):
        turn = np.kron(np.eye(4), np.roll(np.eye(3), -axis, axis=0))
        local = sp.csr_matrix(turn.T @ beam_stiffness(*member) @ turn)
        ends = np.column_stack(neighbours(joints, axis))
        gather = sp.eye(K.shape[0], format="csr")[(6 * ends[..., None] + np.arange(6)).ravel()]
        K += gather.T @ sp.kron(sp.eye(len(ends)), local, "csr") @ gather
    loads = np.zeros((*joints.shape, 6))
    loads[..., 2], loads[:, 0, :, 1] = -2e5, 2e4
    free = (6 * joints[:, :, 1:, None] + np.arange(6)).ravel()
    return K[free][:, free], loads.ravel()[free]
