from typing import Any

import click

from .. import decompositions, operands, options


@click.command()
@decompositions.common_options
@click.option("--scale", is_flag=True, help="Divide each column by its standard deviation.")
@click.option("--out", "-o", metavar="PATH", help="Where to write the scores: rows × k.")
@click.option("--components", metavar="PATH", help="Where to write the components: k × columns.")
@options.on_dask
def pca(
    matrix: str,
    key: str | None,
    out: str | None,
    out_key: str | None,
    components: str | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Find principal components of MATRIX, whose rows are the observations."""
    import hama_dask as hd

    decompositions.check_outputs(out, out_key, [components], overwrite)
    A = operands.read_matrix(matrix, key=key)
    found = hd.pca(A, **settings)
    click.echo(f"{matrix}: {A.shape[0]:,} × {A.shape[1]:,}\ncomponent      variance   share")
    variances = found.explained_variance.compute(), found.explained_variance_ratio.compute()
    for number, (variance, share) in enumerate(zip(*variances, strict=True), 1):
        click.echo(f"{number:9}  {variance:.6e}  {share:6.1%}")
    decompositions.save(found.scores, A, 0, out, overwrite, out_key)
    decompositions.save(found.components, A, 1, components, overwrite)
