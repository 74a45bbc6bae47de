"""The store: a Zarr array if dense, AnnData's CSR group if sparse. docs/files.md has the layout."""

import json
import re
import uuid
from functools import partial
from typing import Any

import numpy as np

from ...blocks.grid import Blocks
from ...errors import HamaError
from ..arrays import CSR_ARRAYS, compressed_blocks, dense_blocks
from ..file import File, Location
from ..output import check_free, leftovers, new_folder
from ..stored import LabelReader, Stored
from .chunked import Chunked, write_metadata
from .dense_writing import write_dense
from .sparse_writing import write_sparse

VERSION = 1

_OURS = "hama_dask"
_LABELS = ("row_labels", "column_labels")
_METADATA = ("zarr.json", ".zarray", ".zgroup")
_MATRIX_FILES = re.compile(
    r"zarr\.json|\.z(array|attrs|group|metadata)|\.DS_Store|(c\.)?[\d.]+|c|"
    + "|".join(CSR_ARRAYS + _LABELS)
)


def read(where: Location, key: str | None = None) -> Stored:
    node = where / key if key else where
    ours = _attributes(node).get(_OURS)
    if ours is not None:
        try:
            if stored := _read_ours(node, ours):
                return stored
        except (KeyError, TypeError, ValueError, IndexError) as error:
            if isinstance(error, HamaError):
                raise
            raise node.error(f"its metadata is damaged ({error!r})") from error
    from .foreign import read_tree

    return read_tree(where, key, _guard(where))


def _read_ours(where: Location, ours: dict[str, Any]) -> Stored | None:
    if ours["version"] != VERSION:
        raise where.error(
            f"the store has format version {ours['version']}, and this release reads version "
            f"{VERSION}; upgrade hama-dask"
        )
    if not ours["complete"]:
        raise where.error("the store is incomplete: it is being written, or its write was stopped")
    guard, metadata = _guard(where), _json(where / "zarr.json")
    dense = metadata["node_type"] == "array"
    folders = [where] if dense else [where / name for name in CSR_ARRAYS]
    arrays: list[Any] = [Chunked.described(f, _json(f / "zarr.json"), guard) for f in folders]
    if None in arrays:  # Another tool has copied it, attributes and all.
        return None
    if dense:
        blocks = dense_blocks(where, arrays[0])
    else:
        shape = metadata["attributes"]["shape"]
        rows, starts = np.array([ours["rows"], ours["starts"]], np.int64)
        if (rows[-1], starts[-1]) != (shape[0], arrays[0].shape[0]):  # or has appended to it
            return None
        blocks = compressed_blocks(where, "csr", shape, arrays, (rows, starts))
    return Stored(blocks, partial(_read_labels, where, guard, ours["labels"]))


def _guard(where: Location) -> File:
    """The store's top metadata file."""
    for name in _METADATA:
        if where.fs.isfile((where / name).path):
            return File(where / name)
    if where.fs.exists(where.path):
        raise where.error("this is not a Zarr store, or its write was stopped: it has no zarr.json")
    kept = "".join(f"; a stopped write left the old matrix at {p}" for p in leftovers(where, "old"))
    raise FileNotFoundError(f"{where.name} does not exist{kept}")


def _json(where: Location) -> dict[str, Any]:
    """A metadata file; empty, if there is none."""
    try:
        found = json.loads(where.fs.cat_file(where.path))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError as error:
        raise where.error(f"the metadata is damaged ({error})") from None
    if not isinstance(found, dict):
        raise where.error("the metadata is damaged")
    return found


def _attributes(where: Location) -> dict[str, Any]:
    return _json(where / "zarr.json").get("attributes") or _json(where / ".zattrs")


def _read_labels(where: Location, guard: File, kept: list[str], axis: int) -> np.ndarray | None:
    if _LABELS[axis] not in kept:
        return None
    import zarr

    from .foreign import as_store, load_whole

    guard.check()
    folder = where / _LABELS[axis]
    array = zarr.open_array(as_store(folder), mode="r") if _json(folder / "zarr.json") else None
    if array is None or array.nchunks_initialized < array.nchunks:
        raise folder.error("some of the labels are missing")
    labels = load_whole(folder, guard, array)
    return labels if labels.dtype.kind in "iu" else labels.astype(object)


def _write_labels(where: Location, labels: np.ndarray) -> None:
    import zarr

    from .foreign import as_store

    zarr.create_array(
        as_store(where),
        shape=labels.shape,
        chunks=(max(1, min(len(labels), 1 << 18)),),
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
    names = [path.rstrip("/").rpartition("/")[2] for path in where.fs.ls(where.path, detail=False)]
    if other := [name for name in names if not _MATRIX_FILES.fullmatch(name)]:
        raise FileExistsError(f"{refusal}: it holds {min(other)!r}")
    attributes = _attributes(where)
    shape = (_json(where / "zarr.json") or _json(where / ".zarray")).get("shape", ())
    sparse = attributes.get("encoding-type") in ("csr_matrix", "csc_matrix")
    if names and not (_OURS in attributes or sparse or len(shape) in (1, 2)):
        raise FileExistsError(refusal)


def write(blocks: Blocks, where: Location, overwrite: bool, labels: LabelReader) -> None:
    ours: dict[str, Any] = {"version": VERSION, "id": uuid.uuid4().hex, "complete": False}
    mark = partial(write_metadata, metadata={"node_type": "group"}, attributes={_OURS: dict(ours)})
    with new_folder(where, mark, partial(check, where, overwrite)) as draft:
        ours.update(complete=True, labels=[])
        for axis, name in enumerate(_LABELS):
            if (found := labels(axis)) is not None:
                _write_labels(draft / name, found)
                ours["labels"].append(name)
        if not blocks.sparse:
            encoding = {"encoding-type": "array", "encoding-version": "0.2.0"}
            write_dense(blocks, draft).describe({**encoding, _OURS: ours})
            return
        ours["rows"], ours["starts"] = write_sparse(blocks, draft)
        encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0"}
        attributes = {**encoding, "shape": blocks.shape, _OURS: ours}
        write_metadata(draft, {"node_type": "group"}, attributes)
