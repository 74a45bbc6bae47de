"""What netCDF 4 means by an HDF5 dataset, beyond what its attributes say."""

from typing import Any

# What stands in cells that were never written. Bytes have no such code: any value may be data.
_DEFAULT_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


def _is_variable(node: Any) -> bool:
    if not hasattr(node, "dims"):  # It is in a Zarr store, or is a group.
        return False
    return "DIMENSION_LIST" in node.attrs or "_NCProperties" in node.file.attrs


def default_fill(node: Any) -> Any:
    """The code for a missing value, if this is a variable that states none of its own."""
    if not _is_variable(node) or "_FillValue" in node.attrs:
        return None
    code = _DEFAULT_FILLS.get(node.dtype.str[1:])
    return None if code is None else node.dtype.type(code)


def full_shape(node: Any) -> tuple[int, ...] | None:
    """A variable's shape. An unlimited dimension is as long as the longest variable on it."""
    if not _is_variable(node) or not node.shape:
        return None
    shape = list(node.shape)
    for axis, most in enumerate(node.maxshape):
        for scale in node.dims[axis].values() if most is None else ():
            users = scale.attrs.get("REFERENCE_LIST", ())
            lengths = (node.file[reference].shape[along] for reference, along in users)
            shape[axis] = max(len(scale), shape[axis], *lengths)
    return tuple(shape)
