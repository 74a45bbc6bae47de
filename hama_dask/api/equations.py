"""The left side of Ax = b, and how the caller wants it solved."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..blocks.budget import budget
from ..blocks.machine import process_count
from ..bsp.checkpoint.keeper import Checkpoint
from ..bsp.composition import Composition
from ..bsp.inputs import Input
from ..bsp.shelf import Shelves
from ..errors import InputError
from ..matrix.inputs import axes_of
from ..matrix.matching import aligned_to
from ..operators.formula import Wrapped
from ..preconditioners.blocks import BlockPreconditioner
from ..solvers.linear import programs
from ..solvers.linear.candidates import Traits, candidates, within_budget
from ..solvers.linear.choices import GIVEN, METHODS, PRECONDITIONERS, Preferences
from ..solvers.stopping import Stopping
from . import arguments
from .checkpoints import SystemCheckpoint
from .composed import PartitionedOperator
from .operands import Callback, companion, composed, linear_operand, require_room, spare_bytes
from .preconditioner import as_operator
from .result import Result, conclude
from .right_hand_side import RightHandSide

# Beside the method's own: b as given and scaled, x, an earlier x, the residual, and row sums.
_VECTORS = 6


class Equations:
    """The arguments are checked at once. ``lay_out`` then does the work that the client can."""

    #: A, once it is laid out, and the program's other operators.
    operator: Composition
    operators: dict[str, Composition]

    def __init__(
        self,
        A: Any,
        method: str,
        preconditioner: Any,
        restart: int | None,
        nullspace: Any,
        near_nullspace: Any,
    ) -> None:
        arguments.one_of(method, ["auto", *METHODS], "method")
        self.matrix = linear_operand(A, True, "; hd.lstsq takes any shape")
        self.itemsize = np.result_type(self.matrix.dtype, np.float64).itemsize
        self.vector_bytes = max(1, self.matrix.shape[0]) * self.itemsize
        self.inverse, blocks = None, None
        preconditioner = as_operator(preconditioner, self.matrix)
        if isinstance(preconditioner, BlockPreconditioner):
            blocks, preconditioner = preconditioner, GIVEN
        elif hasattr(preconditioner, "shape"):
            what = "the matrix and the preconditioner"
            preconditioner = aligned_to(axes_of(self.matrix)[::-1], preconditioner, what)
            self.inverse, preconditioner = linear_operand(preconditioner, False), GIVEN
        else:
            arguments.one_of(preconditioner, ["auto", *PRECONDITIONERS, "none"], "preconditioner")
            preconditioner = None if preconditioner == "none" else preconditioner
        if method == "direct" and preconditioner not in ("auto", None):
            raise InputError('method="direct" takes no preconditioner')
        if restart is not None:
            restart = arguments.whole(restart, "restart", 1)
            if method not in ("auto", "gmres"):
                raise InputError(f'restart belongs to method="gmres", not to {method!r}')
        #: Whether A and the preconditioner can both be applied as their adjoints.
        self.has_adjoint = True
        self.preferences = Preferences(method, preconditioner, restart, blocks)
        #: The program's arguments that are vectors, and those that are not.
        self.vectors: dict[str, Input] = {}
        self.values: dict[str, Any] = {}
        self._take_columns("nullspace", nullspace)
        self._take_columns("near_nullspace", near_nullspace)

    def _take_columns(self, name: str, given: Any) -> None:
        if isinstance(given, str) and name == "nullspace":
            arguments.one_of(given, ["constant"], "nullspace, unless it is an array,")
            self.values[name] = given
        elif given is not None:
            columns = arguments.columns(given, name, self.matrix, self.matrix.dtype)
            self.vectors[name] = columns, "v", np.result_type(self.matrix.dtype, np.float64)

    def lay_out(self, steps: int, solves: float, extra_bytes: float = 0) -> None:
        """Partition for ``steps`` products, and find what the budget leaves for the method."""
        preferences, n = replace(self.preferences, solves=solves), self.matrix.shape[0]
        reused = preferences.reused
        vector, what = self.vector_bytes, f"solving by {preferences.method}"
        count = _VECTORS + sum(columns.shape[1] for columns, _, _ in self.vectors.values())
        taken = count * vector + extra_bytes
        [least] = within_budget(replace(preferences, room=0), candidates(preferences, Traits(n)))
        require_room(taken + (least.vectors - 1) * vector, what)
        self.operators = {}
        if isinstance(self.inverse, PartitionedOperator):
            self.operator = companion(self.matrix, self.inverse.composition, "A")
        else:
            self.operator = composed(self.matrix, True, steps, reused)
        if self.inverse is not None:
            self.operators["M"] = companion(self.inverse, self.operator, "the preconditioner")
            if self.inverse.dtype.kind == "c" and self.matrix.dtype.kind != "c":
                raise InputError("the preconditioner must be real, as the matrix is")
            taken += self.operators["M"].nbytes
        require_room(taken + (least.vectors - 1) * vector, what, self.operator)
        copy = self.operator.entries * (self.itemsize + 4)
        preferences = replace(preferences, vector=vector, matrix=copy)
        if reused:  # A solver may be asked for the adjoint's system too.
            named = {"A": self.operator, **self.operators}
            formulas = [B.formula for B in named.values()]
            self.has_adjoint = all(f.has_adjoint for f in formulas if isinstance(f, Wrapped))
            if self.has_adjoint:
                self.operators |= {f"{name}_adjoint": B.turned(True) for name, B in named.items()}
        if least.preconditioning.copies:
            what = f'preconditioner="{least.preconditioner}"'
            require_room(taken + preferences.need(least), what, self.operator)
        room = spare_bytes(self.operator) - taken
        self.preferences = replace(
            preferences,
            # The first choice of each kind runs if it can at all, whatever is spare for the others.
            room=max(room, preferences.need(least)),
            process_room=min(budget(), room / process_count()),
        )

    def solve(
        self,
        rhs: RightHandSide,
        stopping: Stopping,
        check: bool,
        callback: Callback | None,
        saved: Checkpoint | None,
        shelves: Shelves | None = None,
        trans: str = "N",
    ) -> tuple[Result, dict[str, Any]]:
        """The result, and all that the program gave. ``shelves`` hold our vectors, if given."""
        program = partial(programs.solve, self.preferences, stopping, trans=trans, **self.values)
        vectors = {} if shelves else self.vectors
        options: dict[str, Any] = {"operators": self.operators, "shelves": shelves}
        found = rhs.run(self.operator, program, callback, saved, vectors, **options)
        return conclude(found, self.preferences.method, check), found

    def checkpoint(
        self, url: Any, storage_options: dict[str, Any] | None, trans: str = "N"
    ) -> Checkpoint | None:
        recipe = f"{self.preferences.method} {self.preferences.preconditioner}"
        return SystemCheckpoint.at(
            url, "solve" if trans == "N" else f"solve {trans}", recipe, storage_options
        )

    def stopping(self, rhs: RightHandSide, rtol: Any, atol: Any, maxiter: Any) -> Stopping:
        return rhs.stopping(
            rtol, atol, maxiter, 10_000 if self.preferences.method == "jacobi" else 0
        )
