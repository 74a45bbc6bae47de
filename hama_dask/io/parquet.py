"""Parquet tables of (row, column, value), in one file or a folder of them."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..blocks.sizes import block_count, task_room
from ..errors import import_extra
from .arrays import checked_dtype, matrix_shape
from .file import File, Location
from .small import at_once_if_small
from .stored import Stored
from .triples import from_batches

_USUAL_NAMES = (
    ("row", "rows", "i", "r", "row_index", "row_id", "source", "src", "from"),
    ("col", "cols", "column", "columns", "j", "c", "col_index", "col_id", "target", "dst", "to"),
    ("value", "values", "val", "vals", "data", "v", "x", "weight", "count"),
)


@dataclass(frozen=True)
class Share:
    """Some row groups of one file."""

    source: File
    groups: list[int]
    batch: int

    def columns(self, names: list[str]) -> Iterator[tuple[np.ndarray, ...]]:
        with _opened(self.source) as table:
            for group in self.groups:  # Given several, Arrow reads ahead through them all.
                for batch in table.iter_batches(self.batch, [group], names, use_threads=False):
                    for name in names:
                        if batch[name].null_count:
                            raise self.source.error(f"the column {name!r} has missing values")
                    yield tuple(batch[name].to_numpy(zero_copy_only=False) for name in names)


@dataclass(frozen=True)
class Table:
    dtypes: dict[str, np.dtype]
    shares: list[Share]
    rows: int


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    with file.open() as stream:
        try:
            yield parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except arrow.ArrowException as error:
            raise file.error(f"cannot read it as Parquet ({error})") from error


def open_table(where: Location) -> Table:
    """The columns, and shares of about a block each."""
    files, sizes, schemas = _files(where), [], []
    for file in files:
        with _opened(file) as table:
            groups = range(table.num_row_groups)
            sizes.append([table.metadata.row_group(group).num_rows for group in groups])
            empty = table.schema_arrow.empty_table()
        names = [name for name in empty.column_names if not name.startswith("__")]  # pandas' index
        schemas.append({name: empty[name].to_numpy().dtype for name in names})
        if schemas[-1] != schemas[0]:
            raise file.error(f"its columns differ from those of {files[0].where.name}")
    rows = sum(map(sum, sizes))
    most = max(1, rows // block_count(16 * rows))
    batch = int(np.clip(task_room() // 512, 1 << 10, 1 << 20))
    shares = []
    for file, counts in zip(files, sizes, strict=True):
        homes = (np.cumsum(counts, dtype=np.int64) - counts) // most
        shares += [
            Share(file, np.flatnonzero(homes == k).tolist(), batch) for k in np.unique(homes)
        ]
    return Table(schemas[0], shares, rows)


def _files(where: Location) -> list[File]:
    if not where.fs.isdir(where.path):
        return [File(where)]
    names = sorted(posixpath.relpath(path, where.path) for path in where.fs.find(where.path))
    parts = [n for n in names if not any(step.startswith((".", "_")) for step in n.split("/"))]
    if not parts:
        raise where.error("the folder has no Parquet files")
    return [File(where / name) for name in parts]


def triple_columns(
    where: Location, names: list[str], key: str | None = None, weights_optional: bool = False
) -> list[str]:
    """The columns of rows, columns and, if there is one, values: by name, or else in order."""
    if key is not None:
        chosen = [name.strip() for name in key.split(",")]
        if len(chosen) in (2, 3) and len(set(chosen) & set(names)) == len(chosen):
            return chosen
    else:
        known = [[name for name in names if name.lower() in usual] for usual in _USUAL_NAMES]
        rest = [name for name in names if not any(name in found for found in known)]
        counts = [len(found) for found in known]
        if counts == [1, 1, 1] or (weights_optional and counts == [1, 1, 0]):
            return [found[0] for found in known if found]
        if len(names) in (2, 3) and len(rest) == counts[: len(names)].count(0) and max(counts) < 2:
            return [(found or [rest.pop(0)])[0] for found in known[: len(names)]]
    raise where.error(
        f"name the columns of rows, columns and values, as in key='row,col,value'; "
        f"it has {', '.join(names)}"
    )


def read(where: Location, key: str | None = None, shape: tuple[int, int] | None = None) -> Stored:
    table = open_table(where)
    names = triple_columns(where, list(table.dtypes), key)
    for name in names[:2]:
        if table.dtypes[name].kind not in "iu":
            raise where.error(f"the column {name!r} holds {table.dtypes[name]}, not indices")
    dtype = checked_dtype(where, table.dtypes[names[2]] if names[2:] else float)
    readers = [partial(_triples, share, names) for share in table.shares]
    shape = None if shape is None else matrix_shape(where, shape)
    lazy = partial(from_batches, "read-parquet", where, readers, dtype, shape)
    return Stored(at_once_if_small(16 * table.rows, lazy))


def _triples(share: Share, names: list[str], values: bool) -> Iterator[tuple[np.ndarray, ...]]:
    for batch in share.columns(names[: 2 + values]):
        yield (*batch, np.ones(len(batch[0]))) if values and len(batch) == 2 else batch
