"""What the graph commands share: reading a graph, and writing a value for each vertex."""

import csv
import io
from typing import Any

import click

from . import operands, options

# The lines that are formatted at a time.
_BATCH = 1 << 16
_SEPARATORS = {"csv": ",", "tsv": "\t"}

top = click.option(
    "--top", type=click.IntRange(0), default=10, show_default=True, help="How many to print."
)
edge_columns = options.together(
    click.option("--source", metavar="COLUMN", help="The name or position of the sources."),
    click.option("--target", metavar="COLUMN", help="The name or position of the targets."),
    click.option("--ids", type=click.Choice(["integers", "names"]), help="What vertices are."),
    click.option(
        "--directed/--undirected",
        default=None,
        help="Whether an edge goes one way or both. By default one, unless the file says both.",
    ),
    options.text_tables,
)


def read_graph(path: str, weighted: bool, **given: Any) -> tuple[Any, Any]:
    """The adjacency matrix in a file, and its vertices' labels. Options are for ``read_edges``."""
    import numpy as np

    import hama_dask as hd

    given = {name: value for name, value in given.items() if value is not None}
    if _is_edge_list(path):
        given = given if weighted else {"weight": False, **given}
        graph = hd.graph.read_edges(path, **given, **options.text_options())
        return graph.adjacency, graph.labels
    if given:
        raise click.UsageError("--undirected, --duplicates and the columns are for edge lists")
    A = operands.read_matrix(path)
    if A.row_labels is not None:
        return A, A.row_labels
    click.echo("The matrix has no labels, so vertices are numbered from 0.")
    return A, np.arange(A.shape[0])


def _is_edge_list(path: str) -> bool:
    """Text and Parquet are taken to list edges, unless --index-col says that they are a table."""
    listed = operands.format_of(path) in (None, "csv", "parquet")
    return listed and "index_col" not in options.text_options()


def printable(label: Any) -> str:
    name = str(label)
    return name if name.isprintable() else ascii(name)


def check_table(path: str, overwrite: bool) -> None:
    """Raise now what ``write_table`` would raise about the path, before any long work."""
    from ..io.file import locate
    from ..io.output import check_file

    where = locate(path)
    if where.suffix not in _SEPARATORS:
        raise click.ClickException(f"--out must name a .csv or .tsv file, not {path}")
    check_file(where, overwrite)


def write_table(path: str, overwrite: bool, heading: str, labels: Any, values: Any) -> None:
    from ..io.file import locate
    from ..io.label_text import inert, storable
    from ..io.output import new_file

    where = locate(path)
    separator = _SEPARATORS[where.suffix]
    with new_file(where, overwrite) as stream:
        stream.write(_lines([("vertex", heading)], separator))
        for start in range(0, len(values), _BATCH):
            batch = slice(start, start + _BATCH)
            names = (
                inert(x) if isinstance(x, str) else x for x in storable(labels[batch]).tolist()
            )
            stream.write(_lines(zip(names, values[batch].tolist(), strict=True), separator))
    click.echo(f"Wrote {path}")


def _lines(rows: Any, separator: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
