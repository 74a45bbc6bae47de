"""What the entry points of resident methods share: laying a matrix out, and the budget."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from ..blocks.budget import budget, require
from ..blocks.machine import current_client, process_count
from ..bsp.composition import Composition
from ..bsp.operator import Operator
from ..bsp.setup.build import lay_out
from ..bsp.setup.search import Request
from ..errors import InputError, ShapeError
from ..matrix import Matrix, asmatrix
from .composed import PartitionedOperator, alike
from .partition import PartitionedMatrix

Operand = Matrix | PartitionedMatrix
#: What a method takes if it needs only products.
Linear: TypeAlias = Matrix | PartitionedOperator | LinearOperator
#: Hears of each iteration, and its residual.
Callback = Callable[[int, float], Any]
# What a method may choose to fill. The rest is for index maps, messages and pieces being read.
_USABLE = 0.8


def linear_operand(A: Any, square: bool, advice: str = "") -> Linear:
    matrix = A if isinstance(A, PartitionedOperator | LinearOperator) else asmatrix(A)
    if square and matrix.shape[0] != matrix.shape[1]:
        raise ShapeError(f"the matrix must be square, but has shape {matrix.shape}{advice}")
    if isinstance(matrix, LinearOperator) and current_client() is not None:
        raise InputError(
            "a SciPy LinearOperator needs whole vectors, so it works only on threads; on a cluster "
            "use a matrix, a composed operator or hd.BlockPreconditioner"
        )
    return matrix


def operand(A: Any, square: bool, advice: str = "") -> Operand:
    """For a method that reads the entries."""
    if not isinstance(matrix := linear_operand(A, square, advice), Operand):
        raise InputError("this needs a matrix's entries, which an operator does not have")
    return matrix


def laid_out(matrix: Operand, shared: bool, maxiter: int) -> Operator:
    """The matrix in parts, for ``maxiter`` steps. With ``shared``, u and v are laid out alike."""
    return composed(matrix, shared, maxiter).frame


def composed(
    matrix: Linear,
    shared: bool,
    maxiter: int,
    reuse: bool = False,
    reserved: float = 0,
    least_parts: int = 1,
) -> Composition:
    """As ``laid_out``. With ``reuse``, a longer search for a layout may pay.

    More of the matrix goes to disk if that leaves the ``reserved`` bytes free.
    """
    if isinstance(matrix, Matrix):
        most = None if reuse else maxiter
        request = Request(
            shared=shared, reuse=reuse, maxiter=most, reserved=reserved, least_parts=least_parts
        )
        return Composition.of(lay_out(matrix.blocks, request))
    if isinstance(matrix, LinearOperator):
        blank = asmatrix(csr_array(matrix.shape)).blocks
        return _wrapped(matrix, Composition.of(lay_out(blank, Request(shared, 1, "rows"))))
    free = isinstance(matrix, PartitionedMatrix) and not matrix.operator.shared
    if shared and (free or len(set(matrix.composition.layouts)) > 1):
        raise InputError('this method needs a matrix that was partitioned with vectors="shared"')
    return matrix.composition


def companion(matrix: Linear, like: Composition, name: str, reserved: float = 0) -> Composition:
    """A second operator of the same shape, for the same vectors."""
    if not isinstance(matrix, LinearOperator):
        return alike(matrix, like, name, reserved + like.nbytes)
    if matrix.shape != like.shape:
        raise ShapeError(f"{name} has shape {matrix.shape}, but needs {like.shape}")
    return _wrapped(matrix, like)


def _wrapped(operator: LinearOperator, like: Composition) -> Composition:
    return like.wrapping(operator, _has_adjoint(operator), np.dtype(operator.dtype))


def _has_adjoint(operator: LinearOperator) -> bool:
    try:
        operator.rmatvec(np.zeros(operator.shape[0], operator.dtype))
    except NotImplementedError:
        return False
    return True


def require_adjoint(matrix: Linear, what: str) -> None:
    if isinstance(matrix, LinearOperator) and not _has_adjoint(matrix):
        raise InputError(f"{what} multiplies by Aᴴ, so the LinearOperator needs an rmatvec")


def spare_bytes(operator: Operator | Composition) -> float:
    """What all processes together can give to a method beside the matrix."""
    return _USABLE * budget() * process_count() - Composition.of(operator).nbytes


def require_room(nbytes: float, what: str, operator: Operator | Composition | None = None) -> None:
    """Refuse ``nbytes``, shared among the processes, unless they fit beside the operator."""
    total = nbytes + (0 if operator is None else Composition.of(operator).nbytes)
    require(int(total / process_count()), budget(), what)
