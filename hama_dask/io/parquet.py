"""Parquet tables of (row, column, value), in one file or a folder of them."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np

from ..blocks.grid import Blocks
from ..blocks.sizes import block_count
from ..errors import import_extra
from ..kernels.sparse.csr import index_dtype
from ..shuffle.entries import batch_length
from .arrays import CSR_ARRAYS
from .columns import triple_columns
from .eager import scanner, whole_if_small
from .file import File, Location
from .in_order import sparse_in_order, triples_in_order
from .limits import checked_dtype, matrix_shape
from .stored import Stored
from .triples import from_batches

_SHAPE = b"hama_dask.shape"
_UNNAMED = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class Share:
    """Some row groups of one file."""

    source: File
    groups: list[int]
    batch: int
    #: The value of each column that the table was partitioned by, which is in the file's path.
    partition: dict[str, Any]

    def columns(self, names: list[str]) -> Iterator[list[Any]]:
        """Batches of Arrow arrays."""
        stored = [name for name in names if name not in self.partition]
        with _opened(self.source) as table:
            for group in self.groups:  # Given several, Arrow reads ahead through them all.
                for batch in table.iter_batches(self.batch, [group], stored, use_threads=False):
                    yield [self._column(batch, name) for name in names]

    def _column(self, batch: Any, name: str) -> Any:
        if name in self.partition:
            column = import_extra("pyarrow", "parquet").repeat(self.partition[name], len(batch))
        elif name in batch.schema.names:
            column = batch[name]
        else:
            raise self.source.error(
                f"the index {name!r} is not stored; save it after reset_index()"
            )
        if column.null_count:
            raise self.source.error(f"the column {name!r} has missing values")
        return column


@dataclass(frozen=True)
class ParquetTable:
    #: Of the columns, in the order of the frame that was saved. Levels of its index come first.
    dtypes: dict[str, np.dtype]
    #: Whether that order may decide which columns are meant.
    ordered: bool
    shares: list[Share]
    #: Arrow's metadata of each row group that has rows.
    groups: list[Any]
    #: About the size of the triples.
    nbytes: int
    #: The shape that we wrote the file with.
    shape: Any = None


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    with file.open() as stream:
        try:
            # By name, Arrow reads without the GIL.
            source = file.where.path if file.where.local else stream
            with parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as table:
                yield table
        except arrow.ArrowException as error:
            raise file.error(f"cannot read it as Parquet ({error})") from error


def open_table(where: Location) -> ParquetTable:
    """The columns, and shares of about a block each."""
    (files, partitions), groups, schemas = _files(where), [], []
    for file, partition in zip(files, partitions, strict=True):
        with _opened(file) as table:
            groups.append(list(map(table.metadata.row_group, range(table.num_row_groups))))
            schema = table.schema_arrow
        empty = schema.empty_table()
        schemas.append({name: empty[name].to_numpy().dtype for name in schema.names})
        for name, value in partition.items():
            schemas[-1].setdefault(
                name, np.dtype(type(value) if type(value) in (int, float) else "O")
            )
        if schemas[-1] != schemas[0]:
            raise file.error(f"its columns differ from those of {files[0].where.name}")
    sizes = [[group.num_rows for group in some] for some in groups]
    rows = sum(map(sum, sizes))
    most = max(1, rows // block_count(16 * rows))
    shares, batch = [], batch_length()
    for file, counts, partition in zip(files, sizes, partitions, strict=True):
        homes = (np.cumsum(counts, dtype=np.int64) - counts) // most
        partition = {name: value for name, value in partition.items() if name not in schema.names}
        shares += [
            Share(file, np.flatnonzero(homes == k).tolist(), batch, partition)
            for k in np.unique(homes)
        ]
    names, ordered = _frame_order(list(schemas[0]), schema)
    dtypes = {name: schemas[0].get(name, np.dtype(np.int64)) for name in names}
    filled = [group for some in groups for group in some if group.num_rows]
    shape = json.loads((schema.metadata or {}).get(_SHAPE, "null")) if len(files) == 1 else None
    return ParquetTable(dtypes, ordered, shares, filled, 16 * rows, shape)


def _frame_order(names: list[str], schema: Any) -> tuple[list[str], bool]:
    """The columns as pandas' metadata orders them, and whether that order tells their meaning."""
    frame = schema.pandas_metadata or {}
    index = [n if isinstance(n, str) else n["name"] for n in frame.get("index_columns", ())]
    if len(index) == 1 and (index[0] is None or _UNNAMED.fullmatch(str(index[0]))):
        names, index = [name for name in names if name != index[0]], []  # These only number rows.
    listed = [column.get("field_name") for column in frame.get("columns", ())]
    known = set(names) <= set(listed)
    rest = [name for name in (listed if known else names) if name in names and name not in index]
    # One named index may hold the rows of a matrix, or only ids of the entries.
    return [*map(str, index), *rest], len(index) != 1 and (known or set(names) <= set(schema.names))


def _files(where: Location) -> tuple[list[File], list[dict[str, Any]]]:
    """The files, and the values that folders such as ``user=7`` give to each one's rows."""
    if not where.fs.isdir(where.path):
        return [File(where)], [{}]
    names, partitions = [], []
    for name in where.files():
        if not any(step.startswith((".", "_")) and "=" not in step for step in name.split("/")):
            steps = (step.split("=", 1) for step in name.split("/")[:-1] if "=" in step)
            names.append(name)
            partitions.append({unquote(column): unquote(value) for column, value in steps})
    if not names:
        raise where.error("the folder has no Parquet files")
    for column in set(partitions[0]).intersection(*partitions):
        values = _typed([partition[column] for partition in partitions])
        for partition, value in zip(partitions, values, strict=True):
            partition[column] = value
    return [File(where / name) for name in names], partitions


def _typed(values: list[str]) -> list[Any]:
    for kind in int, float:
        with suppress(ValueError):
            if all(str(kind(value)) == value for value in values):
                return list(map(kind, values))
    return [None if value == "__HIVE_DEFAULT_PARTITION__" else value for value in values]


def read(where: Location, key: str | None = None, shape: tuple[int, int] | None = None) -> Stored:
    table = open_table(where)
    every = list(table.dtypes)
    try:
        names = [every[k] for k in triple_columns(every, key, table.ordered)]
    except ValueError as error:
        raise where.error(str(error)) from None
    for name in names[:2]:
        if table.dtypes[name].kind not in "iu":
            raise where.error(
                f"the column {name!r} holds {table.dtypes[name]}, not indices; "
                "hd.graph.read_edges reads pairs of names"
            )
    if shape is None and names[:2] == ["row", "col"]:
        shape = table.shape
    dtype = checked_dtype(where, table.dtypes[names[2]] if names[2:] else float)
    readers = [partial(_triples, share, names) for share in table.shares]
    sizes = (None, _stated_width(table, names[1])) if shape is None else matrix_shape(where, shape)
    blocks = from_batches("read-parquet", where, readers, dtype, sizes, scanner(table.nbytes))
    return Stored(whole_if_small(table.nbytes, blocks))


def _stated_width(table: ParquetTable, name: str) -> int | None:
    """One more than a column's greatest value, if the files' statistics give that."""
    width = 0
    for group in table.groups:
        columns = map(group.column, range(group.num_columns))
        stated = next((c.statistics for c in columns if c.path_in_schema == name), None)
        if not (stated and stated.has_min_max and 0 <= stated.max < 2**62):
            return None
        width = max(width, stated.max + 1)
    return width or None


def _triples(share: Share, names: list[str], count: int) -> Iterator[tuple[np.ndarray, ...]]:
    for columns in share.columns(names[:count]):
        batch = tuple(column.to_numpy(zero_copy_only=False) for column in columns)
        yield batch if len(batch) == count else (*batch, np.ones(len(batch[0])))


def write(blocks: Blocks, stream: BinaryIO) -> None:
    """Write a real, sparse matrix's entries in the order of their rows."""
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    index, length = index_dtype(*blocks.shape), batch_length()
    dtypes = {"row": index, "col": index, "value": blocks.dtype}
    fields = [(name, arrow.from_numpy_dtype(dtype)) for name, dtype in dtypes.items()]
    schema = arrow.schema(fields, {_SHAPE: json.dumps(blocks.shape)})
    with sparse_in_order(blocks) as (row_blocks, _), parquet.ParquetWriter(stream, schema) as out:
        for rows, columns, values in triples_in_order(row_blocks(*CSR_ARRAYS), length):
            arrays = [rows.astype(index), columns.astype(index, copy=False), values]
            out.write_table(arrow.table(arrays, schema=schema))
