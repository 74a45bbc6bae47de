from typing import Any

import click

from .. import graphs, options


@click.command()
@click.argument("edges")
@click.option("--out", "-o", metavar="PATH", help="Write every vertex and its rank, as CSV or TSV.")
@graphs.top
@click.option("--damping", type=click.FloatRange(0, 1), default=0.85, show_default=True)
@click.option("--iterations", type=click.IntRange(0), help="Take exactly this many steps.")
@click.option("--unweighted", is_flag=True, help="Ignore a column of weights.")
@click.option(
    "--duplicates",
    type=click.Choice(["first", "sum", "min"]),
    default="first",
    show_default=True,
    help="The weight of an edge that is listed more than once.",
)
@click.option("--weight", metavar="COLUMN", help="The name or position of the weights, or False.")
@graphs.edge_columns
@options.overwrite
@options.on_dask
def pagerank(
    edges: str,
    out: str | None,
    top: int,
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

    if out is not None:
        graphs.check_table(out, overwrite)
    reading = {name: settings.pop(name) for name in ("source", "target", "ids", "directed")}
    reading["weight"] = options.column(settings.pop("weight"))
    reading["duplicates"] = None if duplicates == "first" else duplicates
    graph, labels = graphs.read_graph(edges, not unweighted, **reading)
    ranks = hd.graph.pagerank(graph, weighted=not unweighted, **settings).compute()
    order = np.argsort(-ranks, kind="stable")
    click.echo(f"{edges}: {len(ranks):,} vertices")
    for at in order[:top]:
        click.echo(f"{ranks[at]:.6e}  {graphs.printable(labels[at])}")
    if out is not None:
        graphs.write_table(out, overwrite, "rank", labels[order], ranks[order])
