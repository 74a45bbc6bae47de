"""The matrix that users hold."""

from .core import Matrix, as_operand, asmatrix, from_stored, multiply

__all__ = ["Matrix", "as_operand", "asmatrix", "from_stored", "multiply"]
