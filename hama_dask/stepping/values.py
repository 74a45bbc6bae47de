"""What one peer carries from step to step, and how the peers keep that consistent."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from isal.isal_zlib import crc32

from ..errors import InputError, ShapeError, UnsupportedTypeError
from ..operators.comm import Comm
from ..operators.links import raw
from .arrays import kernel_dtype, numbers, promoted

Array = np.ndarray
# Processors of different kinds may round one computation differently, by this many times ε.
_ROUNDING = 1000


@dataclass
class Values:
    """The arrays are this peer's alone, so a step may change them in place."""

    vectors: dict[str, Array]
    shared: dict[str, Any]
    measure: float = math.nan

    def update(self, changes: dict[str, Any], measure: float) -> None:
        """Take in what a step has returned, and empty ``changes``."""
        self.measure, unheld = measure, object()
        while changes:
            name, value = changes.popitem()
            if name in self.vectors:
                # With no more references than a fresh object has, nobody else holds it.
                new = sys.getrefcount(value) == sys.getrefcount(unheld)
                self.vectors[name] = _vector(name, value, self.vectors[name], new)
            elif name in self.shared:
                self.shared[name] = shared_value(name, value)
            else:
                known = ", ".join(map(repr, [*self.vectors, *self.shared])) or "none"
                raise InputError(
                    f"the step returned {name!r}, but its vectors and shared values are: {known}"
                )

    def summary(self) -> tuple[Any, ...]:
        """Equal on all peers, unless they have something to ``reconcile``."""
        vectors = [x.dtype.str for x in self.vectors.values()]
        shared = [
            (x.dtype.str, x.shape, crc32(raw(x))) for x in map(np.asarray, self.shared.values())
        ]
        return vectors, shared, self.measure.hex()


def outcome(returned: Any, needs_measure: bool) -> tuple[dict[str, Any], float]:
    """What a step says has changed, in a dict of our own, and its measure."""
    pair = isinstance(returned, tuple) and len(returned) == 2
    changes, measure = returned if pair else (returned, None)
    if not isinstance(changes, (dict, Mapping)):
        raise UnsupportedTypeError(
            'a step must return what changed and a measure, as in ({"u": u}, 0.5), '
            f"not {returned!r:.60}"
        )
    return dict(changes), _measure(measure, needs_measure)


def shared_value(name: str, value: Any) -> Any:
    """A copy of the kind that a checkpoint gives back: a number, or an array with axes."""
    array = numbers(value, f"the shared value {name!r}")
    return value if type(value) in (bool, int, float) else np.array(array, order="C")[()]


def _vector(name: str, value: Any, before: Array, new: bool) -> Array:
    """``new`` tells that nothing else refers to the value."""
    if value is before:
        return before
    array = numbers(value, f"the vector {name!r} that the step returned")
    if array.shape != before.shape:
        raise ShapeError(
            f"the step returned {name!r} with shape {array.shape}, but this peer's share of that "
            f"vector has shape {before.shape}"
        )
    # Any other may be the caller's array, or another vector, which a change in place would reach.
    own = new and array is value and array.flags.owndata and array.flags.writeable
    return np.array(array, kernel_dtype(array.dtype), order="C", copy=None if own else True)


def _measure(measure: Any, needed: bool) -> float:
    if isinstance(measure, float):
        return float(measure)
    if measure is None:
        if needed:
            raise InputError("with tol, the step must return a measure beside what changed")
        return math.nan
    array = numbers(measure, "the step's measure")
    if array.ndim or array.dtype.kind == "c":
        raise UnsupportedTypeError(
            f"the step's measure must be one real number, not {measure!r:.60}"
        )
    return float(array)


def reconcile(comm: Comm, summaries: list[Any], crew: list[Values]) -> None:
    """Promote the vectors to one dtype each, and give all the first peer's shared values.

    Those may differ only by rounding. Communicates.
    """
    vectors, shared, measures = zip(*summaries, strict=True)
    for name, dtypes in zip(crew[0].vectors, zip(*vectors, strict=True), strict=True):
        for own in crew:
            own.vectors[name] = own.vectors[name].astype(promoted(list(dtypes)), copy=False)
    for name, sums in zip(crew[0].shared, zip(*shared, strict=True), strict=True):
        if len(set(sums)) > 1:
            every = list(chain(*comm.from_all([own.shared[name] for own in crew])))
            agreed = _agreed(f"the shared value {name!r}", every)
            for own in crew:
                own.shared[name] = shared_value(name, agreed)
    measure = float(_agreed("the step's measure", list(map(float.fromhex, measures))))
    for own in crew:
        own.measure = measure


def _agreed(what: str, every: list[Any]) -> Array:
    first = np.asarray(every[0], promoted([np.asarray(x).dtype.str for x in every]))
    for rank, other in enumerate(every):
        if not _alike(first, np.asarray(other)):
            raise InputError(
                f"{what} must be the same on all peers, but is {every[0]!s:.60} on peer 0 and "
                f"{other!s:.60} on peer {rank}. Combine it with peer.sum, peer.max or peer.min"
            )
    return first


def _alike(first: Array, other: Array) -> bool:
    if first.shape != other.shape or first.dtype.kind not in "fc":
        return np.array_equal(first, other)
    largest = abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, other, 0, _ROUNDING * np.finfo(first.dtype).eps * largest, True)
