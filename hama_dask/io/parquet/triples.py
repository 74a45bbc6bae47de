"""A sparse matrix as a Parquet table of rows, columns and values."""

import base64
import json
import zlib
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from ...algebra.layout.convert import to_sparse
from ...blocks.grid import Blocks
from ...errors import import_extra
from ...kernels.sparse.csr import index_dtype
from ...shuffle.entries import batch_length
from ..arrays import CSR_ARRAYS
from ..columns import advice, names_an_id, triple_columns
from ..file import Location
from ..in_order import sparse_in_order, triples_in_order
from ..limits import checked_dtype, matrix_shape, require_real
from ..output import new_file
from ..stored import LabelReader, StoredMatrix
from ..triples import Ids, survey
from ..vocabulary import Vocabulary, widest
from .table import ParquetTable, open_table

# Our keys in a file's metadata. The labels are a JSON object by column, in zlib and base 64.
_SHAPE, _LABELS = b"hama_dask.shape", b"hama_dask.labels"


def read(
    where: Location,
    key: str | None = None,
    shape: tuple[int, int] | None = None,
    ids: str | None = None,
) -> StoredMatrix:
    table = open_table(where)
    columns = _columns(where, table, key, shape is not None or ids is not None)
    stated = [_stated_labels(where, table).get(name) for name in columns[:2]]
    if shape is None and columns[:2] == ["row", "col"] and ids is None:
        shape = json.loads(table.metadata.get(_SHAPE, "null"))
    sizes = (None, None) if shape is None else matrix_shape(where, shape)
    axes = []
    for name, size, labels in zip(columns, sizes, stated, strict=False):
        kind = table.dtypes[name].kind
        if labels is not None and _repeat(labels):
            axes.append(Ids(len(labels)))
        elif kind in "iu" and ids is None and labels is None:
            axes.append(Ids(size))
        else:
            arrange = None if labels is None else partial(_as_stated, labels)
            axes.append(Ids(size, widest(table.dtypes[name]), arrange))
    dtype = checked_dtype(where, table.dtypes[columns[2]] if columns[2:] else float)
    found = survey(table.listing(where, columns, axes)).matrix("read-parquet", dtype)
    kept = [stated[k] if axes[k].dtype is None else found.labels(k) for k in (0, 1)]
    return StoredMatrix(found.blocks, kept.__getitem__)


def _columns(where: Location, table: ParquetTable, key: str | None, declared: bool) -> list[str]:
    """``declared`` is whether the caller has said, by an option, that the table holds triples."""
    every = list(table.dtypes)
    with where.naming_faults():
        columns = [every[k] for k in triple_columns(every, key, table.ordered)]
    for name in columns[:2]:
        if table.dtypes[name].kind not in "iuOM":
            raise where.error(
                f"the column {name!r} holds {table.dtypes[name]}, not indices or names; "
                f"{advice('key=...')}, or give a dense table to hd.asmatrix as a DataFrame"
            )
    plain = [n for n in columns[:2] if table.dtypes[n].kind in "iu" and not names_an_id(n)]
    if plain and key is None and not declared:
        raise where.error(
            f"the column {plain[0]!r} may hold indices, or the values of a dense table. For "
            f"triples, {advice('key=' + repr(','.join(columns)))}; give a table to hd.asmatrix "
            "as a DataFrame"
        )
    return columns


def _stated_labels(where: Location, table: ParquetTable) -> dict[str, np.ndarray]:
    """The labels that we wrote the file with, in their order, those of empty rows included."""
    if _LABELS not in table.metadata:
        return {}
    try:
        found = json.loads(zlib.decompress(base64.b64decode(table.metadata[_LABELS])))
        return {name: np.array(own["labels"], own["dtype"]) for name, own in found.items()}
    except (ValueError, TypeError, KeyError, zlib.error) as error:
        raise where.error(f"its labels are damaged ({error!r})") from error


def _repeat(labels: np.ndarray) -> bool:
    """Labels that repeat do not tell entries apart, so the table then has positions."""
    return len(set(labels.tolist())) < len(labels)


def _as_stated(stated: np.ndarray, found: Any) -> Vocabulary:
    known = {label: at for at, label in enumerate(stated.tolist())}
    places = np.array([known.get(label, -1) for label in found.labels.tolist()], np.int64)
    # Another tool may have changed the table, and kept its metadata.
    return found if (places < 0).any() else found.moved(places, stated)


def write(matrix: StoredMatrix, where: Location, overwrite: bool) -> None:
    require_real(where, matrix.blocks)
    with new_file(where, overwrite) as stream:
        _write(to_sparse(matrix.blocks), stream, matrix.labels)


def _write(blocks: Blocks, stream: BinaryIO, labels: LabelReader) -> None:
    """Write the entries in the order of their rows, by label if there are any."""
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    index, length = index_dtype(*blocks.shape), batch_length()
    given = {name: x for axis, name in enumerate(("row", "col")) if (x := labels(axis)) is not None}
    ids = {
        name: arrow.array(own, arrow.string() if own.dtype.kind == "O" else None)
        for name, own in given.items()
        if not _repeat(own)
    }
    types = {name: arrow.from_numpy_dtype(index) for name in ("row", "col")}
    types |= {name: own.type for name, own in ids.items()}
    types["value"] = arrow.from_numpy_dtype(blocks.dtype)
    schema = arrow.schema(types, {_SHAPE: json.dumps(blocks.shape)})
    with sparse_in_order(blocks) as (row_blocks, _), parquet.ParquetWriter(stream, schema) as out:
        for *places, values in triples_in_order(row_blocks(*CSR_ARRAYS), length):
            arrays = [
                ids[name].take(at) if name in ids else at.astype(index, copy=False)
                for name, at in zip(("row", "col"), places, strict=True)
            ]
            out.write_table(arrow.table([*arrays, values], schema=schema))
        if given:
            kept = {
                name: {"dtype": x.dtype.name, "labels": x.tolist()} for name, x in given.items()
            }
            packed = zlib.compress(json.dumps(kept).encode(), 1)
            out.add_key_value_metadata({_LABELS: base64.b64encode(packed)})
