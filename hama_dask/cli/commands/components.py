from typing import Any

import click

from .. import graphs, options


@click.command()
@click.argument("edges")
@click.option("--out", "-o", metavar="PATH", help="Write each vertex's component, as CSV or TSV.")
@click.option(
    "--connection",
    type=click.Choice(["weak", "strong"]),
    default="weak",
    show_default=True,
    help="Strong: each vertex can reach every other along the edges' directions.",
)
@graphs.top
@graphs.edge_columns
@options.overwrite
@options.on_dask
def components(
    edges: str, out: str | None, connection: str, top: int, overwrite: bool, **columns: Any
) -> None:
    """Find the connected components of the edge list EDGES, and print the largest.

    EDGES may also be an adjacency matrix, as for pagerank.
    """
    import numpy as np

    import hama_dask as hd

    if out is not None:
        graphs.check_table(out, overwrite)
    graph, labels = graphs.read_graph(edges, False, **columns)
    found = hd.graph.components(graph, connection).compute()
    sizes = np.bincount(found)
    click.echo(f"{edges}: {len(found):,} vertices in {len(sizes):,} {connection} component(s)")
    # Components are numbered in the order of their first vertices.
    highest = np.maximum.accumulate(found)
    for number in np.argsort(-sizes, kind="stable")[:top]:
        first = graphs.printable(labels[np.searchsorted(highest, number)])
        click.echo(f"component {number}: size {sizes[number]:,}, first vertex {first}")
    if out is not None:
        graphs.write_table(out, overwrite, "component", labels, found)
