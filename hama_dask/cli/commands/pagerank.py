import csv
import io
from typing import Any

import click

from .. import operands, options

_BATCH = 1 << 16
_SEPARATORS = {"csv": ",", "tsv": "\t"}


@click.command()
@click.argument("edges")
@click.option("--out", "-o", metavar="PATH", help="Write every vertex and its rank, as CSV or TSV.")
@click.option(
    "--top", type=click.IntRange(0), default=10, show_default=True, help="How many to print."
)
@click.option("--damping", type=click.FloatRange(0, 1), default=0.85, show_default=True)
@click.option("--iterations", type=click.IntRange(0), help="Take exactly this many steps.")
@click.option("--undirected", is_flag=True, help="Each edge goes both ways.")
@click.option("--unweighted", is_flag=True, help="Ignore a column of weights.")
@click.option(
    "--duplicates",
    type=click.Choice(["first", "sum", "min"]),
    default="first",
    show_default=True,
    help="The weight of an edge that is listed more than once.",
)
@click.option("--source", metavar="COLUMN", help="The name or position of the sources.")
@click.option("--target", metavar="COLUMN", help="The name or position of the targets.")
@click.option("--weight", metavar="COLUMN", help="The name or position of the weights, or False.")
@click.option("--ids", type=click.Choice(["integers", "names"]), help="What the vertices are.")
@options.text_tables
@options.overwrite
@options.on_dask
def pagerank(
    edges: str,
    out: str | None,
    top: int,
    undirected: bool,
    unweighted: bool,
    duplicates: str,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Rank the vertices of the edge list EDGES, highest first.

    EDGES may also be an adjacency matrix in .mtx, .zarr, .npz, .npy or .h5. Its vertices are its
    row labels, or else the rows' numbers from 0.
    """
    import numpy as np

    import hama_dask as hd

    from ...io.file import locate
    from ...io.output import check_file, new_file

    if out is not None:
        where = locate(out)
        if where.suffix not in _SEPARATORS:
            raise click.ClickException(f"--out must name a .csv or .tsv file, not {out}")
        check_file(where, overwrite)
    columns = {name: settings.pop(name) for name in ("source", "target", "weight", "ids")}
    columns["weight"] = options.column(columns["weight"])
    if unweighted and columns["weight"] is None and _is_edge_list(edges):
        columns["weight"] = False
    graph, labels = _graph(edges, undirected, duplicates, columns)
    ranks = hd.graph.pagerank(graph, weighted=not unweighted, **settings).compute()
    order = np.argsort(-ranks, kind="stable")
    click.echo(f"{edges}: {len(ranks):,} vertices")
    for at in order[:top]:
        name = str(labels[at])
        click.echo(f"{ranks[at]:.6e}  {name if name.isprintable() else ascii(name)}")
    if out is not None:
        separator = _SEPARATORS[where.suffix]
        with new_file(where, overwrite) as stream:
            stream.write(_lines([("vertex", "rank")], separator))
            for start in range(0, len(order), _BATCH):
                batch = order[start : start + _BATCH]
                names = map(_inert, labels[batch].tolist())
                stream.write(_lines(zip(names, ranks[batch].tolist(), strict=True), separator))
        click.echo(f"Wrote {out}")


def _is_edge_list(path: str) -> bool:
    """A text table is one, unless the command was told where its row labels are."""
    from ...io.file import locate
    from ...io.formats import format_of

    listed = format_of(locate(path).suffix) in (None, "csv", "parquet")
    return listed and "index_col" not in options.text_options()


def _graph(
    path: str, undirected: bool, duplicates: str, columns: dict[str, Any]
) -> tuple[Any, Any]:
    """The adjacency matrix in a file, and the labels of its vertices."""
    import numpy as np

    import hama_dask as hd

    if _is_edge_list(path):
        graph = hd.graph.read_edges(
            path, not undirected, duplicates, **columns, **options.text_options()
        )
        return graph.adjacency, graph.labels
    if undirected or duplicates != "first" or any(v is not None for v in columns.values()):
        raise click.UsageError("--undirected, --duplicates and the columns are for edge lists")
    A = operands.read_matrix(path)
    if A.row_labels is not None:
        return A, A.row_labels
    click.echo("The matrix has no labels, so vertices are numbered from 0.")
    return A, np.arange(A.shape[0])


def _inert(label: int | str) -> int | str:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{label}" if isinstance(label, str) and label.startswith(tuple("=+-@\t\r")) else label


def _lines(rows: Any, separator: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
