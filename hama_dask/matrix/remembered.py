"""The labels of results that are dask arrays, which have no place of their own for them.

They are kept by the array's name, for as long as a graph has its tasks.
"""

import weakref

import dask.array as da

from .labels import UNLABELLED, AxisLabels

_AXES: dict[str, tuple[AxisLabels, ...]] = {}


def labelled(array: da.Array, *axes: AxisLabels) -> da.Array:
    """A new array, which from now on has these labels along its first axes."""
    if any(labels is not UNLABELLED for labels in axes):
        _AXES[array.name] = axes
        weakref.finalize(array.dask.layers[array.name], _AXES.pop, array.name, None)
    return array


def remembered(array: da.Array, axis: int) -> AxisLabels:
    axes = _AXES.get(array.name, ())
    return axes[axis] if axis < len(axes) else UNLABELLED


def labels_behind(array: da.Array) -> list[AxisLabels]:
    """The labels of the latest results that an array was worked out from, as by scaling."""
    found: list[AxisLabels] = []
    waiting, seen = [array.name] if _AXES else [], set()
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            found += _AXES.get(name, ())
            waiting += () if name in _AXES else array.dask.dependencies.get(name, ())
    return found
