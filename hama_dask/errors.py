"""The errors we raise. Each is also the built-in that users would catch."""

import importlib
from types import ModuleType
from typing import Any


class HamaError(Exception):
    """Base of all errors that this package raises."""


class InputError(HamaError, ValueError):
    """An argument has a value that cannot be used."""


class UnsupportedTypeError(HamaError, TypeError):
    """An argument is of a type, or holds a dtype, that cannot be used."""


class ShapeError(HamaError, ValueError):
    """Shapes do not fit the operation."""


class FormatError(HamaError, ValueError):
    """A file, or the arrays of a sparse matrix, break the rules of their format."""


# MemoryError comes first, or a worker cannot send this back with its type.
class BudgetError(MemoryError, HamaError):
    """The work cannot be done within the ``hama.memory`` budget."""


class ClusterError(HamaError, RuntimeError):
    """The cluster could not finish the work, even after recovery."""


class MissingExtraError(HamaError, ImportError):
    """An optional dependency is not installed."""


class ConvergenceError(HamaError, RuntimeError):
    """An iterative method missed its tolerance. ``result`` holds the best iterate."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{module} is not installed; in a clone of hama_dask, run: pip install ".[{extra}]"'
        ) from error
