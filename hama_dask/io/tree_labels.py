"""The names of cells and genes in an HDF5 or Zarr tree: from AnnData, 10x Genomics or Loom."""

import posixpath
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import import_extra
from .nodes import attribute, child, is_10x, is_array, is_loom, text

#: Gives all the values of an array of the tree.
Loader = Callable[[Any], Any]

#: The tables that label the rows and columns of what AnnData keeps at a key, or under one.
ANNDATA_AXES = {
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "raw": ("obs", "raw/var"),
    "raw.X": ("obs", "raw.var"),
    "obsm": ("obs", None),
    "varm": ("var", None),
    "obsp": ("obs", "obs"),
    "varp": ("var", "var"),
}
# For each axis, the places where versions of the format keep the names.
_10X = ("barcodes",), ("features/name", "gene_names")
_LOOM = ("col_attrs/CellID", "col_attrs/obs_names"), ("row_attrs/Gene", "row_attrs/var_names")


def tree_labels(root: Any, key: str, axis: int, load: Loader) -> np.ndarray | None:
    """The names along an axis of the matrix at ``key``."""
    if is_10x(node := child(root, key)):
        names = _first(node, _10X[axis], load)
    elif is_loom(root, key):
        names = _first(root, _LOOM[axis], load)
    else:
        names = _index(_table(root, key, axis), load)
    if names is None:
        return None
    names = np.asarray(names)
    return names if names.dtype.kind in "iu" else np.array(list(map(text, names.tolist())), object)


def tree_table(root: Any, key: str, axis: int) -> Any:
    """AnnData's ``obs`` or ``var`` for an axis of the matrix at ``key``, if it has any columns."""
    table = _table(root, key, axis)
    if is_array(table):
        return _frame_of_records(root, table[()])
    if table is None or not len(table.attrs.get("column-order", ())):
        return None
    return import_extra("anndata.io", "anndata").read_elem(table)


def _frame_of_records(root: Any, records: np.ndarray) -> Any:
    """Before 0.7, a table was one array of records, with its categories apart in ``uns``."""
    if len(records.dtype.names or ()) < 2:
        return None
    pandas, columns = import_extra("pandas", "anndata"), {}
    for name in records.dtype.names or ():
        columns[name] = values = _with_text_decoded(records[name])
        if is_array(stored := child(root, f"uns/{name}_categories")) and values.dtype.kind == "i":
            categories = _with_text_decoded(np.atleast_1d(stored[()]))
            # obs and var shared one list for a name, so it may be that of the other's column.
            if (values < len(categories)).all():
                columns[name] = pandas.Categorical.from_codes(values, categories)
    index = columns.pop(next(iter(columns)))
    return pandas.DataFrame(columns, index)


def _with_text_decoded(values: np.ndarray) -> np.ndarray:
    return np.array(list(map(text, values)), object) if values.dtype.kind in "SO" else values


def _table(root: Any, key: str, axis: int) -> Any:
    name = ANNDATA_AXES.get(posixpath.dirname(key) or key, (None, None))[axis]
    return child(root, name) if name else None


def _first(node: Any, keys: tuple[str, ...], load: Loader) -> Any:
    return next((load(node[key]) for key in keys if is_array(child(node, key))), None)


def _index(table: Any, load: Loader) -> Any:
    """The index of a data frame, as any version of AnnData stores it."""
    if table is None:
        return None
    if is_array(table):  # before 0.7
        return load(table)[table.dtype.names[0]] if table.dtype.names else None
    name = attribute(table, "_index") or "_index"
    index = child(table, name)
    if index is None:
        return None
    if is_array(index):
        codes, categories = index, child(table, f"__categories/{name}")  # as in 0.7
    elif "categories" in index:
        codes, categories = index["codes"], index["categories"]
    else:
        codes, categories = index, None
    if categories is None:
        return _column(codes, load)
    numbers, names = np.asarray(load(codes)), np.asarray(_column(categories, load))
    return names[numbers] if (numbers >= 0).all() else np.append(names.astype(object), "")[numbers]


def _column(node: Any, load: Loader) -> Any:
    """A column that can have missing values is a group."""
    return load(node if is_array(node) else node["values"])
