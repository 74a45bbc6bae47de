"""Sparse operands with random values, sized so that their squares have 6 to 25 million entries."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import Delaunay

import hama_dask as hd


def sparse_input(name, growth=1, seed=0):
    """A square ``csr_array``, with about ``growth`` times the usual rows."""
    rng = np.random.default_rng(seed)
    if name == "stencil":
        a = hd.gallery.poisson((100 * growth, 100, 100)).compute()
    elif name == "mesh":
        x, y = (
            sp.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(n, n)) for n in (60 * growth, 60)
        )
        a = sp.kron(x, sp.kron(y, y, "csr"), "csr")
    elif name == "triangles":
        corners = Delaunay(rng.random((300_000 * growth, 2))).simplices
        pairs = np.repeat(corners, 3, axis=1).ravel(), np.tile(corners, 3).ravel()
        a = sp.csr_array((np.ones(len(pairs[0])), pairs))
        order = reverse_cuthill_mckee(a, True)
        a = a[order][:, order].sorted_indices()
    elif name == "power-law":
        a = hd.gallery.rmat(15 + round(np.log2(growth)), 8, seed).compute()
    else:
        n = 300_000 * growth
        a = hd.random((n, n), 8 / n, seed).compute()
    a.data = rng.random(a.nnz)
    return a


def documents(count, skew, seed, words=50_000, length=30):
    """Rows of word weights. A word's frequency falls as its rank to the power ``skew``."""
    rng = np.random.default_rng(seed)
    frequency = np.arange(10, words + 10) ** -skew
    columns = rng.choice(words, count * length, p=frequency / frequency.sum()).astype(np.int32)
    rows = np.repeat(np.arange(count, dtype=np.int32), length)
    return sp.csr_array((rng.random(len(rows)), (rows, columns)), shape=(count, words))
