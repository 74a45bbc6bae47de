"""Which format a file has, and the module that reads or writes it."""

import importlib
from collections.abc import Callable
from typing import Any

from ..errors import FormatError
from .file import Location

_SUFFIXES = {
    "store": ("zarr",),
    "mtx": ("mtx", "mm"),
    "npy": ("npy",),
    "npz": ("npz",),
    "hdf5": ("h5ad", "h5", "hdf5", "hdf"),
    "parquet": ("parquet", "pq", "parq"),
    "csv": ("csv", "tsv", "txt"),
}
_READERS = {
    "store": "zarr.store",
    "mtx": "text.mtx",
    "npy": "numpy.npy",
    "npz": "numpy.npz",
    "hdf5": "hdf5.reading",
    "parquet": "parquet",
    "csv": "text.dense",
}
_WRITERS = {
    "store": "zarr.store",
    "mtx": "text.mtx_writing",
    "npy": "numpy.npy",
    "npz": "numpy.npz",
    "csv": "text.dense",
}
_TEXT = ("mtx", "csv")


def format_of(suffix: str) -> str | None:
    return next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def format_to_read(where: Location, given: str | None) -> str:
    suffix = str(given).lower().lstrip(".").partition(".")[0] if given else where.suffix
    name = format_of(suffix)
    if name is None and not given and where.fs.isdir(where.path):
        name = "store"  # such as cells.zarr/X
    if name is None:
        raise where.error(
            f"unknown format {suffix!r}; name the file, or give a format, as one of "
            "zarr, mtx, npy, npz, h5ad, h5, parquet, csv"
        )
    return _compressible(where, name)


def format_to_write(where: Location) -> str:
    name = format_of(where.suffix)
    if name is None or name not in _WRITERS:
        raise FormatError(
            f"cannot write {where.name}: end the name with .zarr, .mtx, .npz, .npy or .csv"
        )
    return _compressible(where, name)


def reader(name: str) -> Callable[..., Any]:
    """Modules load on first use, since some bring large libraries."""
    return importlib.import_module(f".{_READERS[name]}", __package__).read


def writer(name: str) -> Any:
    return importlib.import_module(f".{_WRITERS[name]}", __package__)


def _compressible(where: Location, name: str) -> str:
    if where.compression and name not in _TEXT:
        raise where.error("only text formats (.mtx, .csv) may be compressed")
    return name
