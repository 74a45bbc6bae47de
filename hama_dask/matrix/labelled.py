"""What anything with labelled rows and columns shows of them."""

from typing import Any

import numpy as np

from .labels import Axes, AxisLabels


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
