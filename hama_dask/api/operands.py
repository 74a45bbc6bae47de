"""What the entry points of resident methods share: laying a matrix out, and the budget."""

from collections.abc import Callable
from typing import Any

from ..blocks.budget import budget, require
from ..blocks.machine import process_count
from ..bsp.operator import Operator
from ..bsp.setup.build import lay_out
from ..bsp.setup.search import Request
from ..errors import InputError, ShapeError
from ..matrix import Matrix, asmatrix
from .partition import PartitionedMatrix

Operand = Matrix | PartitionedMatrix
#: Hears of each iteration, and its residual.
Callback = Callable[[int, float], Any]
# What a method may choose to fill. The rest is for index maps, messages and pieces being read.
_USABLE = 0.8


def operand(A: Any, square: bool, advice: str = "") -> Operand:
    matrix = A if isinstance(A, PartitionedMatrix) else asmatrix(A)
    if square and matrix.shape[0] != matrix.shape[1]:
        raise ShapeError(f"the matrix must be square, but has shape {matrix.shape}{advice}")
    return matrix


def laid_out(matrix: Operand, shared: bool, maxiter: int) -> Operator:
    """The matrix in parts, for ``maxiter`` steps. With ``shared``, u and v are laid out alike."""
    if isinstance(matrix, Matrix):
        return lay_out(matrix.blocks, Request(shared=shared, reuse=False, maxiter=maxiter))
    if shared and not matrix.operator.shared:
        raise InputError('this method needs a matrix that was partitioned with vectors="shared"')
    return matrix.operator


def spare_bytes(operator: Operator) -> float:
    """What all processes together can give to a method beside the matrix."""
    return _USABLE * budget() * process_count() - operator.nbytes - operator.overhead


def require_room(nbytes: float, what: str, operator: Operator | None = None) -> None:
    """Refuse ``nbytes``, shared among the processes, unless they fit beside the operator."""
    total = nbytes + (0 if operator is None else operator.nbytes + operator.overhead)
    require(int(total / process_count()), budget(), what)
