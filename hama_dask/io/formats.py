"""Which format a file has, and the module that reads or writes it.

A reader has ``read(where, ...)``, whose other parameters are the options of ``hd.read`` that apply.
A writer has ``write(matrix, where, overwrite)``, and ``check(where, overwrite)`` if it needs more
than a free path for a file. An adder has ``check_key`` and ``write_key``.
"""

import importlib
from itertools import islice, product
from typing import Any, Literal, NamedTuple

from ..errors import FormatError
from . import unsupported
from .file import File, Location
from .output import check_file
from .parquet.folders import is_hidden, refuse_versioned


class _Format(NamedTuple):
    suffixes: tuple[str, ...]
    #: The names of modules. They load on first use, since some bring large libraries.
    reader: str
    writer: str | None = None
    #: The module that adds a matrix to an AnnData file or store.
    adder: str | None = None


_FORMATS = {
    "store": _Format(("zarr",), "zarr.store", "zarr.store", "zarr.adding"),
    "mtx": _Format(("mtx", "mm"), "text.mtx", "text.mtx_writing"),
    "npy": _Format(("npy",), "numpy.npy", "numpy.npy"),
    "npz": _Format(("npz",), "numpy.npz", "numpy.npz"),
    "h5ad": _Format(("h5ad",), "hdf5.reading", "hdf5.writing", "hdf5.writing"),
    "hdf5": _Format(("h5", "hdf5", "hdf", "loom", "nc"), "hdf5.reading"),
    "parquet": _Format(("parquet", "pq", "parq"), "parquet.triples", "parquet.triples"),
    "csv": _Format(("csv", "tsv", "txt"), "text.dense", "text.dense_writing"),
    "matlab": _Format(("mat",), "matlab"),
    "boeing": _Format(
        ("hb", "rb", *map("".join, product("rcpi", "suhzr", "ae"))),  # such as rua
        "text.harwell_boeing",
    ),
    "tenx": _Format(("10x",), "text.tenx"),
}
# A folder may have a few other files, such as a README, before those of its table.
_FILES_TRIED = 8
_TEXT_FORMATS = ("mtx", "csv", "boeing", "tenx")
#: The formats that are written with labels; and their suffixes, for messages.
LABELLED, LABELLED_SUFFIXES = ("store", "h5ad", "csv", "parquet"), ".zarr, .h5ad, .parquet or .csv"


def format_of(suffix: str) -> str | None:
    return next((name for name, found in _FORMATS.items() if suffix in found.suffixes), None)


def format_to_read(where: Location, given: str | None) -> str:
    suffix = str(given).lower().lstrip(".").partition(".")[0] if given else where.suffix
    name = format_of(suffix)
    if name is None and not given and where.fs.isdir(where.path):
        name = _format_of_folder(where)
    if name is not None:
        return _compressible(where, name)
    if not given:
        file, other = File(where), unsupported.format_of_suffix(suffix)
        if refusal := unsupported.refusal(file) or (other and unsupported.named(file, other)):
            raise refusal
    raise where.error(
        f"unknown format {suffix!r}; name the file, or give a format, as one of "
        "zarr, mtx, npy, npz, h5ad, h5, parquet, csv, mat, hb"
    )


def _format_of_folder(where: Location) -> str:
    """A folder such as cells.zarr/X is a store, unless its files say otherwise."""
    if module("tenx", "reader").matrices_in(where):
        return "tenx"
    if any(where.fs.exists((where / name).path) for name in ("zarr.json", ".zarray", ".zgroup")):
        return "store"
    refuse_versioned(where)
    # Hive gives its files no suffix, so a Parquet table is known by their first bytes.
    data = (name for name in where.files() if not is_hidden(name))
    starts = (where.fs.cat_file((where / name).path, 0, 4) for name in islice(data, _FILES_TRIED))
    return "parquet" if b"PAR1" in starts else "store"


def format_to_write(where: Location) -> str:
    name = format_of(where.suffix)
    if name is None or _FORMATS[name].writer is None:
        raise FormatError(
            f"cannot write {where.name}: end the name with .zarr, .h5ad, .mtx, .npz, .npy, "
            ".parquet or .csv"
        )
    return _compressible(where, name)


def check_path(name: str, where: Location, overwrite: bool) -> None:
    """Refuse a path at which this format cannot be written."""
    getattr(module(name, "writer"), "check", check_file)(where, overwrite)


def can_add_to(name: str) -> bool:
    return _FORMATS[name].adder is not None


def module(name: str, role: Literal["reader", "writer", "adder"]) -> Any:
    return importlib.import_module(f".{getattr(_FORMATS[name], role)}", __package__)


def _compressible(where: Location, name: str) -> str:
    if where.compression and name not in _TEXT_FORMATS:
        raise where.error("only text formats (.mtx, .csv) may be compressed")
    return name
