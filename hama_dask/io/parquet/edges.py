"""Edges from the columns of a Parquet table."""

from collections.abc import Iterator
from functools import partial

from ...kernels.text.names import Names
from ..columns import Chosen
from ..edge_source import Edges, EdgeSource, signed_ids, typed_edge_columns
from ..file import Location
from ..vocabulary import number_strings
from .table import Share, open_table


def parquet_source(where: Location, chosen: Chosen, ids: str | None) -> EdgeSource:
    table = open_table(where)
    names, dtypes = list(table.dtypes), list(table.dtypes.values())
    with where.naming_faults():
        at, named = typed_edge_columns(names, dtypes, chosen, ids, table.ordered)
    columns = [names[k] for k in at]
    return EdgeSource(
        where, [partial(_edges, share, columns) for share in table.shares], named, table.nbytes
    )


def _edges(share: Share, columns: list[str], names: Names | None) -> Iterator[Edges]:
    for batch in share.columns(columns):
        if names is not None:
            ends = [number_strings(column, names) for column in batch[:2]]
        else:
            with share.source.where.naming_faults():
                ends = [signed_ids(column.to_numpy(zero_copy_only=False)) for column in batch[:2]]
        weights = (column.to_numpy(zero_copy_only=False).astype(float) for column in batch[2:])
        yield *ends, *weights
