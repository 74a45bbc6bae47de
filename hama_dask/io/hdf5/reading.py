"""HDF5 datasets, and the matrices in .h5ad files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np
from isal import isal_zlib

from ...errors import import_extra
from ..arrays import Array, Ranges, dense_blocks, touched
from ..file import File, Location, locate
from ..nodes import child, is_array
from ..numpy.npy import RawArray, read_into
from ..stored import StoredMatrix
from ..tree import choose_key, tree_blocks
from ..tree_labels import tree_labels, tree_table

# HDF5's numbers for two of its filters.
_GZIP, _SHUFFLE = 1, 2
# With more chunks, h5py does the reading: every task would have to carry all their offsets.
_MOST_CHUNKS = 1 << 17


def read(where: Location, key: str | None = None) -> StoredMatrix:
    file = File(where)
    with opened(file) as root:
        if root.mode != "r":  # The caller has it open for writing.
            root.flush()
            file = File(where)
        if key and (field := _field(file, root, key.strip("/"))):
            return StoredMatrix(dense_blocks(where, field), partial(_labels, file, key.strip("/")))
        key = choose_key(where, root, key)
        blocks = tree_blocks(where, root, key, partial(_array, file, root))
        return StoredMatrix(blocks, partial(_labels, file, key), partial(_table, file, key))


@contextmanager
def opened(file: File) -> Iterator[Any]:
    h5py = import_extra("h5py", "hdf5")
    with file.open() as stream:
        if stream.read(3) == b"CDF":
            raise file.error("this is netCDF 3; save it with xarray as netCDF 4 or Zarr")
        # By name, h5py shares the file with a caller who has it open, and reads it faster.
        try:
            with h5py.File(file.where.path if file.where.local else stream, "r") as root:
                yield root
        except (KeyError, RuntimeError) as error:
            if type(error) not in (KeyError, RuntimeError):
                raise
            raise file.error(f"the file is damaged ({error})") from error


def _require_readable(file: File, dataset: Any) -> None:
    """Refuse a dataset whose values are out of reach: HDF5 might crash, or give fill values."""
    h5py, settings = import_extra("h5py", "hdf5"), dataset.id.get_create_plist()
    if (dataset.is_virtual or dataset.external) and not file.where.local:
        raise file.error(
            f"{dataset.name} is a virtual or external dataset, whose values are in other files, so "
            "it cannot be read through a URL; read it from a local folder that has them all"
        )
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        name, folder = source.file_name, os.path.dirname(file.where.path)
        places = name, os.path.join(folder, name), os.path.join(folder, os.path.basename(name))
        if name != "." and "%" not in name and not any(map(os.path.exists, places)):
            raise file.error(f"the virtual dataset {dataset.name} needs {name}, which is missing")
    for number, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number) and find_spec("hdf5plugin"):
            import_module("hdf5plugin")  # Importing it registers its filters.
        if not h5py.h5z.filter_avail(number):
            raise file.error(
                f"{dataset.name} needs HDF5 filter {number} {name.decode(errors='replace')!r}, "
                "which is not installed; most filters come with: pip install hdf5plugin"
            )


def _array(file: File, root: Any, dataset: Any) -> Array:
    """A dataset for tasks to read.

    h5py lets one thread read at a time, so where the layout is a common one, it only says where the
    values are.
    """
    if dataset.file != root:  # A link leads to another file, in which it has another name.
        if not file.where.local:
            raise file.error("a link to another file cannot be followed through a URL")
        file = File(locate(dataset.file.filename))
    _require_readable(file, dataset)
    h5py, shape, dtype = import_extra("h5py", "hdf5"), dataset.shape or (), dataset.dtype
    general = _ReopenedDataset(file, dataset.name, shape, dtype, dataset.chunks)
    usual = dtype.kind in "iufc" and dataset.id.get_type() == h5py.h5t.py_create(dtype)
    if not usual or dataset.file.userblock_size:
        return general
    if dataset.chunks is None:
        start = dataset.id.get_offset()
        return general if start is None else RawArray(file, start, shape, dtype)
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(k)[0] for k in range(settings.get_nfilters())]
    places = _places(dataset) if filters in ([], [_GZIP], [_SHUFFLE, _GZIP]) else None
    return (
        general
        if places is None
        else _LocatedChunks(file, places, filters, shape, dtype, dataset.chunks)
    )


def _field(file: File, root: Any, key: str) -> Array | None:
    """Before 0.7, anndata kept all of ``obsm`` as one array of records, with a field for each."""
    path, _, name = key.rpartition("/")
    records = child(root, path)
    if not is_array(records) or name not in (records.dtype.names or ()):
        return None
    dtype = records.dtype[name]
    return _ReopenedDataset(file, records.name, records.shape + dtype.shape, dtype.base, None, name)


def _places(dataset: Any) -> np.ndarray | None:
    """Each chunk's offset and length in the file, if all are there and have all the filters."""
    grid = [-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True)]
    if not 0 < prod(grid) <= _MOST_CHUNKS or not hasattr(dataset.id, "chunk_iter"):
        return None
    found: list[Any] = []
    dataset.id.chunk_iter(found.append)
    corners = np.array([chunk.chunk_offset for chunk in found])
    if (
        len(found) != prod(grid)
        or any(c.filter_mask for c in found)
        or (corners >= dataset.shape).any()
    ):
        return None
    places = np.zeros((*grid, 2), np.int64)
    places[*(corners // dataset.chunks).T] = [(c.byte_offset, c.size) for c in found]
    return places


@dataclass
class _ReopenedDataset:
    """A dataset that each read opens afresh, since h5py's own do not pickle."""

    source: File
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None
    #: In a vector of records, the field that holds the values.
    field: str | None = None

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        with opened(self.source) as root:
            _require_readable(self.source, dataset := root[self.name])
            if self.field is None:
                out[...] = dataset[ranges]
            else:
                out[...] = dataset.fields(self.field)[ranges[0]][:, *ranges[1:]]


@dataclass
class _LocatedChunks:
    """A dataset whose chunks, uncompressed or gzipped, are at known places."""

    source: File
    places: np.ndarray
    filters: list[int]
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: Any

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        with self.source.open() as stream:
            if len(self.shape) == 1 and not self.filters:
                self._fill_vector(stream, ranges[0], out)
                return
            for position, inside, outside in touched(ranges, self.chunks):
                start, length = self.places[position].tolist()
                stream.seek(start)
                out[outside] = self._decoded(stream.read(length))[inside]

    def _fill_vector(self, stream: Any, span: slice, out: np.ndarray) -> None:
        """Chunks that follow each other in the file are read as one."""
        [step], size, first = self.chunks, self.dtype.itemsize, span.start // self.chunks[0]
        gaps = np.diff(self.places[first : -(-span.stop // step), 0]) != step * size
        breaks = (first + 1 + np.flatnonzero(gaps)) * step
        for start, stop in pairwise([span.start, *breaks.tolist(), span.stop]):
            stream.seek(int(self.places[start // step, 0]) + start % step * size)
            read_into(stream, out[start - span.start : stop - span.start])

    def _decoded(self, content: bytes) -> np.ndarray:
        size = prod(self.chunks) * self.dtype.itemsize
        if self.filters:
            content = isal_zlib.decompress(content, bufsize=size)
        if len(content) != size:
            raise EOFError("a chunk has the wrong size")
        raw = np.frombuffer(content, np.uint8)
        if _SHUFFLE in self.filters:
            raw = np.stack(list(raw.reshape(self.dtype.itemsize, -1)), axis=1)
        return raw.view(self.dtype).reshape(self.chunks)


def _table(file: File, key: str, axis: int) -> Any:
    with opened(file) as root:
        return tree_table(root, key, axis)


def _labels(file: File, key: str, axis: int) -> np.ndarray | None:
    with opened(file) as root:
        return tree_labels(root, key, axis, itemgetter(()))
