import csv
import io
from typing import Any

import click

from .. import options

_BATCH = 1 << 16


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
    """Rank the vertices of the edge list EDGES, highest first."""
    import numpy as np

    import hama_dask as hd

    from ...io.file import locate
    from ...io.output import check_file, new_file

    if out is not None:
        delimiter, where = _delimiter(out), locate(out)
        check_file(where, overwrite)
    graph = hd.graph.read_edges(edges, not undirected, duplicates)
    ranks = hd.graph.pagerank(graph, weighted=not unweighted, **settings).compute()
    order = np.argsort(-ranks, kind="stable")
    click.echo(f"{edges}: {len(ranks):,} vertices")
    for at in order[:top]:
        name = str(graph.labels[at])
        click.echo(f"{ranks[at]:.6e}  {name if name.isprintable() else ascii(name)}")
    if out is not None:
        with new_file(where, overwrite) as stream:
            stream.write(_lines([("vertex", "rank")], delimiter))
            for start in range(0, len(order), _BATCH):
                batch = order[start : start + _BATCH]
                names = map(_inert, graph.labels[batch].tolist())
                stream.write(_lines(zip(names, ranks[batch].tolist(), strict=True), delimiter))
        click.echo(f"Wrote {out}")


def _delimiter(path: str) -> str:
    suffixes = path.lower().split(".")[1:][-2:]
    if not {"csv", "tsv"} & set(suffixes):
        raise click.ClickException(f"--out must name a .csv or .tsv file, not {path}")
    return "\t" if "tsv" in suffixes else ","


def _inert(label: int | str) -> int | str:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{label}" if isinstance(label, str) and label.startswith(tuple("=+-@\t\r")) else label


def _lines(rows: Any, delimiter: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
