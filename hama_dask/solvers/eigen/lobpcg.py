"""Block LOBPCG (Knyazev, 2001) for Kx = λMx.

A step finds the best vectors X in the span of the last ones, their preconditioned residuals W,
and the last changes P. As in Duersch, Shao, Yang and Gu (2018), P is made orthonormal to X in the
small space, and vectors that have converged stay in X but add nothing to W and P.

We depart from them in keeping no images of X and P under K and M. For a sparse matrix, forming KX
afresh costs no more than updating it, the residuals are always true, and a third of the memory is
saved. A few *guard* vectors beyond the k that are wanted keep the k-th apart from the rest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...errors import InputError
from ...kernels.vector.basis import as_columns
from ...kernels.vector.columns import mix, products, take_columns
from ...operators.composed import Diagonal
from ...operators.journal import Journal, State
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Reason
from .accuracy import LOOSE, TIGHT, Accuracy, Pairs, worst
from .pencil import Pencil
from .request import Wanted, block_width, whole_groups
from .sensitivity import ROUNDING

Array = np.ndarray
# W is orthogonalised in the small space alone, unless that loses more than this share of it.
_INDEPENDENT = 1e-5
# The growth of errors in the projected matrices at which they are computed afresh.
_GROWTH = 1e4
# Guards are improved until their residuals are this share of their values. They need only be near.
_GUARDED = 1e-2
# Steps without progress, after which a residual near the rounding errors will do.
_SETTLED = 8
# Rounding errors are estimated again once in so many steps.
_REVIEW = 6
# Progress is a fall by this much of the sum of the logarithms of the residuals.
_PROGRESS = 0.5
# Given start vectors keep this share of random ones, in case they are not independent.
_TRACE = 1e-13


@dataclass
class _SavedBlock(State):
    #: X, one vector a row.
    block: Vector


def starting_block(journal: Journal, pencil: Pencil, wanted: Wanted, v0: Vector | None) -> Vector:
    """That of a checkpoint, or else random columns after those of ``v0``, which has one a row."""
    if saved := journal.resume(_SavedBlock):
        return pencil.map.make(as_columns, saved.block)
    pencil.soften_penalties(block := pencil.random(block_width(wanted.k), wanted.seed))
    if v0 is not None:
        given = pencil.map.make(lambda rows: as_columns(np.atleast_2d(rows)[: wanted.k]), v0)
        pencil.soften_penalties(given)
        sizes, noise = (pencil.comm.largest(_column_sizes, x) for x in (given, block))
        for own, columns in zip(block, given, strict=True):
            own[:, : len(sizes)] *= _TRACE / noise[: len(sizes)]
            own[:, : len(sizes)] += columns / np.where(sizes > 0, sizes, 1)
    return block


def _column_sizes(block: Array) -> Array:
    return abs(block).max(axis=0, initial=0)


def _neediest(shortfalls: Array) -> Array:
    """The columns that miss their tolerance, and the next worst to fill a group."""
    return np.sort(np.argsort(-shortfalls)[: whole_groups(int((shortfalls > 1).sum()))])


class Lobpcg:
    def __init__(self, journal: Journal, accuracy: Accuracy, k: int, start: Vector) -> None:
        """``start`` has the wanted vectors and the guards, as columns."""
        self.journal, self.accuracy, self.k = journal, accuracy, k
        self.pencil = pencil = accuracy.pencil
        self.comm, self.width = pencil.comm, start[0].shape[1]
        #: X, P and W side by side. The first ``held`` columns are X and P.
        self.basis, self.held = pencil.map.columns(pencil.dtype, 3 * self.width), 0
        self._work = [start, start.zeros(), start.zeros()]
        #: K and M, projected onto the basis.
        self.projected = np.zeros((2, 3 * self.width, 3 * self.width), pencil.dtype)
        self.values = np.zeros(self.width)
        self._lengths, self._terms = np.ones((4, self.width)), np.zeros((2, self.width))
        self._active = np.arange(self.width)
        #: How far the errors in ``projected`` may have grown, since P's part was last computed.
        self._growth = 1.0
        self._advance(start)

    def columns(self, first: int, last: int) -> Vector:
        return self.basis.rows(np.s_[:, first:last])

    def _work_block(self, number: int, width: int) -> Vector:
        """One of the three work blocks, as a contiguous block of this width."""
        own = self._work[number]
        return own.map.make(lambda b: b.reshape(-1)[: len(b) * width].reshape(-1, width), own)

    def _taken(self, block: Vector, columns: Array, number: int) -> Vector:
        self.comm.each(take_columns, block, columns, room := self._work_block(number, len(columns)))
        return room

    def run(self, T: LinOp, until: float, patience: float, bound: float) -> Reason:
        """Iterate with the preconditioner T until the history has this length.

        It stalls after ``patience`` steps without progress, and stops at a value below ``bound``.
        """
        best, idle, k = math.inf, 0, self.k
        while True:
            floor, measured = TIGHT if idle < _SETTLED else LOOSE, self._active
            if self._growth > _GROWTH:
                self._refresh()
            r = self._measure(measured, not len(self.journal.history) % _REVIEW)
            shortfalls = self._shortfalls(floor)
            if shortfalls.max() <= 1 or idle == _SETTLED:
                r = self._measure(measured := np.arange(self.width), True)
                shortfalls = self._shortfalls(floor)
            if not np.isfinite(shortfalls).all():
                return Reason.NAN
            if self.values[0] < bound:
                return Reason.NOT_POSITIVE_DEFINITE
            if shortfalls.max() <= 1:
                return Reason.CONVERGED
            # Values may fall for many steps before the residuals follow.
            distance = np.log(np.maximum(shortfalls, 1)).sum()
            best, idle = (distance, 0) if distance < best - _PROGRESS else (best, idle + 1)
            if len(self.journal.history) >= until or idle > patience:
                return Reason.STALL if idle > patience else Reason.LIMIT
            self.journal.step(
                float(self._lengths[0, :k].max() * self.pencil.unit),
                _SavedBlock(self.basis.map.make(np.transpose, self.columns(0, self.width))),
            )
            needy = _neediest(shortfalls[measured])
            if not len(needy):  # Only vectors that were at rest need work.
                self._active = _neediest(shortfalls)
                continue
            self._active = measured[needy]
            r = r if len(needy) == len(measured) else self._taken(r, needy, 2)
            self._advance(self._preconditioned(T, r))

    def _preconditioned(self, T: LinOp, r: Vector) -> Vector:
        T.apply(r, w := self._work_block(0, r[0].shape[1]))
        if self.pencil.free is not None:
            Diagonal(w.map, self.pencil.free).apply(w, w)
        return w

    def _measure(self, columns: Array, thorough: bool) -> Vector:
        """The residuals of these columns of X. If ``thorough``, their rounding errors are estimated
        again, and their projections rid of those that they have gathered."""
        if thorough:
            x = self._taken(self.basis, columns, 0)
            self._terms[:, columns] = self.accuracy.terms(
                x, self._work_block(1, len(columns)), self.values[columns]
            )
        kx, mx = self._project(self._taken(self.basis, columns, 0), columns, self.held * thorough)
        stiffness, mass = self.projected[:, columns, columns].real
        self.values[columns] = stiffness / mass
        self._lengths[:, columns] = self.accuracy.lengths(kx, mx, self.values[columns])
        return kx

    def _refresh(self) -> None:
        """Project K and M onto X and P afresh."""
        for columns in np.split(np.arange(self.held), [self.width]):
            if len(columns):
                self._project(self._taken(self.basis, columns, 0), columns, self.held)
        self._growth = 1.0

    def _project(self, x: Vector, columns: Array, size: int) -> tuple[Vector, Vector]:
        """Kx and Mx for a copy of these columns of the basis. Fills in their products with the
        first ``size`` columns in ``projected``."""
        self.pencil.K.apply(x, kx := self._work_block(1, len(columns)))
        mx = self.pencil.mass_times(x, self._work_block(2, len(columns)))
        if size:
            found = self.comm.total(products, self.columns(0, size), kx, mx)
            self.projected[:, columns, :size] = found.conj().transpose(0, 2, 1)
            self.projected[:, :size, columns] = found
        return kx, mx

    def _allowed(self, floor: float) -> Array:
        return self.accuracy.tolerances(self.values, self._lengths, self._terms, floor)

    def _shortfalls(self, floor: float) -> Array:
        """Each residual over its tolerance."""
        allowed, k = self._allowed(floor), self.k
        guarded = _GUARDED * abs(self.values).max() * self._lengths[1::2, k:]
        allowed[:, k:] = np.maximum(self._allowed(LOOSE)[:, k:], guarded)
        return (self._lengths[::2] / allowed).max(axis=0)

    def _advance(self, w: Vector) -> None:
        """Add w to the basis, and replace X and P."""
        held, size = self.held, self.held + w[0].shape[1]
        for last in (False, False, True):
            self.comm.each(np.copyto, self.columns(held, size), w)
            self._project(w, np.arange(held, size), size)
            if not np.isfinite(self.projected[:, :size, :size]).all():
                self.values[:] = np.nan
                return
            whitening, shares = self._agreed(_whitening, self.projected[1, :size, :size], held)
            if last or shares[held:].min() >= _INDEPENDENT:
                break
            self.comm.each(mix, self.columns(0, size), whitening[:, held:], w)
        whitening = whitening[:, shares >= _INDEPENDENT]
        if whitening.shape[1] < self.width:
            raise InputError(
                f"M has fewer than {self.width} independent rows, or is not positive semidefinite"
            )
        mixing, _ = self._agreed(self._next, whitening)
        self.held = mixing.shape[1]
        growth = np.linalg.norm(mixing[:held], 2) ** 2 if held else 1.0
        self._growth *= self.comm.largest(float, growth)
        self.comm.each(mix, self.columns(0, size), mixing, self.columns(0, self.held))
        projected = mixing.conj().T @ self.projected[:, :size, :size] @ mixing
        self.projected[:, : self.held, : self.held] = self.comm.agreed(projected)
        self.values = self.projected[0].diagonal()[: self.width].real.copy()

    def _agreed(self, function: Callable[..., tuple[Array, Array]], *given: object) -> list[Array]:
        """The first peer's result of ``function``, since another processor may round otherwise."""
        found = self.comm.agreed(np.vstack(function(*given)))
        return [found[:-1], found[-1].real]

    def _next(self, whitening: Array) -> tuple[Array, Array]:
        """The next X and P, as combinations of the basis."""
        size, m = len(whitening), self.width
        stiffness = whitening.conj().T @ self.projected[0, :size, :size] @ whitening
        vectors = np.linalg.eigh((stiffness + stiffness.conj().T) / 2)[1]
        chosen, others = vectors[:, :m], vectors[:, m:]
        # The first columns of ``whitening`` span the last X.
        changes = np.linalg.qr(others[m:].conj().T @ chosen[m:, self._active])[0]
        mixing = whitening @ np.hstack([chosen, others @ changes])
        return mixing, np.zeros(mixing.shape[1])

    def pairs(self, reason: Reason) -> Pairs:
        k = self.k
        found = worst(self._lengths[:, :k], self._allowed(LOOSE)[:, :k])
        return Pairs(reason, self.values[:k], self.columns(0, k).copy(), *found)


def _whitening(gram: Array, held: int) -> tuple[Array, Array]:
    """Orthonormal combinations of a basis with this Gram matrix, of which the first ``held`` use
    only as many of its vectors. Also the squared share of each that survived the cancellation."""
    size, old, new = len(gram), slice(held), slice(held, None)
    whitening = np.zeros((size, size), gram.dtype)
    whitening[old, old] = inverse = np.linalg.inv(np.linalg.cholesky(gram[old, old])).conj().T
    overlap = inverse.conj().T @ gram[old, new]
    squares = gram[new, new].diagonal().real
    scale = np.where(squares > 0, squares, np.inf) ** -0.5
    rest = (gram[new, new] - overlap.conj().T @ overlap) * scale * scale[:, None]
    shares, axes = np.linalg.eigh(rest)
    whitening[new, new] = scale[:, None] * axes / np.sqrt(np.maximum(shares, ROUNDING))
    whitening[old, new] = -inverse @ overlap @ whitening[new, new]
    return whitening, np.concatenate([np.ones(held), shares])
