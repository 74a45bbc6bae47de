"""Eigenpairs by LAPACK, on the one part that gathers the matrices. Costs are rough nanoseconds."""

from contextlib import suppress

import numpy as np
import scipy.linalg

from ...errors import InputError
from ...operators.central import Central, gathered_array
from ...operators.vector import Vector
from .accuracy import TINY
from .pencil import Pencil
from .request import EigenRequest

Array = np.ndarray
# LAPACK's time for all the pairs, over n³.
_TIME_CUBED = 0.2
# The n × n arrays that are held at once.
_SQUARES = 8
# Eigenvalues below this share of the largest are zeros with rounding errors.
_ZERO = 1e-14
# Values are apart if their gap is this many times what a residual shows of the other's vector.
_APART = 1e6
# If K + sM is not definite, s is tried this many times larger.
_FURTHER = 100


def lapack_cost(n: int) -> float:
    return _TIME_CUBED * n**3


def fits(n: int, request: EigenRequest) -> bool:
    return _SQUARES * n * n * request.wide.itemsize <= request.process_room


def dense_pairs(pencil: Pencil, request: EigenRequest) -> tuple[Array, Vector]:
    """The wanted values, and their vectors as columns."""
    k, central = request.wanted.k, Central(pencil.map, pencil.dtype, None)
    K = gathered_array(pencil.K, pencil.dtype)
    M = None if pencil.M is None else gathered_array(pencil.M, pencil.dtype)
    free: Array = central.gather(pencil.free) if pencil.free else np.ones(len(K), np.bool_)
    values, whole = np.full(k, np.nan), np.zeros((len(K), k), pencil.dtype)
    if len(K):
        with suppress(np.linalg.LinAlgError):
            if not free.all():
                K, M = K[free][:, free], None if M is None else M[free][:, free]
            spectrum, vectors = _spectrum(K, M, pencil, request)
            merit = request.wanted.merit(_transformed(spectrum, pencil, request))
            kept = np.argsort(-merit, kind="stable")[:k]
            values[: len(kept)], whole[free, : len(kept)] = _refined(K, M, spectrum, vectors, kept)
    if np.isnan(values := pencil.comm.agreed(values)).any():
        raise InputError(f"k is {k}, but M has fewer independent rows")
    central.function, block = lambda _: whole, pencil.map.columns(pencil.dtype, k)
    central.apply(block.zeros(), block)
    return values, block


def _spectrum(
    K: Array, M: Array | None, pencil: Pencil, request: EigenRequest
) -> tuple[Array, Array]:
    if request.low or pencil.rank < len(K):
        # Mx = μ(K + sM)x allows a singular M, and keeps penalties from swamping small values.
        mass, rows = np.eye(len(K)) if M is None else M, pencil.rows
        least = rows.highest + (abs(request.sigma or 0) / pencil.unit if rows.penalties else 0)
        for shift in (least, _FURTHER * least):
            if (whitening := _whitening(K + shift * mass)) is not None:
                inverses, vectors = np.linalg.eigh(whitening.conj().T @ mass @ whitening)
                finite = inverses > _ZERO * inverses.max(initial=0)
                vectors = whitening @ vectors[:, finite] / np.sqrt(inverses[finite])
                if finite.sum() >= request.wanted.k:
                    return (vectors.conj() * (K @ vectors)).sum(axis=0).real, vectors
    return scipy.linalg.eigh(K, M)


def _whitening(B: Array) -> Array | None:
    """W with WᴴBW = I, whose columns span all but B's null space. None if B is indefinite."""
    scale = 1 / np.sqrt(abs(B.diagonal()) + (B.diagonal() == 0))
    values, vectors = np.linalg.eigh(B * scale * scale[:, None])
    kept = abs(values) > _ZERO * abs(values).max()
    if (values[kept] < 0).any():
        return None
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])


def _refined(
    K: Array, M: Array | None, spectrum: Array, vectors: Array, kept: Array
) -> tuple[Array, Array]:
    """LAPACK's errors are in proportion to the largest value. Each sweep takes from the kept
    vectors what their residuals show of all the others (Ogita and Aishima, 2018)."""
    x = vectors[:, kept]
    for last in (False, False, True):
        kx, mx = K @ x, x if M is None else M @ x
        squares = (x.conj() * mx).sum(axis=0).real
        values = (x.conj() * kx).sum(axis=0).real / squares
        if not last:
            along, gaps = vectors.conj().T @ (kx - mx * values), values - spectrum[:, None]
            # Between values that nearly tie, the correction would only be noise.
            apart = abs(gaps) > _APART * abs(along)
            x = x + vectors @ np.divide(along, gaps, out=np.zeros_like(along), where=apart)
    # Each is made orthogonal to those of smaller values, whose errors do it the least harm.
    order = np.argsort(abs(values), kind="stable")
    lower = np.linalg.cholesky(x[:, order].conj().T @ mx[:, order])
    x[:, order] = x[:, order] @ np.linalg.inv(lower).conj().T
    return values, x


def _transformed(values: Array, pencil: Pencil, request: EigenRequest) -> Array:
    """The values that ``which`` ranks: with a shift, 1 / (λ - σ)."""
    if request.sigma is None:
        return values
    distances = values - request.sigma / pencil.unit
    return 1 / np.where(abs(distances) > TINY, distances, TINY)
