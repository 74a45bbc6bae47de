"""Finding a matrix in an HDF5 or Zarr tree: from AnnData, 10x Genomics, Loom, MATLAB or xarray."""

import posixpath
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..algebra.layout.transpose import transpose
from ..blocks.budget import allowance, require
from ..blocks.from_arrays import from_memory
from ..blocks.grid import Blocks
from .arrays import CSR_ARRAYS, Array, compressed_blocks, dense_blocks, load
from .decoding import decoded
from .file import Location
from .nodes import attribute, child, is_10x, is_array, is_loom

#: Gives an array of the tree in a form that tasks can read.
Opener = Callable[[Any], Array]

# How many levels of groups are searched for a matrix. It also ends a cycle of links.
_DEEPEST = 4
# An error lists this many keys at most.
_MOST_LISTED = 20
_MATLAB_NUMBERS = re.compile(r"double|single|logical|u?int\d+|")
# The attributes by which the CF conventions name a variable's grid.
_GRID = "bounds", "climatology", "coordinates"


def choose_key(where: Location, root: Any, key: str | None) -> str:
    """The key of the matrix to read: the one given, the format's usual one, or the only one."""
    if key is not None:
        key = key.strip("/")
        for spelling in key, key.replace(".", "/"):  # MATLAB's users write Problem.A.
            if _is_matrix(child(root, spelling), vectors=True):
                return spelling
    elif _is_matrix(root, vectors=True):
        return ""
    else:
        for usual in "X", "Problem/A", *(["matrix"] if is_loom(root, "matrix") else []):
            # Outside AnnData, which has obs, X may be only the coordinates of a grid.
            if _is_matrix(child(root, usual)) and ("obs" in root or usual not in _grid_names(root)):
                return usual
    found = list(islice(_candidates(root, "", _DEEPEST), _MOST_LISTED))
    if key is None and len(found) == 1 and "obs" not in root:
        if _is_matrix(node := child(root, found[0])):
            return found[0]
        raise where.error(
            f"{found[0]} has the shape {node.shape}, so it is no matrix; open it with xarray or "
            "h5py, and give a slice to hd.asmatrix or all of it to hd.unstack"
        )
    raise where.no_matrix(key, found)


def tree_blocks(where: Location, root: Any, key: str, opener: Opener) -> Blocks:
    """The matrix at ``key``. Single-cell data comes as cells by genes."""
    node = child(root, key)

    def opened(array: Any) -> Array:
        lazy = opener(array)
        chunk = np.prod(lazy.chunks or 0, dtype=float) * lazy.dtype.itemsize
        need = int(2 * chunk)  # as stored, and decoded
        require(need, allowance(), f"{where.name}: one of its chunks")
        return lazy

    if "MATLAB_class" in node.attrs:
        return _matlab_blocks(where, node, opened)
    if is_array(node):
        blocks = dense_blocks(where, decoded(where, opened(node), node))
        return transpose(blocks) if is_loom(root, key) else blocks
    stated = attribute(node, "encoding-type", "h5sparse_format")
    shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
    if not stated and is_10x(node):  # CSC of genes by cells is CSR of cells by genes.
        stated, shape = "csr", load(opened(node["shape"]), slice(0, 2))[::-1]
    if stated[:3] not in ("csr", "csc"):
        raise where.error(f"the group {key!r} does not say whether it is CSR or CSC")
    return compressed_blocks(where, stated[:3], shape, [opened(node[n]) for n in CSR_ARRAYS])


def _matlab_blocks(where: Location, node: Any, opened: Opener) -> Blocks:
    """MATLAB 7.3 stores by columns, so HDF5 shows a dense matrix transposed."""
    if node.attrs.get("MATLAB_empty"):  # The values are then the shape.
        return from_memory(np.zeros(node[:2].astype(int)))
    if is_array(node):
        return transpose(dense_blocks(where, decoded(where, opened(node), node)))
    shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    if "data" not in node:
        return from_memory(sp.csr_array(shape))
    arrays = [decoded(where, opened(node["data"]), node), opened(node["ir"]), opened(node["jc"])]
    return compressed_blocks(where, "csc", shape, arrays)


def _is_matrix(node: Any, vectors: bool = False) -> bool:
    if node is None or not _MATLAB_NUMBERS.fullmatch(attribute(node, "MATLAB_class")):
        return False
    if not is_array(node):
        return "MATLAB_sparse" in node.attrs or all(is_array(child(node, n)) for n in CSR_ARRAYS)
    if vectors:
        return True
    numeric = node.dtype.kind in "biufc" or node.dtype.names == ("real", "imag")
    scalar = "MATLAB_class" in node.attrs and node.shape == (1, 1)
    return numeric and getattr(node, "ndim", 0) == 2 and not scalar


def _candidates(node: Any, key: str, depth: int) -> Iterator[str]:
    """The keys of matrices, and of arrays with more axes, which may be what the file is about."""
    if _is_matrix(node) or (is_array(node) and node.ndim > 2):
        yield key
    elif depth and node is not None and not is_array(node):
        # MATLAB keeps the contents of cells and objects in these two.
        for name in sorted(set(node.keys()) - {"#refs#", "#subsystem#"} - _grid_names(node)):
            yield from _candidates(child(node, name), posixpath.join(key, name), depth - 1)


def _grid_names(group: Any) -> set[str]:
    """The arrays of a group that only say where the others' values lie, such as ``time_bnds``."""
    members = [node for name in group.keys() if (node := child(group, name)) is not None]  # noqa: SIM118
    return {name for node in members for kind in _GRID for name in attribute(node, kind).split()}
