"""Which calls go to SciPy: tiny ones, invalid ones, and those that ask for what only it has.

SciPy then gives its own answer or raises its own error, so no argument is ever ignored.
"""

import functools
import numbers
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import dask.array as da
import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg

from ..api.composed import PartitionedOperator
from ..errors import InputError
from ..matrix import Matrix

P = ParamSpec("P")
R = TypeVar("R")
#: Below both this many rows and that many entries, SciPy is done before we have set up.
TINY = 2000, 50_000
_LAZY = Matrix | da.Array


class ForScipy(Exception):
    """Its message says what in the call only SciPy serves."""


def or_scipy(function: Callable[P, R]) -> Callable[P, R]:
    """If the function raises ``ForScipy``, call SciPy's of the same name."""
    theirs = getattr(scipy.sparse.linalg, function.__name__)

    @functools.wraps(function)
    def either(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except ForScipy as needed:
            if any(isinstance(x, _LAZY) and x.ndim == 2 for x in (*args, *kwargs.values())):
                raise InputError(
                    f"{function.__name__} does not take {needed} with a lazy matrix. If that is "
                    "what you meant, compute the matrix first, and SciPy serves the call"
                ) from None
        return theirs(*args, **kwargs)

    return either


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ForScipy(otherwise)


def is_matrix(A: Any) -> bool:
    """Whether our methods can read its entries, or run its products where they are."""
    known = sp.issparse(A) or isinstance(A, np.ndarray | PartitionedOperator | _LAZY)
    return known and A.ndim == 2 and min(A.shape) > 0 and is_ordinary(A.dtype)


def is_ordinary(dtype: np.dtype) -> bool:
    """Whether double precision holds such numbers."""
    return dtype.kind in "biu" or dtype.char in "fdFD"


def is_count(x: Any, least: int = 1) -> bool:
    return isinstance(x, numbers.Integral) and int(x) >= least


def is_tolerance(x: Any) -> bool:
    return isinstance(x, numbers.Real) and 0 <= float(x) < np.inf


def require_large_matrix(A: Any, square: bool = True) -> None:
    require(is_matrix(A) and (A.shape[0] == A.shape[1] or not square), "this shape or type of A")
    if sp.issparse(A) or isinstance(A, np.ndarray):
        require(max(A.shape) >= TINY[0] or A.size >= TINY[1], "a tiny matrix")


def vector(x: Any, size: int, name: str) -> np.ndarray:
    """A vector or one column, as a vector."""
    x = np.asarray(x)
    require(
        x.shape in ((size,), (size, 1)) and is_ordinary(x.dtype), f"this shape or type of {name}"
    )
    require(np.isfinite(x).all(), f"NaN or infinity in {name}")
    return x.ravel()
