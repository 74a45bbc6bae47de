"""Least squares."""

from functools import partial
from typing import Any

from ..matrix import Matrix
from ..solvers.least_squares.lsqr import WIDTHS
from ..solvers.least_squares.minimise import minimise
from . import arguments
from .checkpoints import SystemCheckpoint
from .operands import Callback, linear_operand, require_adjoint, spare_bytes
from .result import Result, conclude
from .right_hand_side import PathOrUrl, RightHandSide
from .tall_least_squares import by_factoring, has_few_columns

# The widest blocks pay only with more entries than this for each row and column, or from disk.
_COSTLY = 100
# The default limit on steps is never below this.
_LEAST_STEPS = 1000
# Vectors as long as a column, and as long as a row: those that a solve holds beside b and x, and
# those that each further right-hand side adds, with its columns of the blocks.
_HELD, _FURTHER = (3, 8), (4, 10)
# The same for what must fit at the least.
_NEEDED = 1, 4


def lstsq(
    A: Any,
    b: Any,
    damp: float = 0,
    x0: Any = None,
    rtol: float | None = None,
    atol: float = 0,
    maxiter: int | None = None,
    check: bool = True,
    callback: Callback | None = None,
    checkpoint: PathOrUrl | None = None,
    *,
    storage_options: dict[str, Any] | None = None,
) -> Result:
    """Minimise ‖b - Ax‖² + damp²‖x‖², for a matrix of any shape and rank.

    A matrix with few columns is factored by QR in one pass, unless it is partitioned or you ask for
    steps with ``maxiter``, ``callback`` or ``checkpoint``. Otherwise LSQR runs.

    LSQR stops when r = b - Ax meets the tolerance of :func:`solve`, or when ‖Aᴴr‖ ≤ rtol·‖A‖·‖r‖
    with A's columns scaled to like lengths. With damping, A and r in these tests stand for
    [A; damp·I] and [b - Ax; -damp·x]. Of many minimisers it finds the one nearest to ``x0``, so by
    default the shortest. With no ``rtol``, both tests are taken to 1e-14, since nearly dependent
    columns show in them no sooner. Several columns of b share each pass over A.

    The other arguments are those of :func:`solve`. ``maxiter`` defaults to ten times the number
    of columns, but at least 1,000.

    Examples
    --------
    >>> import hama_dask as hd
    >>> hd.lstsq([[1, 0], [1, 1], [1, 2]], [0, 2, 1]).x.compute().round(8)
    array([0.5, 0.5])
    """
    damp = arguments.non_negative(damp, "damp")
    rhs = RightHandSide(matrix := linear_operand(A, False), b, "b", x0)
    require_adjoint(matrix, "lstsq")
    stopping = rhs.stopping(rtol, atol, maxiter, _LEAST_STEPS)
    steps_asked = any(option is not None for option in (maxiter, callback, checkpoint))
    if (
        isinstance(matrix, Matrix)
        and not steps_asked
        and has_few_columns(matrix, rhs.count, rhs.dtype)
    ):
        return by_factoring(matrix, rhs, damp, stopping, check)
    saved = SystemCheckpoint.at(checkpoint, f"lstsq, damp={damp!r}", "lsqr", storage_options)

    def vectors(long: int, short: int) -> float:
        return long + short * matrix.shape[1] / max(1, matrix.shape[0])

    operator = rhs.lay_out("least squares", False, vectors(*_NEEDED), stopping)
    room = spare_bytes(operator) - rhs.nbytes(vectors(*_HELD))
    each = rhs.nbytes(vectors(*_FURTHER)) - rhs.nbytes(0)
    costly = operator.streamed or operator.entries > _COSTLY * sum(matrix.shape)
    width = max(w for w in WIDTHS[: None if costly else -1] if w == 1 or w * each <= room)
    if (others := min(width, rhs.count) - 1) > 0:
        room -= others * each
    program = partial(minimise, damp, width, room, stopping)
    return conclude(rhs.run(operator, program, callback, saved), "lsqr", check)
