import click

from .. import operands, options

# Testing symmetry holds the matrix, its transpose and their difference.
_HELD_SHARE = 1 / 8


@click.command()
@click.argument("matrix")
@options.key
@options.layout
@options.text_tables
@options.on_dask
def info(matrix: str, key: str | None, parts: int | None, scheme: str) -> None:
    """Check and describe MATRIX.

    Symmetry is tested if it takes under an eighth of the budget. With --parts or --scheme, also
    say what a product with that layout costs.
    """
    from dask.utils import format_bytes

    import hama_dask as hd

    from ...blocks.budget import budget
    from ...blocks.grid import stored_bytes
    from ...blocks.running import evaluate

    A: hd.Matrix = operands.read_matrix(matrix, key=key)
    held = A.blocks.nbytes < _HELD_SHARE * budget()
    A = A.persist() if held else A
    op = hd.partition(A, parts, scheme) if parts or scheme != "auto" else None
    if op is None and not held:
        # Reads every value, so a damaged file does not pass as sound.
        hd.norm(A, "max").compute(scheduler=evaluate)
    entries = A.nnz if op is None else op.nnz
    facts = {
        "shape": f"{A.shape[0]:,} × {A.shape[1]:,}",
        "kind": f"{'sparse' if A.is_sparse else 'dense'} {A.dtype}",
        "entries": f"{entries:,}",
        "in memory": format_bytes(stored_bytes(A.shape, A.dtype, entries if A.is_sparse else None)),
    }
    if held and A.shape[0] == A.shape[1]:
        A = A.without_labels()
        same = hd.norm(A != A.H, "max").compute(scheduler=evaluate) == 0
        facts["Hermitian" if A.dtype.kind == "c" else "symmetric"] = "yes" if same else "no"
    if op is not None:
        facts |= {
            "layout": f"{op.scheme}, {op.parts:,} parts, imbalance {op.cost.imbalance:.1%}",
            "volume": f"{op.cost.volume:,} words in {op.cost.messages:,} messages",
            "h": f"{op.cost.h_fanout:,} in the fan-out, {op.cost.h_fanin:,} in the fan-in",
        }
    for name, value in facts.items():
        click.echo(f"{name:<10} {value}")
