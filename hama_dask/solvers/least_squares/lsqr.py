"""LSQR (Paige and Saunders, 1982): minimise ‖b - Ax‖² + damp²‖x‖².

We bidiagonalise the stacked matrix [A; damp·I] itself, at the price of one more vector. Rotating
the damping away, as the paper does, would damp x - x0, so that no run could go on from another.
Columns are scaled inside each product, so x keeps the caller's units.

Several right-hand sides share each product and each message. Each has a ``Recurrence`` of its own,
and stops by itself.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from ...kernels.vector import lsqr as sweeps
from ...operators.vector import Vector
from ..stopping import Reason
from .problem import EPS, Problem, Start

Array = np.ndarray
#: The numbers of columns that advance together. Kernels are compiled for each, so there are few.
WIDTHS = 1, 4, 8, 16
# Columns are copied back to their problems this often, so that a checkpoint can keep them.
_STRETCH = 50
# Rows that are interleaved at a time, so that the block stays in cache from one column to the next.
_CACHED_ROWS = 4096


class Recurrence:
    """The scalars of one right-hand side. Its methods are the parts of a step, in order.

    Neither u nor v is ever normalised. Dividing by ``unit`` keeps their lengths near 1.
    """

    def __init__(self, problem: Problem, start: Start) -> None:
        self.problem, self.start, self.unit = problem, start, problem.norm
        self.alpha = self.rho_bar = start.alpha
        self.phi_bar = self.u_length = start.beta
        start.v.map.comm.each(np.divide, start.v, self.alpha, start.v)
        self.w = problem.scaling.of(start.v, start.v.zeros()).copy()
        self.v_length = self.w_length = 1.0
        #: Why it stopped, by its own estimates.
        self.claim: Reason | None = None

    def next_u(self) -> tuple[float, float]:
        """The weights of Av and of u in the next u."""
        return 1 / self.v_length / self.unit, -self.alpha / self.u_length / self.unit

    def next_v(self, u_squared: float) -> tuple[float, float]:
        """The weights of Aᴴu and of v in the next v."""
        self.u_length = math.sqrt(u_squared)
        beta = self.u_length * self.unit
        self.problem.norm = max(self.problem.norm, math.hypot(self.alpha, beta))
        return 1 / (self.u_length or 1) / self.unit, -beta / self.v_length / self.unit

    def rotate(self, v_squared: float) -> tuple[float, float, float]:
        """The step along w, and the weights of v and of w in the next w."""
        self.v_length = math.sqrt(v_squared)
        self.alpha, beta = self.v_length * self.unit, self.u_length * self.unit
        rho = math.hypot(self.rho_bar, beta) or 1.0
        cosine, sine = self.rho_bar / rho, beta / rho
        step = cosine * self.phi_bar / rho
        self.phi_bar, self.rho_bar = sine * self.phi_bar, -cosine * self.alpha
        # The image of w has length rho, and the next v is orthogonal to w.
        self.problem.inverse_norm = max(self.problem.inverse_norm, self.w_length / rho)
        self.w_length = math.hypot(1, self.w_length * (turn := sine * self.alpha / rho))
        return step, 1 / (self.v_length or 1), -turn

    def judge(self, v: Vector, column: int) -> None:
        """Record the step, and set ``claim`` if it is the last."""
        problem, gradient = self.problem, abs(self.rho_bar)
        residual = self.phi_bar / self.start.beta * self.start.objective
        self.claim = problem.verdict(problem.system.monitor.step(residual), residual)
        bound = min(problem.cosine, problem.aim) * problem.norm
        # Below rounding, further steps would only add to x what A does not see.
        if gradient <= EPS * problem.norm or (
            gradient <= bound
            and gradient * problem.scaling.lifted(_column(v, column), self.v_length) <= bound
        ):
            self.claim = Reason.CONVERGED
        if self.claim is Reason.CONVERGED:
            problem.aim = math.inf

    def vectors(self) -> list[Vector | None]:
        return [self.problem.system.x, self.start.v, self.w, self.start.top, self.start.bottom]


def lsqr(recurrences: list[Recurrence], pause: Callable[[], None]) -> list[Reason]:
    """Improve each x, for problems with one scaling, and give their claims.

    ``pause`` is called now and then, when each x is up to date.
    """
    while going := [own for own in recurrences if own.claim is None]:
        # Two columns alone cost less than a block of four.
        _advance(going[: WIDTHS[-1] if len(going) > 2 else 1], pause)
    return [own.claim for own in recurrences if own.claim]


def _advance(recurrences: list[Recurrence], pause: Callable[[], None]) -> None:
    """Take steps until so many have stopped that a narrower block holds the rest."""
    scaling, count = recurrences[0].problem.scaling, len(recurrences)
    A, comm, damp = scaling.columns.A, scaling.columns.A.comm, scaling.damp
    width = min(width for width in WIDTHS if width >= count)
    fewer, lanes = max(fewer for fewer in (0, *WIDTHS) if fewer < width), (0,) * width
    separate = list(zip(*(own.vectors() for own in recurrences), strict=True))
    blocks = [_side_by_side(vectors, width) for vectors in separate]
    x, v, w, top, bottom = blocks
    image, back, steps = top.zeros(), v.zeros(), 0
    going, direction = dict(enumerate(recurrences)), scaling.of(v, back)
    # A column that has stopped has weights of zero, which leave its x as it is.
    weights = np.zeros((3, width))
    (step, new, old), damps, ones = weights, np.full(width, damp), np.ones(width)
    while len(going) > fewer:
        A.apply(direction, image)
        for c, own in going.items():
            new[c], old[c] = own.next_u()
        squares = comm.total(sweeps.update, lanes, new, image, old, top)
        if damp:
            squares += comm.total(sweeps.update, lanes, damp * new, direction, old, bottom)
        A.apply_adjoint(top, back)
        if damp:
            comm.each(sweeps.update, lanes, damps, bottom, ones, back)
        for c, own in going.items():
            new[c], old[c] = own.next_v(squares[c])
        squares = comm.total(sweeps.update, lanes, new, scaling.of(back, back), old, v)
        for c, own in going.items():
            step[c], new[c], old[c] = own.rotate(squares[c])
        direction = scaling.of(v, back)
        comm.each(sweeps.move, lanes, step, new, direction, old, w, x)
        for c, own in list(going.items()):
            own.judge(v, c)
            if own.claim:
                weights[:, c] = 0
                del going[c]
        if (steps := steps + 1) % _STRETCH == 0:
            _copy_back(x, separate[0], range(count))
            pause()
    _copy_back(x, separate[0], range(count))
    for block, vectors in zip(blocks[1:], separate[1:], strict=True):
        _copy_back(block, vectors, going)
    pause()


def _side_by_side(vectors: tuple[Vector, ...], width: int) -> Vector:
    """As the first of ``width`` columns. A lone vector stands for itself."""
    if width == 1 or not vectors[0]:
        return vectors[0]
    block = vectors[0].map.columns(vectors[0].dtype, width)
    block.map.comm.each(_interleave, block, *vectors)
    return block


def _interleave(block: Array, *columns: Array) -> None:
    for first in range(0, len(block), _CACHED_ROWS):
        span = slice(first, first + _CACHED_ROWS)
        for c, column in enumerate(columns):
            block[span, c] = column[span]


def _column(block: Vector, column: int) -> Vector:
    return block if block[0].ndim == 1 else block.rows(np.s_[:, column])


def _copy_back(block: Vector, vectors: tuple[Vector, ...], columns: Iterable[int]) -> None:
    for c in columns if block is not vectors[0] else ():
        block.map.comm.each(np.copyto, vectors[c], _column(block, c))
