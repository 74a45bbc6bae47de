"""A matrix described without computing it."""

from html import escape

from dask.utils import format_bytes

from ..blocks.grid import Blocks, stored_bytes

# What to write for the names that NumPy and SciPy have.
_INSTEAD = {
    "todense": "A.toarray()",
    **{name: f"A.tocsr().{name}" for name in ("data", "indices", "indptr")},
    **{f"to{name}": f"A.tocsr().to{name}()" for name in ("csc", "coo", "lil", "dok")},
    "conjugate": "A.conj()",
    "copy": "A, which never changes",
    "size": "A.nnz",
    "getnnz": "A.count_nonzero(axis=None)",
}


def facts(blocks: Blocks) -> dict[str, str]:
    """Entries, bytes and blocks, as far as they are known."""
    count = {"blocks": "{} × {}".format(*blocks.grid)}
    if not blocks.sparse:
        return {"bytes": format_bytes(blocks.nbytes), **count}
    if blocks.nnz is None:
        return {"nonzeros": "unknown", "bytes": "unknown", **count}
    about = "" if blocks.exact else "about "
    held = blocks.stored
    # Each column of blocks has row pointers of its own.
    pointers = (held.grid[1] - 1) * stored_bytes(held.shape, held.dtype, 0)
    nbytes = format_bytes(held.nbytes + pointers)
    return {"nonzeros": f"{about}{blocks.entries:,}", "bytes": about + nbytes, **count}


def as_text(title: str, rows: dict[str, str]) -> str:
    return f"<{', '.join([title, *(f'{name}: {value}' for name, value in rows.items())])}>"


def as_html(title: str, rows: dict[str, str]) -> str:
    cells = "".join(f"<tr><th>{escape(k)}</th><td>{escape(v)}</td></tr>" for k, v in rows.items())
    return f"<table><caption>{escape(title)}</caption>{cells}</table>"


def missing(name: str) -> str:
    """The error for an attribute that a Matrix lacks."""
    advice = f"; use {_INSTEAD[name]}" if name in _INSTEAD else ""
    return f"'Matrix' object has no attribute {name!r}{advice}"
