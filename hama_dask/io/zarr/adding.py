"""Adding a matrix to an AnnData store, in that store's own version of Zarr."""

import json
import warnings
from functools import partial

import zarr

from ..annotated import Arranger, encoding, names_at, require_anndata
from ..file import Location
from ..output import check_free, new_file
from ..stored import no_labels
from . import store
from .chunked import describe_group
from .foreign import as_store, load_whole, open_root
from .metadata import read_json


def check_key(where: Location, key: str, overwrite: bool) -> None:
    check_free(where, overwrite=True)
    require_anndata(where, open_root(where))
    if where.fs.exists((where / key).path):
        store.check(where / key, overwrite)


def write_key(
    shape: tuple[int, int], arrange: Arranger, where: Location, key: str, overwrite: bool
) -> None:
    root, group = open_root(where), key.rpartition("/")[0]
    blocks = arrange(names_at(where, root, key, partial(load_whole, where), shape))
    version, consolidated = root.metadata.zarr_format, False

    def before_replacing() -> None:
        nonlocal consolidated
        check_key(where, key, overwrite)
        consolidated = _drop_consolidated(where)
        if group and group not in root:
            if where.local:
                where.fs.makedirs((where / group).path, exist_ok=True)
            describe_group(where / group, encoding("dict"), version)

    try:
        store.write_node(
            blocks, where / key, overwrite, no_labels, before_replacing, where, version
        )
    finally:
        if consolidated:
            with warnings.catch_warnings(action="ignore"):  # zarr warns that this is not standard.
                zarr.consolidate_metadata(as_store(where), zarr_format=version)


def _drop_consolidated(where: Location) -> bool:
    """Remove the store's copy of all its metadata, and give whether it had one.

    Readers trust that copy, so after a kill they would read new chunks by the old layout.
    """
    top = read_json(where / "zarr.json")
    if top.pop("consolidated_metadata", None):
        with new_file(where / "zarr.json", overwrite=True) as stream:
            stream.write(json.dumps(top).encode())
        return True
    if found := where.fs.exists((where / ".zmetadata").path):
        where.fs.rm_file((where / ".zmetadata").path)
    return found
