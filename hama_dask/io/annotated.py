"""What AnnData asks of a matrix that is written into one of its files or stores."""

from typing import Any

import numpy as np

from ..blocks.grid import Blocks
from ..errors import InputError, ShapeError
from .file import Location
from .nodes import attribute, child
from .stored import LabelReader
from .tree_labels import ANNDATA_AXES, Loader, tree_labels

#: The groups in which AnnData keeps matrices by name.
GROUPS = ("layers", "obsm", "varm", "obsp", "varp")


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


def require_fit(
    where: Location, root: Any, key: str, load: Loader, shape: tuple[int, int], labels: LabelReader
) -> None:
    """Refuse a matrix whose rows or columns are not the file's cells or genes, in their order."""
    if (old := child(root, key)) is not None and attribute(old, "encoding-type") == "dataframe":
        raise FileExistsError(f"{where.name}/{key} is a data frame, so it will not be replaced")
    for axis, table in enumerate(ANNDATA_AXES[key.partition("/")[0]]):
        names, side = tree_labels(root, key, axis, load), ("rows", "columns")[axis]
        if names is None:
            continue
        if len(names) != shape[axis]:
            raise ShapeError(
                f"{key} of {where.name} needs {len(names)} {side}, one for each row of {table}, "
                f"but the matrix has {shape[axis]}"
            )
        if (ours := labels(axis)) is None:
            continue
        for k in np.flatnonzero(as_names(ours) != as_names(names))[:1]:
            raise InputError(
                f"the matrix's {side} are not those of {table} in {where.name}: at {k} it has "
                f"{str(ours[k])!r} for {str(names[k])!r}. Put them in that order, or pass the "
                f"file's names as {side[:-1]}_labels"
            )


def as_names(labels: np.ndarray) -> np.ndarray:
    """AnnData's names are strings."""
    return np.array(list(map(str, labels.tolist())), object)
