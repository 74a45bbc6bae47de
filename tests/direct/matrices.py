"""Seeded matrices with awkward patterns, and with pivots that are hard to find."""

import numpy as np
import scipy.sparse as sp

from tests.support import random_values


def mesh(*sides):
    A = sp.csr_array((1, 1))
    for n in sides:
        A = sp.kronsum(A, sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)))
    return sp.csr_array(A)


def scattered(rng, shape, per_row):
    rows = np.repeat(np.arange(shape[0]), per_row)
    columns = rng.integers(shape[1], size=len(rows))
    return sp.csr_array((rng.uniform(0.5, 1, len(rows)), (rows, columns)), shape)


def arrow(rng, n):
    A = sp.lil_array(sp.eye_array(n))
    A[[0, n // 2]] = 1
    return A


def tree(rng, n):
    children = np.arange(1, n)
    return sp.csr_array((np.ones(n - 1), (children, rng.integers(children))), (n, n))


PATTERNS = {
    "diagonal": lambda rng, n: sp.eye_array(n),
    "band": lambda rng, n: sp.diags_array([1.0] * 3, offsets=[-3, 0, 1], shape=(n, n)),
    "ring": lambda rng, n: sp.diags_array([1.0] * 4, offsets=[-3, 0, 1, n - 1], shape=(n, n)),
    "arrow": arrow,
    "tree": tree,
    "scattered": lambda rng, n: scattered(rng, (n, n), 4),
    "plane": lambda rng, n: mesh(n // 15, 15),
    "solid": lambda rng, n: mesh(n // 49, 7, 7),
    "islands": lambda rng, n: sp.block_diag([np.ones((k, k)) for k in (1, 2, 9, 33, 17, n // 2)]),
}
KINDS = "definite", "indefinite", "symmetric", "general", "shuffled"


def filled(rng, pattern, kind, dtype):
    """Random values in a pattern and on its diagonal. Only a definite one is dominant."""
    n = pattern.shape[0]
    A = sp.csr_array(abs(pattern) + sp.eye_array(n)).astype(dtype)
    A.data = random_values(rng, A.nnz, dtype)
    if kind in ("general", "shuffled"):
        A = A + 0.5 * sp.eye_array(n)
        return sp.csr_array(A[rng.permutation(n)] if kind == "shuffled" else A)
    A = A + (A.T if kind == "symmetric" else A.conj().T)
    if kind == "definite":
        A = A + sp.diags_array(1.01 * abs(A).sum(axis=1) + abs(A.diagonal()))
    return sp.csr_array(A)


def saddle(rng, n, barrier=0, regularised=0.0):
    """A barrier term that spans so many orders of magnitude, and constraints of full rank."""
    m = n // 3
    H = sp.diags_array(10.0 ** rng.uniform(-barrier / 2, barrier / 2, n - m))
    H = H if barrier else mesh((n - m) // 20, 20)
    B = scattered(rng, (m, H.shape[0]), 2) / 4 + sp.eye_array(m, H.shape[0])
    return sp.block_array([[H, B.T], [B, -regularised * sp.eye_array(m)]])


def bipartite(rng, n):
    B = mesh(n // 40, 20) + scattered(rng, (n // 40 * 20,) * 2, 1)
    return sp.block_array([[None, B], [B.T, None]])


def in_units(rng, A, symmetric):
    rows, columns = (sp.diags_array(10.0 ** rng.uniform(-9, 9, A.shape[0])) for _ in range(2))
    return rows @ A @ (rows if symmetric else columns)


def shuffled(rng, A):
    return sp.csr_array(A)[rng.permutation(A.shape[0])]


def shifted(n, shift):
    A = mesh(n // 30, 30)
    return A - shift * sp.eye_array(A.shape[0])


def growing(n):
    """Blocks of Wilkinson's matrix, on which partial pivoting doubles the entries at each step."""
    W = np.eye(40) - np.tri(40, k=-1)
    W[:, -1] = 1
    return sp.block_diag([W] * (n // 40))


def circuit(rng, n):
    """Modified nodal analysis, with voltage sources and controlled sources."""
    G = mesh(n // 30, 25)
    sources = sp.eye_array(G.shape[0], format="csr")[::7]
    gain = 50 * scattered(rng, G.shape, 1) * (rng.random((G.shape[0], 1)) < 0.1)
    return sp.block_array([[G + gain, sources.T], [sources, None]])


HARD = {
    "saddle": saddle,
    "interior point": lambda rng, n: saddle(rng, n, 16),
    "regularised": lambda rng, n: saddle(rng, n, 8, 1e-12),
    "saddle in units": lambda rng, n: in_units(rng, saddle(rng, n), True),
    "saddle with rows in units": lambda rng, n: in_units(rng, saddle(rng, n), False),
    "shuffled saddle": lambda rng, n: shuffled(rng, saddle(rng, n)),
    "bipartite": bipartite,
    "shifted": lambda rng, n: shifted(n, 1.37),
    "tiny diagonal": lambda rng, n: shifted(n, 4 - 1e-9) + 0.1 * sp.eye_array(n // 30 * 30, k=30),
    "small diagonal": lambda rng, n: shifted(n, 3.98),
    "skew": lambda rng, n: (B := sp.triu(bipartite(rng, n))) - B.T,
    "shuffled mesh": lambda rng, n: shuffled(rng, mesh(n // 30, 30)),
    "cycle": lambda rng, n: sp.eye_array(n, k=1) + sp.eye_array(n, k=1 - n),
    "growing": lambda rng, n: growing(n),
    "circuit": circuit,
    "damped waves": lambda rng, n: shifted(n, 3.9 + 1e-3j),
    "tiny": lambda rng, n: 1e-200 * shifted(n, 1.37),
    "huge": lambda rng, n: 1e200 * saddle(rng, n),
}


def backward_error(A, x, b):
    """The largest share by which an equation must change for x to be exact."""
    x, b = x.reshape(len(x), -1), b.reshape(len(b), -1)
    reach = abs(A).sum(axis=1).reshape(-1, 1) * abs(x).max(axis=0)
    return (abs(b - A @ x) / (reach + abs(b))).max()
