import click

from .. import operands, options, results


@click.command()
@click.argument("matrices", nargs=-1, required=True)
@results.out
@click.option("--weights", metavar="W1,W2,...", help="One number for each matrix.")
@options.overwrite
@options.key
@options.text_tables
@options.on_dask
def add(
    matrices: tuple[str, ...], key: str | None, out: str, weights: str | None, overwrite: bool
) -> None:
    """Add MATRICES of one shape, in one pass."""
    import hama_dask as hd

    numbers = None if weights is None else [_number(text) for text in weights.split(",")]
    terms = (operands.read_matrix(path, key=key) for path in matrices)
    results.save(lambda: hd.add(*terms, weights=numbers), out, overwrite)


def _number(text: str) -> complex:
    """As narrow as it is written, so that whole weights keep integer matrices so."""
    for kind in int, float, complex:
        try:
            return kind(text)
        except ValueError:
            continue
    raise click.BadParameter(f"{text!r} is not a number", param_hint="--weights")
