"""The definite meshes on which the direct solver is timed."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import dask
import numpy as np
import scipy.sparse as sp

import hama_dask as hd

from .. import systems
from ..harness import peak_memory

#: The unknowns of a mesh in two dimensions, and in three.
FLAT, SOLID = 500_000, 100_000


def square(n, rng):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(round(n**0.5),) * 2)
    return systems.System(sp.csr_array(sp.kronsum(line, line)))


def shuffled_triangles(n, rng):
    A = systems.triangles(n, rng).A
    order = rng.permutation(A.shape[0])
    return systems.System(A[order][:, order].sorted_indices())


MESHES = {
    "square": (square, FLAT),
    "triangles": (systems.triangles, FLAT),
    "shuffled": (shuffled_triangles, FLAT),
    "cube": (systems.poisson, SOLID),
    "tetrahedra": (systems.tetrahedra, SOLID),
    "elasticity": (systems.elasticity, SOLID),
}


def is_flat(name):
    return MESHES[name][1] == FLAT


@cache
def system(name, scale):
    build, size = MESHES[name]
    rng = np.random.default_rng(0)
    A = build(int(size * scale), rng).A
    return A, rng.standard_normal(A.shape[0])


def solved(A, b):
    return hd.factor(A).solve(b).compute()


def _peak_of_solve(A, b, settings):
    warm = square(40_000, None).A
    solved(warm, np.ones(warm.shape[0]))
    with dask.config.set(settings):
        return peak_memory(lambda: solved(A, b))[0]


def peak_of_solve(A, b, settings=None):
    """In a new process, whose heap has no room left over from earlier work."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_peak_of_solve, A, b, settings or {}).result()
