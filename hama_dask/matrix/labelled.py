"""The methods that concern a matrix's labels."""

from typing import Any, Self

import numpy as np

from ..algebra.arguments import parse_index
from ..algebra.structure import generate
from ..algebra.structure.select import select
from ..algebra.structure.stack import concatenate
from ..blocks.grid import Blocks
from ..errors import InputError, import_extra
from ..kernels.sparse.selection import entry_rows
from . import labels
from .labels import NO_AXES, Axes, AxisLabels


class Labelled:
    """Anything with labelled rows and columns: a matrix, a partitioned one or a solver."""

    axes: Axes

    @property
    def row_labels(self) -> np.ndarray | None:
        """A label for each row, such as a string, an integer or a date; or None."""
        return self.axes[0].values

    @property
    def column_labels(self) -> np.ndarray | None:
        """A label for each column, or None."""
        return self.axes[1].values

    @property
    def row_table(self) -> Any:
        """A DataFrame about the rows, such as an AnnData's ``obs``; or None."""
        return _table(self.axes[0])

    @property
    def column_table(self) -> Any:
        """A DataFrame about the columns, such as an AnnData's ``var``; or None."""
        return _table(self.axes[1])


def _table(labels: AxisLabels) -> Any:
    table = labels.table.values if labels.table else None
    return None if table is None else table.copy()


class Relabelling(Labelled):
    """The methods of ``Matrix`` that give it other labels, or another order."""

    blocks: Blocks
    complement: Any

    def _with(self, blocks: Blocks, axes: Axes) -> Any:
        raise NotImplementedError

    def without_labels(self) -> Self:
        """The same values with no labels, so that they meet other operands by position."""
        if self.complement is not None:
            return ~self.complement.without_labels()
        return self._with(self.blocks, NO_AXES)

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
        return self._with(blocks, (axes[0], axes[1]))

    def _taken(self, order: np.ndarray, axis: int) -> Self:
        """The rows or the columns at these positions."""
        if self.complement is not None:
            return ~self.complement._taken(order, axis)
        axes = list(self.axes)
        axes[axis] = axes[axis].taken(order)
        return self._with(_lines(self.blocks, order, axis), (axes[0], axes[1]))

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
        values = self._with(self.blocks, NO_AXES).compute()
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
