"""Writing .h5ad files, and adding a matrix to one.

HDF5 lays out the file, and the values are then written at their offsets as raw bytes. A kill can
leave an HDF5 file unreadable, so a matrix is added to a copy, which then takes the file's place.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any

import dask
import numpy as np

from ...blocks.graphs import boundaries
from ...blocks.grid import Blocks
from ...errors import import_extra
from ...kernels.sparse.csr import index_dtype
from ..annotated import GROUPS, Arranger, encoding, encoding_of, names_at, require_anndata
from ..arrays import CSR_ARRAYS
from ..file import File, Location
from ..in_order import dense_in_order, sparse_in_order
from ..label_text import as_text
from ..numpy.npy import raw_bytes
from ..output import check_file, draft_file, taken
from ..stored import StoredMatrix
from .reading import opened


def check(where: Location, overwrite: bool) -> None:
    import_extra("h5py", "hdf5")
    check_file(where, overwrite)


def write(matrix: StoredMatrix, where: Location, overwrite: bool) -> None:
    """A new file, with the matrix as X, and its labels and any tables as obs and var."""
    with _local_draft(where, overwrite) as path:
        _write_matrix(matrix.blocks, path, "w", "X", partial(_add_tables, matrix))


def check_key(where: Location, key: str, overwrite: bool) -> None:
    check(where, overwrite=True)
    if where.local and not os.access(where.path, os.W_OK):
        raise PermissionError(f"cannot add to {where.name}: it is read-only")
    with opened(File(where)) as root:
        require_anndata(where, root)
        if key in root and not overwrite:
            raise taken(where / key)


def write_key(
    shape: tuple[int, int], arrange: Arranger, where: Location, key: str, overwrite: bool
) -> None:
    file = File(where)
    check_key(where, key, overwrite)
    with opened(file) as root:
        if root.mode != "r":
            raise PermissionError(f"cannot add to {where.name}: it is open for writing; close it")
        names = names_at(where, root, key, itemgetter(()), shape)
    blocks = arrange(names)
    with _local_draft(where, overwrite=True) as path:
        if where.local:
            shutil.copyfile(where.path, path)
        else:
            where.fs.get_file(where.path, path)
        _write_matrix(blocks, path, "r+", key, partial(_make_room, key))
        file.check()  # What another writer added in the meantime must not be lost.


@contextmanager
def _local_draft(where: Location, overwrite: bool) -> Iterator[str]:
    """HDF5 needs a file that it can seek in, so one for a URL is made here and then uploaded."""
    with draft_file(where, overwrite) as draft:
        if where.local:
            yield draft
            return
        with tempfile.TemporaryDirectory(
            dir=dask.config.get("temporary-directory", None)
        ) as folder:
            yield (path := os.path.join(folder, "draft.h5ad"))
            where.fs.put_file(path, draft)


def _add_tables(matrix: StoredMatrix, root: Any) -> None:
    root.attrs.update(encoding("anndata"))
    for name in *GROUPS, "uns":
        root.create_group(name).attrs.update(encoding("dict"))
    string = import_extra("h5py", "hdf5").string_dtype()
    for axis, name in enumerate(("obs", "var")):
        own = matrix.labels(axis)
        names = as_text(np.arange(matrix.blocks.shape[axis]) if own is None else own)
        if (frame := matrix.tables(axis)) is not None:
            frame = frame.set_axis(names).rename_axis(frame.index.name)
            import_extra("anndata.io", "anndata").write_elem(root, name, frame)
            continue
        table = root.create_group(name)
        table.attrs.update({**encoding("dataframe"), "_index": "_index", "column-order": []})
        index = table.create_dataset("_index", names.shape, string, names)
        index.attrs.update(encoding("string-array"))


def _make_room(key: str, root: Any) -> None:
    group = key.rpartition("/")[0]
    if group and group not in root:
        root.create_group(group).attrs.update(encoding("dict"))
    if key in root:
        del root[key]


def _write_matrix(
    blocks: Blocks, path: str, mode: str, key: str, prepare: Callable[[Any], None]
) -> None:
    lay_out = partial(_lay_out, path, mode, key, prepare, encoding_of(blocks))
    if not blocks.sparse:
        [start] = lay_out({"": (blocks.shape, blocks.dtype)})
        with open(path, "r+b") as stream:
            stream.seek(start)
            for block in dense_in_order(blocks, axis=0):
                stream.write(raw_bytes(block))
        return
    with sparse_in_order(blocks) as (row_blocks, counts):
        above = boundaries(counts).tolist()
        index = index_dtype(*blocks.shape, above[-1])
        sizes, dtypes = (above[-1], above[-1], blocks.shape[0] + 1), (blocks.dtype, index, index)
        starts = lay_out({n: ((s,), t) for n, s, t in zip(CSR_ARRAYS, sizes, dtypes, strict=True)})
        with open(path, "r+b") as stream:
            stream.seek(starts[2])
            starts[2] += stream.write(bytes(index.itemsize))
            for before, (data, indices, indptr) in zip(
                above, row_blocks(*CSR_ARRAYS), strict=False
            ):
                for k, values in enumerate((data, indices, indptr[1:] + np.int64(before))):
                    stream.seek(starts[k])
                    starts[k] += stream.write(raw_bytes(values.astype(dtypes[k], copy=False)))


def _lay_out(
    path: str,
    mode: str,
    key: str,
    prepare: Callable[[Any], None],
    attributes: dict[str, Any],
    arrays: dict[str, tuple[tuple[int, ...], np.dtype]],
) -> list[int]:
    """Write everything but the matrix's values, and give the offset at which each array starts.

    ``arrays`` has the shape and the dtype of each, by its path under the key.
    """
    h5py, starts = import_extra("h5py", "hdf5"), []
    # Through a Python file, a full disk is an OSError. HDF5's own driver gives other types.
    with open(path, "r+b" if mode == "r+" else "w+b", buffering=0) as file:
        stream = _Tolerant(file)
        with h5py.File(stream, mode) as root:
            prepare(root)
            for name, (shape, dtype) in arrays.items():
                settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
                settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
                array = root.create_dataset(
                    f"{key}/{name}".rstrip("/"), shape, dtype, dcpl=settings, fill_time="never"
                )
                starts.append(array.id.get_offset() if array.size else 0)
            root[key].attrs.update(attributes)
        if stream.failure is not None:
            raise stream.failure
    return starts


class _Tolerant:
    """A file that keeps the first failure to write for later, since HDF5 cannot close after one."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)

    def write(self, content: Any) -> None:
        with self._keeping_failure():
            if self.file.write(content) != len(content):
                raise OSError(errno.ENOSPC, "a write was cut short")

    def truncate(self, size: int) -> None:
        with self._keeping_failure():
            self.file.truncate(size)

    @contextmanager
    def _keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error
