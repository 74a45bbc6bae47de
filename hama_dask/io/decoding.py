"""Arrays whose stored codes are not their values: xarray's packing, MATLAB's complex, bool."""

import base64
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .arrays import Array, Ranges, load
from .file import Location
from .nodes import attribute


class _Decoded:
    def __init__(self, codes: Array, dtype: Any, decode: Callable[..., None]) -> None:
        self.codes, self.decode = codes, decode
        self.shape, self.dtype, self.chunks = codes.shape, np.dtype(dtype), codes.chunks

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        self.decode(load(self.codes, *ranges), out)


def decoded(where: Location, codes: Array, node: Any) -> Array:
    """An array's values, as the attributes of its ``node`` in the tree describe them."""
    if codes.dtype.names == ("real", "imag"):
        return _Decoded(codes, np.result_type(codes.dtype["real"], np.complex64), _join_complex)
    if attribute(node, "MATLAB_class") == "logical":
        return _Decoded(codes, bool, _nonzero)
    if codes.dtype.kind not in "iuf":
        return codes
    signs = {"true": "u", "false": "i"}.get(attribute(node, "_Unsigned").lower())
    stored = codes.dtype.str
    meant = np.dtype(stored[0] + signs + stored[2:] if signs and "f" not in stored else stored)
    try:
        scale = np.asarray(node.attrs.get("scale_factor", 1), float).item()
        offset = np.asarray(node.attrs.get("add_offset", 0), float).item()
        missing = _missing_codes(node, codes.dtype, meant)
    except (ValueError, TypeError) as error:
        raise where.error(
            f"its scale_factor, add_offset or _FillValue is no number ({error})"
        ) from None
    if (scale, offset, len(missing), meant) == (1, 0, 0, codes.dtype):
        return codes
    dtype = np.float32 if stored[1:] in ("f2", "f4") else np.float64
    return _Decoded(codes, dtype, partial(_unpack, meant, scale, offset, missing))


def _missing_codes(node: Any, dtype: np.dtype, meant: np.dtype) -> np.ndarray:
    """The codes that stand for NaN under the CF conventions, other than NaN itself."""
    stated = [node.attrs.get("_FillValue"), node.attrs.get("missing_value")]
    if "_ARRAY_DIMENSIONS" in node.attrs:  # In Zarr 2, xarray uses the array's own fill value.
        stated.append(getattr(node, "fill_value", None))
    if isinstance(stated[0], str):  # In Zarr 3, it writes a float's bytes in base 64.
        stated[0] = np.frombuffer(base64.b64decode(stated[0]), "<f8")
    found = [code for codes in stated if codes is not None for code in np.ravel(codes)]
    wanted = np.array([code for code in found if not np.isnan(code)])
    with np.errstate(all="ignore"):
        cast = wanted.astype(dtype)
    # A code that the integers cannot hold would wrap around to an ordinary value.
    return cast if dtype.kind == "f" else cast[(cast == wanted) | (cast.view(meant) == wanted)]


def _unpack(
    meant: np.dtype, scale: float, offset: float, missing: np.ndarray, codes: np.ndarray, out: Any
) -> None:
    np.multiply(codes.view(meant), scale, out=out)
    out += offset
    for code in missing:
        out[codes == code] = np.nan


def _join_complex(codes: np.ndarray, out: np.ndarray) -> None:
    out.real, out.imag = codes["real"], codes["imag"]


def _nonzero(codes: np.ndarray, out: np.ndarray) -> None:
    np.not_equal(codes, 0, out=out)
