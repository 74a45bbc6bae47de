"""The matrix that users hold."""

from . import numpy_functions as numpy_functions  # It registers the lazy forms.
from .core import Matrix, as_operand, asmatrix, from_stored, multiply

__all__ = ["Matrix", "as_operand", "asmatrix", "from_stored", "multiply"]
