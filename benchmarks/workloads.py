"""The sparse workloads, as SciPy matrices. ``scale`` multiplies their rows, roughly."""

import os
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import Delaunay

import hama_dask as hd


def stencil(scale=1.0, side=160):
    """7-point Poisson."""
    return hd.gallery.poisson((round(side * scale ** (1 / 3)),) * 3).compute()


def small(scale=1.0):
    return stencil(scale, side=46)


def mesh(scale=1.0):
    """A 27-point graph Laplacian with random symmetric weights."""
    side = round(100 * scale ** (1 / 3))
    line = sp.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side), format="csr")
    return _laplacian(sp.kron(sp.kron(line, line, "csr"), line, "csr"))


def shuffled(scale=1.0):
    """The mesh, numbered at random."""
    matrix = mesh(scale)
    return _permuted(matrix, np.random.default_rng(1).permutation(matrix.shape[0]))


def power_law(scale=1.0):
    """R-MAT with shuffled ids and equal values, scaled so that x ← Bx + c converges."""
    matrix = hd.gallery.rmat(21 + round(np.log2(scale))).compute()
    matrix = _permuted(matrix, np.random.default_rng(1).permutation(matrix.shape[0]))
    matrix.data = np.full(matrix.nnz, 0.85 / _spectral_radius(matrix))
    return matrix


def tetrahedra(scale=1.0):
    """A Laplacian on the Delaunay mesh of random points, in reverse Cuthill-McKee order."""
    count = round(600_000 * scale)
    cells = Delaunay(np.random.default_rng(2).random((count, 3))).simplices
    i, j = cells[:, [0, 0, 0, 1, 1, 2]].ravel(), cells[:, [1, 2, 3, 2, 3, 3]].ravel()
    edges = sp.csr_array((np.ones(len(i), bool), (i, j)), (count, count))
    matrix = _laplacian(edges + edges.T)
    return _permuted(matrix, reverse_cuthill_mckee(matrix, symmetric_mode=True))


def non_symmetric(scale=1.0):
    """5 to 35 entries a row at random within a band, with random values."""
    rng, size = np.random.default_rng(3), round(1_000_000 * scale)
    rows = np.repeat(np.arange(size, dtype=np.int32), rng.integers(5, 36, size))
    columns = (rows + rng.normal(0, 2000, len(rows)).astype(np.int32)).clip(0, size - 1)
    matrix = sp.csr_array((rng.random(len(rows)), (rows, columns)), (size, size))
    return matrix * (0.85 / _spectral_radius(matrix))


def elasticity(scale=1.0):
    """Three unknowns at each point of a 27-point mesh, all coupled."""
    return _laplacian(sp.kron(mesh(scale / 12) != 0, np.ones((3, 3), bool), "csr"))


def plane(scale=1.0):
    """A five-point Laplacian with random weights, on a long rectangle with holes."""
    grid = hd.gallery.poisson((round(1100 * scale), 2700)).compute()
    kept = np.flatnonzero(np.random.default_rng(4).random(grid.shape[0]) > 0.02)
    return _laplacian(grid[kept][:, kept])


def _laplacian(pattern):
    weights = sp.triu(pattern, 1, "csr").astype(np.float64)
    weights.data = np.random.default_rng(0).uniform(0.5, 1.5, weights.nnz)
    weights = weights + weights.T
    return (sp.diags_array(weights.sum(axis=1) + 0.001) - weights).tocsr()


def _permuted(matrix, order):
    matrix = matrix[order][:, order]
    matrix.sort_indices()
    return matrix


def _spectral_radius(matrix):
    x, ones = np.ones(matrix.shape[0]), abs(matrix).astype(np.float64)
    for _ in range(6):
        x = ones @ (x / np.linalg.norm(x))
    return np.linalg.norm(x)


#: Those that CG solves, and those for x ← Bx + c.
DEFINITE = {f.__name__: f for f in (stencil, mesh, shuffled, tetrahedra, elasticity, plane, small)}
GENERAL = {"power-law": power_law, "non-symmetric": non_symmetric}
ALL = DEFINITE | GENERAL


def load(name, scale=1.0):
    """A workload; kept between runs in the folder $HAMA_BENCH_CACHE, if that is set."""
    folder = os.environ.get("HAMA_BENCH_CACHE")
    path = Path(folder or "", f"{name}-{scale}.npz")
    if folder and path.exists():
        return sp.load_npz(path)
    matrix = ALL[name](scale)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    if folder:
        sp.save_npz(path, matrix, compressed=False)
    return matrix
