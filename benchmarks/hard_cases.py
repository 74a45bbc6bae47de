"""Seeded systems on which a small residual says little of the error.

Each is diffusion by finite volumes, with a contrast of 1e3 to 1e10.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu


class Case(NamedTuple):
    A: sp.csr_array
    b: np.ndarray
    #: Where to start.
    x0: np.ndarray | None = None
    #: A matrix for which the solver is first made, to be given A as new values.
    earlier: sp.csr_array | None = None


def diffusion(k, walls=1.0, faces=None):
    """For cells of conductivity k, with u = 1 beyond the first side and 0 beyond the last.

    ``walls`` multiplies the links to those sides, and ``faces(i, j)`` those between cells.
    """
    cell = np.arange(k.size).reshape(k.shape)
    i, j = (
        np.concatenate([np.delete(cell, end, axis).ravel() for axis in range(k.ndim)])
        for end in (-1, 0)
    )
    links = 2 / (1 / k.ravel()[i] + 1 / k.ravel()[j]) * (1 if faces is None else faces(i, j))
    W = sp.coo_array((links, (i, j)), (k.size,) * 2).tocsr()
    W = W + W.T
    diagonal, b = W.sum(axis=1), np.zeros(k.size, W.dtype)
    for side in 0, -1:
        diagonal[cell[side].ravel()] += 2 * walls * k[side].ravel()
    b[cell[0].ravel()] = 2 * walls * k[0].ravel()
    return sp.csr_array(sp.diags_array(diagonal) - W), b


def _shape(n, rng):
    dimensions = 2 if rng.random() < 0.75 else 3
    return (round(n ** (1 / dimensions)),) * dimensions


def _weak(rng):
    return 10 ** -rng.uniform(3, 10)


def _bands(shape, rng):
    """Numbers two to four bands across the flow from 1; the rest is 0."""
    count, bands = rng.integers(2, 5), np.zeros(shape, int)
    stretch = shape[0] // count
    for band in range(count):
        first = band * stretch + rng.integers(1, stretch // 2 + 1)
        bands[first : first + rng.integers(1, max(2, stretch // 3))] = band + 1
    return bands


def _distances(shape, rng):
    """From the nearest of a few points, in units of a radius that keeps most balls apart."""
    points = np.indices(shape).reshape(len(shape), -1).T / shape[0]
    centres = rng.uniform(0.15, 0.85, (rng.integers(2, 7), len(shape)))
    nearest = np.linalg.norm(points[:, None] - centres, axis=2).min(axis=1)
    return nearest.reshape(shape) / rng.uniform(0.08, 0.14)


def _rings(shape, rng):
    return abs(_distances(shape, rng) - 1) < 0.3


def seals(n, rng):
    return Case(*diffusion(np.where(_bands(_shape(n, rng), rng), _weak(rng), 1.0)))


def faults(n, rng):
    """Seals with no thickness, which leave no mark on the diagonal."""
    bands, weak = _bands(shape := _shape(n, rng), rng).ravel(), _weak(rng)
    return Case(*diffusion(np.ones(shape), faces=lambda i, j: weak ** (bands[i] != bands[j])))


def inclusions(n, rng):
    """Good conductors that float, or ordinary ones inside sealing shells."""
    shape, weak = _shape(n, rng), _weak(rng)
    floating = rng.random() < 0.5
    poor = _distances(shape, rng) > 1 if floating else _rings(shape, rng)
    return Case(*diffusion(np.where(poor, weak, 1.0)))


def weak_walls(n, rng):
    """Loads that balance, so that only the walls set the level."""
    A, b = diffusion(np.exp(rng.standard_normal(_shape(n, rng))), walls=_weak(rng))
    return Case(A, b + A @ rng.standard_normal(len(b)))


def complex_layers(n, rng):
    bands = _bands(_shape(n, rng), rng)
    return Case(*diffusion(np.where(bands, _weak(rng) * (1 + 1j), 1 + 1e-3j)))


def turned(n, rng):
    """A real system times a phase."""
    (A, b, _, _), phase = seals(n, rng), np.exp(2j * np.pi * rng.random())
    return Case(phase * A, phase * b)


def warm_start(n, rng):
    """One seal has become leakier since the answer from which it starts."""
    bands = _bands(_shape(n, rng), rng)
    k = np.where(bands, _weak(rng), 1.0)
    old = Reference(*diffusion(k)).exact
    return Case(*diffusion(k * np.where(bands == 1, 1 + 10 ** rng.uniform(-2, 1), 1)), old)


def time_step(n, rng):
    """A little heat on a large background."""
    K, _ = diffusion(np.ones(_shape(n, rng)), walls=0)
    A, u = sp.eye_array(K.shape[0]) + 10 ** rng.uniform(-2, 3) * K, np.full(K.shape[0], 300.0)
    heat = 10 ** rng.uniform(-5, -1) * (np.arange(len(u)) == rng.integers(len(u)))
    return Case(sp.csr_array(A), u + heat, u)


def new_values(n, rng):
    """Barriers appear in a uniform medium."""
    shape = _shape(n, rng)
    barriers = _rings(shape, rng) if rng.random() < 0.5 else _bands(shape, rng)
    A, b = diffusion(np.where(barriers, _weak(rng), 1.0))
    return Case(A, b, earlier=diffusion(np.ones(shape))[0])


KINDS = (
    seals, faults, inclusions, weak_walls, complex_layers, turned, warm_start, time_step, new_values
)  # fmt: skip


class Reference:
    """SuperLU's answer, refined with residuals in extended precision and in double precision."""

    def __init__(self, A, b):
        lu = splu(A.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        values = A.data.astype(np.result_type(A.dtype, np.longdouble))
        self.exact = refined = lu.solve(b)
        for _ in range(3):
            image = np.add.reduceat(values * self.exact[A.indices], A.indptr[:-1])
            self.exact = self.exact + lu.solve((b - image).astype(b.dtype))
            refined = refined + lu.solve(b - A @ refined)
        self._refined = refined

    def error(self, x):
        return abs(x - self.exact).max() / abs(self.exact).max()

    def allowed(self, x0):
        """1e-5, and 1e-3 of the change from x0; or 100 times the refined answer's error."""
        share = 1e-5 if x0 is None else min(1e-5, 1e-3 * self.error(x0))
        return max(share, 100 * self.error(self._refined))
