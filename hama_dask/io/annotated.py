"""What AnnData asks of a matrix that is written into one of its files or stores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..blocks.grid import Blocks
from ..errors import InputError, ShapeError
from .file import Location
from .nodes import attribute, child, is_array
from .tree_labels import ANNDATA_AXES, Loader, tree_labels

#: The groups in which AnnData keeps matrices by name.
GROUPS = ("layers", "obsm", "varm", "obsp", "varp")
#: Gives a matrix in the order of the names that a file has for its rows and its columns.
Arranger = Callable[[list[np.ndarray | None]], Blocks]


def encoding(kind: str) -> dict[str, Any]:
    """The attributes by which AnnData knows an element."""
    version = "0.2.0" if kind in ("array", "string-array", "dataframe") else "0.1.0"
    return {"encoding-type": kind, "encoding-version": version}


def encoding_of(blocks: Blocks) -> dict[str, Any]:
    return {**encoding("csr_matrix"), "shape": blocks.shape} if blocks.sparse else encoding("array")


def checked_key(where: Location, key: Any) -> str:
    """A key at which AnnData keeps matrices, in a file or store that exists."""
    group, _, name = str(key).strip("/").partition("/")
    safe = name.strip(".") and not {"/", "\\"} & set(name) and not name.startswith((".z", "zarr."))
    if not isinstance(key, str) or not ((group, name) == ("X", "") or (group in GROUPS and safe)):
        places = ", ".join(f"{group}/NAME" for group in GROUPS)
        raise InputError(f"key must be X or one of {places}, not {key!r}")
    where.fs.invalidate_cache()
    if not where.fs.exists(where.path):
        raise FileNotFoundError(
            f"{where.name} does not exist; key= adds a matrix to an existing AnnData file or store"
        )
    return key.strip("/")


def require_anndata(where: Location, root: Any) -> None:
    if child(root, "obs") is None or child(root, "var") is None:
        raise where.error("key= needs an AnnData file or store, and this has no obs and var")


def names_at(
    where: Location, root: Any, key: str, load: Loader, shape: tuple[int, int]
) -> list[np.ndarray | None]:
    """The file's names for the rows and the columns of a matrix at ``key``, which must fit them."""
    if (old := child(root, key)) is not None and attribute(old, "encoding-type") == "dataframe":
        raise FileExistsError(f"{where.name}/{key} is a data frame, so it will not be replaced")
    if "/" in key and is_array(child(root, key.partition("/")[0])):
        raise where.error(
            f"anndata before 0.7 wrote this file, so nothing can be added at {key}; read it with "
            "anndata and write it anew"
        )
    found = [tree_labels(root, key, axis, load) for axis in (0, 1)]
    tables = ANNDATA_AXES[key.partition("/")[0]]
    for names, size, table, side in zip(found, shape, tables, ("rows", "columns"), strict=True):
        if names is not None and len(names) != size:
            raise ShapeError(
                f"{key} of {where.name} needs {len(names)} {side}, one for each row of {table}, "
                f"but the matrix has {size}; reindex it to the file's labels"
            )
    return found
