"""The folders that 10x Genomics' Cell Ranger writes: Matrix Market, with two lists of names."""

import re
from functools import partial

import numpy as np

from ...algebra.layout.transpose import transpose
from ..file import File, Location
from ..stored import StoredMatrix
from . import mtx
from .lines import as_labels, lines

# Archives such as GEO put a sample's name before each file's.
_MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz)?")


def matrices_in(where: Location) -> list[re.Match[str]]:
    return [found for name in where.children() if (found := _MATRIX.fullmatch(name))]


def read(where: Location, key: str | None = None) -> StoredMatrix:
    """Cells by genes. ``key`` is the start of the files' names, if there are several samples."""
    found = matrices_in(where)
    samples = {match[1]: match[0] for match in found if key in (None, match[1])}
    if len(samples) != 1:
        keys = ", ".join(repr(match[1]) for match in found)
        raise where.error(f"say which sample to read; the keys are {keys}")
    [(start, name)] = samples.items()
    blocks = transpose(mtx.read(where / name).blocks)
    lists = _list(where, start, "barcodes"), _list(where, start, "features", "genes")
    return StoredMatrix(blocks, partial(_labels, lists, blocks.shape))


def _list(where: Location, start: str, *names: str) -> File:
    for place in (where / f"{start}{name}.tsv{end}" for name in names for end in ("", ".gz")):
        if where.fs.exists(place.path):
            return File(place)
    raise where.error(
        f"a 10x Genomics folder needs {start}{names[0]}.tsv; or read {start}matrix.mtx by itself"
    )


def _labels(lists: tuple[File, File], shape: tuple[int, int], axis: int) -> np.ndarray:
    """Barcodes, or the symbols of genes, which follow their ids."""
    names = [line.text.split("\t")[: axis + 1][-1] for line in lines(lists[axis])]
    if len(names) != shape[axis]:
        raise lists[axis].error(f"it has {len(names)} names, but the matrix needs {shape[axis]}")
    return as_labels(names)
