"""Users' own superstep programs."""

import inspect
import numbers
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np

from ..blocks.budget import allowance
from ..blocks.from_arrays import is_from
from ..blocks.heap import freed_memory_kept
from ..blocks.machine import current_client, process_count
from ..bsp import resident
from ..bsp.cluster.user_code import Carrier, carrier_of, needs_carrier, pickled
from ..bsp.inputs import Input
from ..errors import InputError, ShapeError, UnsupportedTypeError
from ..kernels.sparse.csr import value_dtype
from ..matrix.inputs import labels_along, unwrapped
from ..matrix.labels import UNLABELLED, AxisLabels, first_known
from ..matrix.matching import in_order_of, with_one_order
from ..matrix.remembered import labelled
from ..stepping.loop import SHARED, VECTOR, BuiltIn, Loop, Step, has_converged, run_steps
from ..stepping.matrix import EntryRoom
from ..stepping.values import shared_value
from . import arguments
from .checkpoints import StepCheckpoint
from .operands import Callback, Linear, composed, linear_operand, require_room, spare_bytes
from .right_hand_side import PathOrUrl

# Of each vector: the input, the peers' own, what a step returns, and a checkpoint's.
_COPIES = 4


@dataclass(frozen=True, eq=False, repr=False)
class RunResult(Mapping[str, Any]):
    """What :func:`run` ended with. It gives each vector and shared value by name."""

    #: Vectors are dask arrays, and shared values are NumPy's or Python's.
    _named: dict[str, Any]
    #: The steps that were taken, with those that a checkpoint had saved.
    iterations: int
    #: The measure of each step.
    history: np.ndarray
    #: Whether ``tol`` was given and met.
    converged: bool

    def __getitem__(self, name: str) -> Any:
        return self._named[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)

    def __repr__(self) -> str:
        return (
            f"<RunResult of {list(self)}, iterations={self.iterations}, converged={self.converged}>"
        )


def run(
    step: Step,
    A: Any,
    vectors: Mapping[str, Any] | None = None,
    steps: int = 1000,
    tol: float | None = None,
    shared: Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    checkpoint: PathOrUrl | None = None,
    *,
    storage_options: dict[str, Any] | None = None,
) -> RunResult:
    """Repeat your own step on all peers at once, each with its share of the matrix and vectors.

    Parameters
    ----------
    step : callable
        Called as ``step(peer, A, **vectors, **shared)``, with NumPy arrays of the entries that the
        peer owns. It returns a dict of what changed, and a measure: one number, the same on all
        peers. See :class:`StepPeer` and :class:`StepMatrix`.
    A : Graph, PartitionedOperator, Matrix, or whatever :func:`asmatrix` takes
    vectors : dict
        Arrays of shape (n,) or (n, k), where n is A's number of rows, or of columns.
    steps : int
        The most steps to take.
    tol : float, optional
        End as soon as a step's measure is at most this.
    shared : dict, optional
        Numbers and arrays that every peer has whole.
    callback : callable, optional
        Called in this thread as ``callback(steps so far, measure)``.
    checkpoint : path or URL, optional
        A folder in which to save the run. The same call, with more ``steps`` or another ``tol`` if
        you like, goes on from there.
    storage_options : dict, optional
        For fsspec.

    Examples
    --------
    >>> import hama_dask as hd
    >>> def power(peer, A, x):
    ...     y = A @ x
    ...     y /= peer.sum(y @ y) ** 0.5
    ...     return {"x": y}, peer.max(abs(y - x).max(initial=0))
    >>> r = hd.run(power, [[2, 1], [1, 2]], {"x": [1.0, 0.0]}, tol=1e-9)
    >>> r["x"].compute().round(4), r.converged
    (array([0.7071, 0.7071]), True)
    """
    call = StepCall(step, A, vectors, steps, tol, shared)
    return call.run(callback, checkpoint, storage_options)


class StepCall:
    """The arguments of :func:`run`, checked before any work is done."""

    def __init__(
        self,
        step: Step,
        A: Any,
        vectors: Any,
        steps: int,
        tol: float | None,
        shared: Any,
        built_in: BuiltIn | None = None,
    ) -> None:
        vectors, shared = _named(vectors, "vectors"), _named(shared, "shared")
        _require_parameters(step, vectors | (built_in.starts if built_in else {}), shared)
        self.built_in = built_in
        self.step, self.steps = step, arguments.whole(steps, "steps", 0)
        if tol is not None and not (isinstance(tol, numbers.Real) and tol == tol):
            raise InputError(f"tol must be a real number or None, not {tol!r}")
        self.tol = None if tol is None else float(tol)
        matrix = linear_operand(A.adjacency if is_from(A, "hama_dask", "Graph") else A, False)
        self.square = matrix.shape[0] == matrix.shape[1]
        self.matrix: Linear = with_one_order(matrix) if self.square else matrix
        self.shared = {name: shared_value(name, _in_memory(x)) for name, x in shared.items()}
        self.inputs: dict[str, Input] = {}
        self.labels: dict[str, tuple[AxisLabels, AxisLabels]] = {}
        self._along = [UNLABELLED, UNLABELLED]
        for name, x in vectors.items():
            self._take_vector(name, x)

    def _take_vector(self, name: str, x: Any) -> None:
        what, (rows, columns) = f"the vector {name!r}", self.matrix.shape
        shape = np.shape(unwrapped(x))
        axis = int(not self.square and shape[:1] == (columns,))
        if not (self.square or axis or shape[:1] == (rows,)):
            raise ShapeError(
                f"{what} has shape {shape}, but needs an entry for each of the matrix's "
                f"{rows:,} rows, or of its {columns:,} columns"
            )
        # The matrix's labels lead, and failing those, the first labelled vector's.
        leading = [labels_along(self.matrix, axis), labels_along(self.matrix, 1 - axis)]
        along = first_known([*leading[: 1 + self.square], self._along[axis], labels_along(x, 0)])
        x = in_order_of(along, x, 0, f"{what} and the other operands")
        array = arguments.vectors(x, what, self.matrix, axis)
        self.inputs[VECTOR + name] = array, "v" if axis else "u", value_dtype(array.dtype)
        self.labels[name], self._along[axis] = (along, labels_along(x, 1)), along

    def run(
        self,
        callback: Callback | None,
        checkpoint: PathOrUrl | None = None,
        storage_options: dict[str, Any] | None = None,
    ) -> RunResult:
        built_in = self.built_in
        if (saved := StepCheckpoint.at(checkpoint, "run", "run", storage_options)) is not None:
            shapes = {key: x.shape for key, (x, _, _) in self.inputs.items()}
            sides = {key: side for key, (_, side, _) in self.inputs.items()}
            saved = replace(saved, step=self.step, shared=self.shared, shapes=shapes, sides=sides)
        program = partial(_program, self.step)
        if current_client() is not None:
            program = partial(_program_on_workers, pickled(self.step))
        nbytes = _COPIES * sum(x.size * dtype.itemsize for x, _, dtype in self.inputs.values())
        require_room(nbytes / 2, "running these vectors")
        nbytes += 8 * self.matrix.shape[0] * (len(built_in.starts) + 1 if built_in else 0)
        # With one peer, a trial on a cluster would hide the faults that a step has with several.
        parts = 1 if built_in else min(2, process_count())
        A = composed(self.matrix, self.square, self.steps, reserved=nbytes, least_parts=parts)
        room = EntryRoom(spare_bytes(A) - nbytes, allowance() * process_count() - A.nbytes)
        loop = Loop(
            self.steps, self.tol, self.shared, A.frame.sparse, room, dict(np.geterr()), built_in
        )
        program, operators = partial(program, loop), {"transposed": A.turned(False)}
        try:
            found = resident.run(A, program, self.inputs, callback, saved, operators)
        except Carrier as carrier:
            raise carrier.unpacked() from None
        named = {name: found[SHARED + name] for name in self.shared}
        for name in [built_in.result] if built_in else self.labels:
            axes = (labels.read() for labels in self.labels.get(name, ()))
            named[name] = labelled(found[VECTOR + name], *axes)
        history = found["history"]
        converged = has_converged(history, self.tol)
        return RunResult(named, len(history) - 1, np.array(history[1:], float), converged)


def _named(given: Any, what: str) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise UnsupportedTypeError(f'{what} must be a dict, as in {{"u": u}}, not {given!r:.60}')
    for name in given or {}:
        if not isinstance(name, str) or not name.isidentifier():
            raise InputError(f"the names in {what} are the step's parameters, so not {name!r}")
    return dict(given or {})


def _require_parameters(step: Any, vectors: dict[str, Any], shared: dict[str, Any]) -> None:
    if not callable(step):
        raise UnsupportedTypeError(f"step must be a function, not {step!r:.60}")
    if both := vectors.keys() & shared.keys():
        raise InputError(f"{min(both)!r} is both a vector and a shared value")
    try:
        inspect.signature(step, follow_wrapped=False).bind(None, None, **vectors, **shared)
    except TypeError as error:
        names = ", ".join(["peer", "A", *(f"{name}=…" for name in [*vectors, *shared])])
        raise UnsupportedTypeError(f"cannot call step({names}): {error}") from None
    except ValueError:  # It has no signature to check.
        pass


def _in_memory(x: Any) -> Any:
    x = unwrapped(x)
    return x.compute() if dask.is_dask_collection(x) else x


def _program(step: Step, *arguments: Any, **named: Any) -> dict[str, Any]:
    with freed_memory_kept():
        return run_steps(step, *arguments, **named)


def _program_on_workers(step: bytes, *arguments: Any, **named: Any) -> dict[str, Any]:
    try:
        return _program(pickle.loads(step), *arguments, **named)
    except BaseException as error:
        if not needs_carrier(error):
            raise
        carrier = carrier_of(error)
    raise carrier  # Inside the handler it would take the error along, as its context.
