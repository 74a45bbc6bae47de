"""Finding a matrix and its labels in a tree of groups and arrays, as AnnData lays them out.

h5py and zarr give their trees the same interface, so both readers come here.
"""

import posixpath
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from ..blocks.budget import ALWAYS_ALLOWED, budget, require
from ..blocks.grid import Blocks
from .arrays import CSR_ARRAYS, Array, compressed_blocks, dense_blocks, load
from .file import Location

_DEEPEST = 4
# The tables that label the rows and columns of what AnnData keeps at a key, or under one.
_AXES = {
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "raw": ("obs", "raw/var"),
    "obsm": ("obs", None),
    "varm": ("var", None),
    "obsp": ("obs", "obs"),
    "varp": ("var", "var"),
}


def choose_key(where: Location, root: Any, key: str | None) -> str:
    """The key of the matrix to read: the one given, X, or the only one."""
    if key is not None:
        key = key.strip("/")
        if _is_matrix(_child(root, key), vectors=True):
            return key
    elif _is_matrix(root, vectors=True):
        return ""
    elif _is_matrix(_child(root, "X")):
        return "X"
    found = list(islice(_matrices(root, "", _DEEPEST), 20))
    if key is None and len(found) == 1 and "obs" not in root:
        return found[0]
    problem = "say which matrix to read" if key is None else f"there is no matrix at key {key!r}"
    choices = f"; the keys are {', '.join(found)}" if found else ""
    raise where.error(problem + choices if found or key else "it holds no matrix")


def tree_blocks(where: Location, root: Any, key: str, lazy: Callable[[Any], Array]) -> Blocks:
    """The matrix at ``key``. ``lazy`` gives an array in a form that tasks can read."""
    node = _child(root, key)
    arrays = [lazy(node)] if _is_array(node) else [lazy(node[name]) for name in CSR_ARRAYS]
    for array in arrays:
        chunk = np.prod(array.chunks or 0, dtype=float) * array.dtype.itemsize
        require(int(2 * chunk), max(budget(), ALWAYS_ALLOWED), f"{where.name}: one of its chunks")
    if _is_array(node):
        return dense_blocks(where, arrays[0])
    stated = _text(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format", "")))
    shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
    if not stated and "barcodes" in node and "shape" in node:  # as 10x Genomics writes it
        stated, shape = "csc", load(lazy(node["shape"]), slice(0, 2))
    if stated[:3] not in ("csr", "csc"):
        raise where.error(f"the group {key!r} does not say whether it is CSR or CSC")
    return compressed_blocks(where, stated[:3], shape, arrays)


def tree_labels(root: Any, key: str, axis: int, whole: Callable[[Any], Any]) -> np.ndarray | None:
    """AnnData's names along an axis of the matrix at ``key``."""
    table = _AXES.get(posixpath.dirname(key) or key, (None, None))[axis]
    frame = _child(root, table) if table else None
    if frame is None or _is_array(frame):
        return None
    index = _child(frame, _text(frame.attrs.get("_index", "_index")))
    if index is not None and not _is_array(index):  # a nullable column
        index = _child(index, "values")
    if index is None:
        return None
    names = np.asarray(whole(index))
    return names if names.dtype.kind in "iu" else np.array(list(map(_text, names.tolist())), object)


def _text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def _child(node: Any, key: str) -> Any:
    if not key:
        return node
    try:
        return None if _is_array(node) else node[key]
    except (KeyError, ValueError):
        return None


def _is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def _is_matrix(node: Any, vectors: bool = False) -> bool:
    if node is None:
        return False
    if _is_array(node):
        return vectors or (getattr(node, "ndim", 0) == 2 and node.dtype.kind in "biufc")
    return all(_is_array(_child(node, name)) for name in CSR_ARRAYS)


def _matrices(node: Any, key: str, depth: int) -> Iterator[str]:
    if _is_matrix(node):
        yield key
    elif depth and node is not None and not _is_array(node):
        for name in sorted(node.keys()):
            yield from _matrices(_child(node, name), posixpath.join(key, name), depth - 1)
