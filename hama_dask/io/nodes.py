"""The groups and arrays of HDF5 and Zarr. h5py and zarr give them the same interface."""

from typing import Any


def child(node: Any, key: str) -> Any:
    """What is at a path under a node, or None."""
    if not key or node is None:
        return node
    try:
        return None if is_array(node) else node[key]
    except (KeyError, ValueError):
        return None


def is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def attribute(node: Any, *names: str) -> str:
    """The first of some attributes that a node has, as text; or an empty string."""
    return next((text(node.attrs[name]) for name in names if name in node.attrs), "")


def is_10x(node: Any) -> bool:
    """Whether a group is a matrix of genes by cells, as 10x Genomics' Cell Ranger writes it."""
    return all(is_array(child(node, name)) for name in ("barcodes", "shape", "indptr"))


def is_loom(root: Any, key: str) -> bool:
    """Whether a key is a Loom file's matrix of genes by cells, or one of its layers."""
    return key.partition("/")[0] in ("matrix", "layers") and child(root, "col_attrs") is not None
