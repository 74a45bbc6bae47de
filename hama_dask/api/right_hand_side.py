"""What the entry points for linear systems share: b, x0, the stopping rule, and the run."""

import math
import os
from typing import Any

import dask.array as da
import numpy as np

from ..bsp import resident
from ..bsp.checkpoint.keeper import Checkpoint
from ..bsp.composition import Composition
from ..bsp.inputs import Input
from ..bsp.peer import Program
from ..errors import ShapeError
from ..kernels.sparse.csr import value_dtype
from ..matrix.inputs import labels_along
from ..matrix.remembered import labelled
from ..solvers.stopping import DEFAULT_RTOL, Stopping
from . import arguments
from .operands import Callback, Linear, composed, require_room

PathOrUrl = str | os.PathLike


class RightHandSide:
    """b and x0, checked against a matrix before any work is done."""

    def __init__(self, matrix: Linear, b: Any, name: str, x0: Any) -> None:
        self.matrix = matrix
        b = arguments.vectors(b, name, matrix, 0)
        self.vectors, self.count = {"b": b}, math.prod(b.shape[1:])
        if not self.count:
            raise ShapeError(f"{name} has shape {b.shape}, and so no right-hand side")
        dtype = np.result_type(matrix.dtype, value_dtype(b.dtype))
        #: That of the answer. The work is in double precision.
        self.dtype = dtype if dtype.kind in "fc" else np.dtype(np.float64)
        if x0 is not None:
            x0 = self.vectors["x0"] = arguments.vectors(x0, "x0", matrix, 1)
            if math.prod(x0.shape[1:]) != self.count:
                raise ShapeError(f"x0 has shape {x0.shape}, but {name} has shape {b.shape}")
            if x0.dtype.kind == "c":
                self.dtype = np.result_type(self.dtype, np.complex64)

    def stopping(
        self, rtol: float | None, atol: float, maxiter: int | None, least_default: int
    ) -> Stopping:
        if maxiter is None:
            maxiter = max(10 * self.matrix.shape[1], least_default)
        return Stopping(
            arguments.non_negative(DEFAULT_RTOL if rtol is None else rtol, "rtol"),
            arguments.non_negative(atol, "atol"),
            arguments.whole(maxiter, "maxiter", 0),
            strict=rtol is not None,
        )

    def nbytes(self, more: float) -> float:
        """The bytes of the inputs, x, the scaled b, the residual, and ``more`` long vectors."""
        rows, columns = self.matrix.shape
        entries = (self.count + 2 + more) * rows + len(self.vectors) * self.count * columns
        return entries * np.result_type(self.dtype, np.float64).itemsize

    def lay_out(self, what: str, shared: bool, more: float, stopping: Stopping) -> Composition:
        """The matrix in parts, with room beside it for ``nbytes(more)``."""
        require_room(self.nbytes(more), what)
        operator = composed(
            self.matrix, shared, self.count * stopping.maxiter, reserved=self.nbytes(more)
        )
        require_room(self.nbytes(more), what, operator)
        return operator

    def run(
        self,
        operator: Composition,
        program: Program,
        callback: Callback | None,
        saved: Checkpoint | None,
        more_inputs: dict[str, Input] | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        inputs: dict[str, Input] = {
            name: (_plain(x), "u" if name == "b" else "v", self.dtype)
            for name, x in self.vectors.items()
        }
        inputs |= more_inputs or {}
        found = resident.run(operator, program, inputs, callback, saved, **options)
        if self.vectors["b"].shape[1:] == (1,):
            found["x"] = found["x"][:, None]
        found["x"] = labelled(found["x"], labels_along(self.matrix, 1).read())
        return found


def _plain(x: np.ndarray | da.Array) -> np.ndarray | da.Array:
    return x[:, 0] if x.shape[1:] == (1,) else x
