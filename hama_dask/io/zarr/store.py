"""The store: a Zarr array if dense, AnnData's CSR group if sparse. docs/files.md has the layout."""

import json
import re
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...blocks.grid import Blocks
from ...errors import HamaError
from ..annotated import encoding_of
from ..arrays import CSR_ARRAYS, compressed_blocks, dense_blocks
from ..file import File, Location
from ..output import FolderOutput, check_free
from ..stored import LabelReader, StoredMatrix
from .chunked import Chunked, describe_group, group_metadata
from .dense_writing import write_dense
from .metadata import attributes_of, metadata_file, read_json
from .sparse_writing import write_sparse

VERSION = 1

_OURS = "hama_dask"
_LABELS = ("row_labels", "column_labels")
# A few megabytes of short names.
_LABELS_A_CHUNK = 1 << 18
# What a store of one matrix can hold. A folder with anything else is never replaced.
_MATRIX_FILES = re.compile(
    r"zarr\.json|\.z(array|attrs|group|metadata)|\.DS_Store|(c\.)?[\d.]+|c|"
    + "|".join(CSR_ARRAYS + _LABELS)
)


def read(where: Location, key: str | None = None) -> StoredMatrix:
    node, stored = where / key if key else where, None
    ours = attributes_of(node).get(_OURS)
    try:
        stored = None if ours is None else _read_ours(node, ours)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        if isinstance(error, HamaError):
            raise
        raise node.error(f"its metadata is damaged ({error!r})") from error
    if stored and ours and (ours["labels"] or not key):
        return stored
    if key is None and _OURS in attributes_of(where / "X"):  # zarr would fill in a lost chunk.
        return read(where, "X")
    from .foreign import in_its_store, read_tree  # It imports zarr, which takes a while.

    if stored and key:
        return in_its_store(stored.blocks, where, key.strip("/"))
    return read_tree(where, key)


def _read_ours(where: Location, ours: dict[str, Any]) -> StoredMatrix | None:
    if ours["version"] != VERSION:
        raise where.error(
            f"the store has format version {ours['version']}, and this release reads version "
            f"{VERSION}; upgrade hama-dask"
        )
    if not ours["complete"]:
        raise where.error("the store is incomplete: it is being written, or its write was stopped")
    guard, metadata = metadata_file(where), read_json(where / "zarr.json")
    dense = metadata["node_type"] == "array"
    folders = [where] if dense else [where / name for name in CSR_ARRAYS]
    arrays: list[Any] = [Chunked.described(f, read_json(f / "zarr.json"), guard) for f in folders]
    if None in arrays:  # Another tool has copied it, attributes and all.
        return None
    if dense:
        blocks = dense_blocks(where, arrays[0])
    else:
        shape = metadata["attributes"]["shape"]
        rows, starts = np.array([ours["rows"], ours["starts"]], np.int64)
        if (rows[-1], starts[-1]) != (shape[0], arrays[0].shape[0]):  # Another tool appended to it.
            return None
        blocks = compressed_blocks(where, "csr", shape, arrays, (rows, starts))
    return StoredMatrix(blocks, partial(_read_labels, where, guard, ours["labels"]))


def _read_labels(where: Location, guard: File, kept: list[str], axis: int) -> np.ndarray | None:
    if _LABELS[axis] not in kept:
        return None
    import zarr

    from .foreign import as_store, load_whole

    guard.check()
    folder = where / _LABELS[axis]
    array = zarr.open_array(as_store(folder), mode="r") if read_json(folder / "zarr.json") else None
    if array is None or array.nchunks_initialized < array.nchunks:
        raise folder.error("some of the labels are missing")
    labels = load_whole(folder, array)
    return labels if labels.dtype.kind in "iu" else labels.astype(object)


def _write_labels(where: Location, labels: np.ndarray) -> None:
    import zarr

    from .foreign import as_store

    zarr.create_array(
        as_store(where),
        shape=labels.shape,
        chunks=(max(1, min(len(labels), _LABELS_A_CHUNK)),),
        dtype=labels.dtype if labels.dtype.kind in "iu" else str,
        compressors=zarr.codecs.Crc32cCodec(),
        zarr_format=3,
        config={"write_empty_chunks": True},
    )[:] = labels


def check(where: Location, overwrite: bool) -> None:
    """Refuse a path at which a store cannot be written, or that holds more than a matrix."""
    if not check_free(where, overwrite):
        return
    refusal = f"{where.name} is not a matrix store, so it will not be replaced"
    if not where.fs.isdir(where.path):
        raise FileExistsError(refusal)
    names = where.children()
    if other := [name for name in names if not _MATRIX_FILES.fullmatch(name)]:
        raise FileExistsError(f"{refusal}: it holds {min(other)!r}")
    attributes = attributes_of(where)
    shape = (read_json(where / "zarr.json") or read_json(where / ".zarray")).get("shape", ())
    sparse = attributes.get("encoding-type") in ("csr_matrix", "csc_matrix")
    if names and not (_OURS in attributes or sparse or len(shape) in (1, 2)):
        raise FileExistsError(refusal)


def write(matrix: StoredMatrix, where: Location, overwrite: bool) -> None:
    write_node(matrix.blocks, where, overwrite, matrix.labels, partial(check, where, overwrite))


def write_node(
    blocks: Blocks,
    where: Location,
    overwrite: bool,
    labels: LabelReader,
    before_replacing: Callable[[], None],
    outer: Location | None = None,
    zarr_format: int = 3,
) -> None:
    """Write a store of its own, or one inside the ``outer`` store, in that store's format."""
    ours: dict[str, Any] = {"version": VERSION, "id": uuid.uuid4().hex, "complete": False}
    marker = json.dumps(group_metadata({_OURS: ours})).encode()
    with FolderOutput(where, overwrite, marker, before_replacing, outer).draft() as draft:
        ours.update(complete=True, labels=[])
        for axis, name in enumerate(_LABELS):
            if (found := labels(axis)) is not None:
                _write_labels(draft / name, found)
                ours["labels"].append(name)
        attributes = {**encoding_of(blocks), **({_OURS: ours} if zarr_format == 3 else {})}
        if blocks.sparse:
            ours["rows"], ours["starts"] = write_sparse(blocks, draft, zarr_format)
            describe_group(draft, attributes, zarr_format)
        else:
            write_dense(blocks, draft, zarr_format).describe(attributes)
        if zarr_format == 2:
            draft.fs.rm_file((draft / "zarr.json").path)
