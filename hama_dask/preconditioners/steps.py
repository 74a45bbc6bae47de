"""A preconditioner as a list of steps, so that a long run of launches can be one call."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from ..kernels.bound import Bound, Launches
from ..kernels.formats.panels import panels
from ..kernels.jit import Kernel
from ..kernels.team import launch
from ..operators.linop import LinOp
from ..operators.vector import Vector

Array = np.ndarray
#: The arguments of a ``launch``, or a function, which may communicate.
CycleStep = tuple[Any, ...] | Callable[[], Any]


class Stepwise(LinOp):
    """An operator whose product is a list of steps. It takes one vector, or several as columns."""

    takes_columns = True

    def steps(self, x: Vector, y: Vector, /) -> Iterator[CycleStep]:
        raise NotImplementedError

    def apply(self, x: Vector, y: Vector) -> None:
        run(self.steps(x, y))


def on_panels(
    kernel: Kernel, cuts: Array, given: tuple[Any, ...], *vectors: Array
) -> list[CycleStep]:
    """The launches of ``kernel(strip, cuts, *given, *panels)``, for each panel of some vectors."""
    if not cuts[-1]:
        return []
    return [(kernel, len(cuts) - 1, cuts, *given, *own) for own in panels(*vectors)]


def run(steps: Iterable[CycleStep]) -> None:
    for step in steps:
        if isinstance(step, tuple):
            launch(*step)
        else:
            step()


def prepared(steps: Iterable[CycleStep]) -> list[CycleStep]:
    """The same steps, with each run of launches as one call. They keep their arrays."""
    flat: list[Any] = []
    for step in steps:
        if isinstance(step, Launches):
            flat += step.launches
        else:
            flat.append(Bound(*step) if isinstance(step, tuple) else step)
    joined: list[CycleStep] = []
    for bound, group in groupby(flat, lambda step: isinstance(step, Bound)):
        series = list(group)
        joined += [Launches(series)] if bound else series
    return joined
