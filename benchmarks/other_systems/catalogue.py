"""The register of systems, and the tools that several of them share."""

from unittest import mock

import numpy as np
import scipy.sparse as sp

SYSTEMS = {}


def system(function):
    """Register a function, so that it returns a CSR matrix and a flat vector."""

    def build():
        A, b = function()
        return sp.csr_matrix(A), np.asarray(b).ravel()

    build.__doc__ = function.__doc__
    SYSTEMS[function.__name__] = build
    return build


def intercept(owner, solver, run):
    """Call run(), and return the arguments of its first call to owner.solver, which is not made."""

    class Caught(BaseException):
        pass

    def catch(*arguments, **options):
        raise Caught(*arguments)

    with mock.patch.object(owner, solver, catch):
        try:
            run()
        except Caught as caught:
            return caught.args
    raise RuntimeError(f"{solver} was never called")


def incidence(tails, heads, nodes):
    """The edge-by-node matrix with 1 at each edge's tail and -1 at its head."""
    edges = np.arange(len(tails))
    signs = np.repeat([1.0, -1.0], len(edges))
    return sp.csr_matrix(
        (signs, (np.r_[edges, edges], np.r_[tails, heads])), shape=(len(edges), nodes)
    )


def neighbours(index, axis):
    """The pairs of entries of an array that are adjacent along an axis."""
    return np.delete(index, -1, axis).ravel(), np.delete(index, 0, axis).ravel()


def lattice(index):
    """The pairs of entries of an array that are adjacent along any axis."""
    return np.hstack([neighbours(index, axis) for axis in range(index.ndim)])


def smooth_noise(shape, width, seed):
    """A Gaussian random field of unit variance."""
    from scipy.ndimage import gaussian_filter

    field = gaussian_filter(np.random.default_rng(seed).standard_normal(shape), width)
    return field / field.std()


def scattered_mesh(side, seed):
    """A Delaunay mesh of the unit square, on about side² jittered points in no order."""
    from scipy.spatial import Delaunay
    from skfem import MeshTri

    rng = np.random.default_rng(seed)
    points = np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * 2), axis=-1)
    points[1:-1, 1:-1] += rng.uniform(-0.4, 0.4, (side - 2, side - 2, 2)) / side
    points = rng.permutation(points.reshape(-1, 2))
    return MeshTri(points.T.copy(), Delaunay(points).simplices.T.copy())
