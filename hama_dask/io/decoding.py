"""Arrays whose stored codes are not their values: xarray's packing, MATLAB's complex, bool."""

import base64
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..blocks.ranges import spans
from . import netcdf
from .arrays import Array, Ranges, aligned_chunks, load
from .file import Location
from .nodes import attribute


class _Decoded:
    def __init__(self, codes: Array, dtype: Any, decode: Callable[..., None]) -> None:
        self.codes, self.decode = codes, decode
        self.shape, self.dtype, self.chunks = codes.shape, np.dtype(dtype), codes.chunks

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        self.decode(load(self.codes, *ranges), out)


class _Padded:
    """Floats, with NaN beyond the end of those that are stored."""

    def __init__(self, stored: Array, shape: tuple[int, ...]) -> None:
        self.stored, self.shape, self.dtype, self.chunks = (
            stored,
            shape,
            stored.dtype,
            stored.chunks,
        )

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        ends = zip(ranges, self.stored.shape, strict=True)
        some = load(self.stored, *(slice(min(r.start, end), min(r.stop, end)) for r, end in ends))
        out.fill(np.nan)
        out[tuple(map(slice, some.shape))] = some


def decoded(where: Location, codes: Array, node: Any) -> Array:
    """An array's values, as the attributes of its ``node`` in the tree describe them."""
    if codes.dtype.names == ("real", "imag"):
        return _Decoded(codes, np.result_type(codes.dtype["real"], np.complex64), _join_complex)
    if attribute(node, "MATLAB_class") == "logical":
        return _Decoded(codes, bool, _nonzero)
    if codes.dtype.kind not in "iuf":
        return codes
    # netCDF 3 had no unsigned types, so an attribute may say what the stored integers mean.
    signs = {"true": "u", "false": "i"}.get(attribute(node, "_Unsigned").lower())
    stored = codes.dtype.str
    meant = np.dtype(stored[0] + signs + stored[2:] if signs and "f" not in stored else stored)
    try:
        scale = np.asarray(node.attrs.get("scale_factor", 1), float).item()
        offset = np.asarray(node.attrs.get("add_offset", 0), float).item()
        missing, valid = _missing_codes(node, codes.dtype, meant), _valid_range(node, meant)
    except (ValueError, TypeError) as error:
        raise where.error(
            f"its scale_factor, add_offset, _FillValue or valid_range is no number ({error})"
        ) from None
    shape = netcdf.full_shape(node) or codes.shape
    plain = (scale, offset, meant, shape) == (1, 0, codes.dtype, codes.shape)
    plain &= not len(missing) and valid == (None, None)
    fill = netcdf.default_fill(node)
    # Integers stay integers, unless some do turn out to be missing.
    if fill is not None and (not plain or codes.dtype.kind == "f" or _holds(codes, fill)):
        missing, plain = np.append(missing.astype(fill.dtype), fill), False
    if plain:
        return codes
    dtype = np.float32 if stored[1:] in ("f2", "f4") else np.float64
    values = _Decoded(codes, dtype, partial(_unpack, meant, scale, offset, missing, valid))
    return values if shape == codes.shape else _Padded(values, shape)


def _holds(codes: Array, code: Any) -> bool:
    """Whether a vector or a matrix has this value anywhere. It reads a block at a time."""
    if (ndim := len(codes.shape)) not in (1, 2):
        return False
    chunks = aligned_chunks(codes, codes.dtype)
    return any((load(codes, *tile) == code).any() for tile in product(*map(spans, chunks[:ndim])))


def _valid_range(node: Any, meant: np.dtype) -> tuple[Any, Any]:
    """The least and the greatest code. As in netCDF, only a value of their type counts."""
    low, high = node.attrs.get(
        "valid_range", [node.attrs.get(f"valid_{x}") for x in ("min", "max")]
    )
    return _as_code(low, meant), _as_code(high, meant)


def _as_code(bound: Any, meant: np.dtype) -> Any:
    if bound is None:
        return None
    given = np.asarray(bound).reshape(())
    with np.errstate(all="ignore"):
        code = given.astype(meant)
    # With _Unsigned, a bound is stored with a sign like the codes themselves.
    wrapped = given.dtype.kind in "iu" and given.itemsize == meant.itemsize
    return code[()] if meant.kind == "f" or wrapped or code == given else None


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
    meant: np.dtype,
    scale: float,
    offset: float,
    missing: np.ndarray,
    valid: tuple[Any, Any],
    codes: np.ndarray,
    out: Any,
) -> None:
    np.multiply(codes.view(meant), scale, out=out)
    out += offset
    for code in missing:
        out[codes == code] = np.nan
    for beyond, bound in zip((np.less, np.greater), valid, strict=True):
        if bound is not None:
            out[beyond(codes.view(meant), bound)] = np.nan


def _join_complex(codes: np.ndarray, out: np.ndarray) -> None:
    out.real, out.imag = codes["real"], codes["imag"]


def _nonzero(codes: np.ndarray, out: np.ndarray) -> None:
    np.not_equal(codes, 0, out=out)
