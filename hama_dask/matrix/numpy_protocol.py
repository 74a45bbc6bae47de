"""What happens when a NumPy function is given a Matrix: a lazy form, or else loading it."""

import inspect
from collections.abc import Callable
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from ..blocks.budget import SMALL_RESULT, budget
from ..errors import BudgetError, InputError, UnsupportedTypeError
from . import labels
from .base import LabelledBlocks
from .inputs import axes_of
from .matching import disagree

#: Our function for each of NumPy's that has one. ``numpy_functions.py`` adds them.
LAZY_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {}
# These change their first argument, which would be only a computed copy of the matrix.
_IN_PLACE = np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask


def call(function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The lazy form of a call if it has one, or else NumPy's own on the computed matrices."""
    options = {name: x for name, x in options.items() if name != "out" or x is not None}
    first = [*arguments, *options.values()][0]
    if is_matrix(options.get("out")) or (function in _IN_PLACE and is_matrix(first)):
        raise never_changes(function.__name__)
    if function in LAZY_FORMS and _accepts(LAZY_FORMS[function], arguments, options):
        return LAZY_FORMS[function](*arguments, **options)
    _require_one_order(function.__name__, [*arguments, *options.values()])
    load = partial(loaded, function.__name__)
    return function(*map(load, arguments), **{name: load(x) for name, x in options.items()})


def _require_one_order(name: str, arguments: list[Any]) -> None:
    """NumPy's own code goes by position, and we do not know which of the axes it will pair."""
    operands = [y for x in arguments for y in (x if type(x) in (list, tuple) else [x])]
    axes = [axes_of(x) for x in operands if hasattr(x, "ndim")]
    for ours, theirs in combinations([own for own in axes if own != labels.NO_AXES], 2):
        if ours != theirs and any(disagree(*pair) for pair in product(ours, theirs)):
            raise InputError(
                f"NumPy's {name} goes by position, but its operands have labels in different "
                "orders; use reindex, or without_labels"
            )


def never_changes(name: str) -> UnsupportedTypeError:
    return UnsupportedTypeError(
        f"NumPy's {name} would write into a Matrix, which never changes; make a new one, as "
        "np.where does, or work on A.toarray()"
    )


def _accepts(function: Callable[..., Any], arguments: tuple[Any, ...], options: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError:
        return False
    return True


def is_matrix(obj: Any) -> bool:
    return isinstance(obj, LabelledBlocks)


def loaded(name: str, obj: Any) -> Any:
    if type(obj) in (list, tuple):
        return type(obj)(loaded(name, item) for item in obj)
    if not is_matrix(obj):
        return obj
    if obj.is_sparse:
        instead = "hd.norm(A)" if name == "norm" else "@ and its methods, or A.toarray()"
        raise UnsupportedTypeError(f"NumPy's {name} does not take a sparse Matrix; use {instead}")
    if obj.blocks.nbytes > max(budget(), SMALL_RESULT):
        raise BudgetError(
            f"NumPy's {name} would load this {obj.shape[0]:,} × {obj.shape[1]:,} matrix, which is "
            "over the budget (hama.memory); give it A.to_dask(), or A.compute() to load it anyway"
        )
    return np.asarray(obj)
