"""Who owns what, read back from the parts themselves."""

import functools

import dask.array as da
import numpy as np
from dask.task_spec import Task

from ..blocks.graphs import constant, dask_array
from ..kernels.sparse.raster import Raster
from ..operators.vector import Side
from .operator import Operator
from .part import Part
from .vector_mover import VectorMover


def entry_owners(operator: Operator) -> list[da.Array]:
    """The row, the column and the part + 1 of every entry, with a chunk for each part."""
    mover = VectorMover(operator)
    nodes = {p: Task(None, _triples, part, p) for p, part in enumerate(operator.parts)}
    triples = mover.beside_parts("entries", nodes).values()
    arrays = []
    for k in range(3):
        name = mover.staged.stage("entries", (Task(None, _item, t, k) for t in triples))[0].key[0]
        arrays.append(
            dask_array(mover.staged.graph, name, (tuple(operator.loads),), np.dtype(np.int64))
        )
    return arrays


def vector_owners(operator: Operator, side: Side) -> np.ndarray:
    mover, sizes = VectorMover(operator), operator.outlines[side].sizes
    segments = [Task(None, np.full, size, p, np.int64) for p, size in enumerate(sizes)]
    return mover.collect("owners", segments, side, np.dtype(np.int64), ()).compute()


def part_picture(operator: Operator) -> np.ndarray:
    """The part with the most entries in each pixel, or -1."""
    staged, raster = VectorMover(operator).staged, constant(Raster(operator.shape))
    nodes = (Task(None, _pixels, part, p, raster) for p, part in enumerate(operator.parts))
    [(counts, parts)] = staged.run(fetch=[staged.fold("pixels", _fullest, nodes)])
    picture = np.where(counts > 0, parts, -1)
    return picture.T if operator.view.transposed else picture


def words_between(operator: Operator) -> np.ndarray:
    """A picture of the words that each part sends to each other in a product."""
    staged, raster = VectorMover(operator).staged, constant(Raster((len(operator.parts),) * 2))
    nodes = (Task(None, _words, part, p, raster) for p, part in enumerate(operator.parts))
    [words] = staged.run(fetch=[staged.fold("words", sum, nodes)])
    return words.T if operator.view.transposed else words


def _pixels(part: Part, number: int, raster: Raster) -> np.ndarray:
    down, across, counts = part.u.held, part.v.held, np.zeros(raster.pixels, np.int64)
    for rows, columns, _ in part.opened().triples():
        counts += raster.count(down[rows], across[columns])
    return np.stack([counts, np.full_like(counts, number)])


def _fullest(pictures: list[np.ndarray]) -> np.ndarray:
    return functools.reduce(lambda a, b: np.where(a[0] >= b[0], a, b), pictures)


def _words(part: Part, number: int, raster: Raster) -> np.ndarray:
    sent = [*part.v.lent.partners.items(), *part.u.borrowed.partners.items()]
    targets = np.repeat([q for q, _ in sent], [span.stop - span.start for _, span in sent])
    return raster.count(np.full(len(targets), number), targets)


def _triples(part: Part, number: int) -> np.ndarray:
    entries = part.opened().local_matrix().tocoo()
    marks = np.full(entries.nnz, number + 1, np.int64)
    return np.stack([part.u.held[entries.row], part.v.held[entries.col], marks])


def _item(triples: np.ndarray, k: int) -> np.ndarray:
    return triples[k]
