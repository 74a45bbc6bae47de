"""What a ``Matrix`` holds, on which each group of its methods builds."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..algebra.arguments import parse_index
from ..algebra.layout.gather import gather
from ..algebra.layout.transpose import transpose
from ..algebra.structure import generate
from ..algebra.structure.select import select
from ..algebra.structure.stack import concatenate
from ..blocks.grid import Blocks
from ..errors import InputError, import_extra
from ..kernels.sparse.selection import entry_rows
from . import labels
from .labelled import Labelled
from .labels import NO_AXES, Axes, AxisLabels


class LabelledBlocks(Labelled):
    """Blocks with their labels, and the methods that change only the labels or the order."""

    ndim = 2
    #: For ``~M`` of a sparse M: that M, which a product can take as a mask at little cost.
    complement: Any = None
    _plan: Callable[[], Blocks]

    def __init__(self, blocks: Blocks, axes: Axes = NO_AXES) -> None:
        self.blocks, self.axes = blocks, axes
        self.shape, self.dtype, self.is_sparse = blocks.shape, blocks.dtype, blocks.sparse

    @classmethod
    def _unplanned(
        cls, shape: tuple[int, int], dtype: np.dtype, axes: Axes, plan: Callable[[], Blocks]
    ) -> Self:
        """A sparse product. Planning it may read the operands, so that waits until it is used."""
        matrix = cls.__new__(cls)
        matrix.shape, matrix.dtype, matrix.is_sparse = shape, dtype, True
        matrix.axes, matrix._plan = axes, plan
        return matrix

    @cached_property
    def blocks(self) -> Blocks:
        return self._plan()

    def _like(self, blocks: Blocks) -> Self:
        """Other values with the same labels."""
        return type(self)(blocks, self.axes)

    def transpose(self) -> Self:
        """The transpose. Nothing moves until a consumer needs it laid out."""
        return type(self)(transpose(self.blocks), (self.axes[1], self.axes[0]))

    T = property(transpose)

    def without_labels(self) -> Self:
        """The same values with no labels, so that they meet other operands by position."""
        if self.complement is not None:
            return ~self.complement.without_labels()
        return type(self)(self.blocks, NO_AXES)

    def reindex(self, rows: Any = None, columns: Any = None) -> Self:
        """The matrix with these row and column labels. A label that it lacks gives zeros.

        Examples
        --------
        >>> import hama_dask as hd
        >>> A = hd.asmatrix([[1, 2]], column_labels=["tea", "jam"])
        >>> A.reindex(columns=["jam", "rye", "tea"]).compute()
        array([[2, 0, 1]])
        """
        blocks, axes = self.blocks, list(self.axes)
        for axis, (wanted, name) in enumerate([(rows, "row"), (columns, "column")]):
            if wanted is not None:
                new = labels.checked(wanted, None, f"{name}s")
                blocks, axes[axis] = _reindexed(blocks, axis, axes[axis], new, name)
        return type(self)(blocks, (axes[0], axes[1]))

    def _taken(self, order: np.ndarray, axis: int) -> Self:
        """The rows or the columns at these positions."""
        if self.complement is not None:
            return ~self.complement._taken(order, axis)
        axes = list(self.axes)
        axes[axis] = axes[axis].taken(order)
        return type(self)(_lines(self.blocks, order, axis), (axes[0], axes[1]))

    def to_frame(self) -> Any:
        """The matrix computed as a pandas DataFrame, with its labels.

        A dense matrix gives its table. A sparse one gives the columns ``row``, ``col`` and
        ``value``, with a line for each stored entry.

        Examples
        --------
        >>> import hama_dask as hd
        >>> hd.from_triples(["bo", "ann"], ["tea", "jam"], [2, 5]).to_frame()
           row  col  value
        0  ann  jam      5
        1   bo  tea      2
        """
        pandas = import_extra("pandas", "pandas")
        rows, columns = (
            pandas.RangeIndex(size) if own.values is None else pandas.Index(own.values)
            for own, size in zip(self.axes, self.blocks.shape, strict=True)
        )
        values = gather(self.blocks)
        if not self.blocks.sparse:
            return pandas.DataFrame(values, rows, columns, copy=False)
        entries = {"row": rows.take(entry_rows(values)), "col": columns.take(values.indices)}
        return pandas.DataFrame(entries | {"value": values.data}, copy=False)


def _reindexed(
    blocks: Blocks, axis: int, own: AxisLabels, new: AxisLabels, name: str
) -> tuple[Blocks, AxisLabels]:
    wanted: Any = new.values
    if own.values is None:
        raise InputError(
            f"this matrix has no {name} labels to reindex by; give it some with "
            f"hd.asmatrix(A, {name}_labels=...)"
        )
    if own.equals(wanted):
        return blocks, own
    found = own.find(wanted)
    for at in np.flatnonzero(found == labels.REPEATED)[:1]:
        raise InputError(f"more than one {name} has the label {str(wanted[at])!r}")
    if (found < 0).any():  # Position -1 is then a line of zeros.
        shape = (blocks.shape[0], 1) if axis else (1, blocks.shape[1])
        blocks = concatenate([blocks, generate.zeros(shape, blocks.dtype, blocks.sparse)], axis)
    elif own.table is not None:
        new.table = own.table.taken(found)
    return _lines(blocks, found, axis), new


def _lines(blocks: Blocks, positions: np.ndarray, axis: int) -> Blocks:
    chosen: list[Any] = [slice(0, size) for size in blocks.shape]
    chosen[axis] = parse_index(positions, blocks.shape[axis], ("row", "column")[axis])
    return select(blocks, *chosen)


def common_axes(operands: Sequence[LabelledBlocks], shape: tuple[int, int]) -> Axes:
    """The labels of an entry-by-entry result. An operand that is repeated gives none."""
    rows, columns = (
        labels.first_known(x.axes[axis] for x in operands if x.shape[axis] == shape[axis])
        for axis in (0, 1)
    )
    return rows, columns
