"""CSR arrays as they stand: slower to multiply than the other formats, but free to make."""

import copy
from typing import Any

import numpy as np
from numba.core import types

from ..jit import fusing_kernel, kernel
from ..team import launch
from ..views import unsigned
from .batch import Batch
from .panels import empty_sum, for_python, inlined_overload, inner, zero_of
from .piece import Lead, Piece
from .schedule import END_ROW, ROW, SHIFT, Schedule
from .sink import Sink, put

Array = np.ndarray
u64 = np.uint64


class Plain(Lead):
    """All of a part's rows, sorted. It shares the batch's arrays."""

    def __init__(self, batch: Batch) -> None:
        self.batch, (indptr, columns, self.values) = batch, batch.csr
        self.indptr, self.columns = unsigned(indptr), unsigned(columns)
        self.schedule = Schedule([batch.cuts, 0, 0, indptr[batch.cuts]], None)
        #: If given, products take each value's size to this power.
        self.power: int | None = None

    def with_magnitudes(self, power: int) -> Piece:
        piece = copy.copy(self)
        piece.power = power
        return piece

    def multiply_transposed(self, x: Array, y: Array) -> None:
        if self.schedule.reaches is None:
            self.schedule.reaches = self.batch.reaches()
        super().multiply_transposed(x, y)

    def _product(
        self, jobs: Array, gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any
    ) -> Any:
        arrays = self.indptr, self.columns, self.values, self.power
        return launch(_product, len(jobs), jobs, *arrays, gather, dot, x, y)

    def _decode(self, jobs: Array, sink: Sink) -> int:
        return launch(_decode, len(jobs), jobs, self.indptr, self.columns, self.values, sink)


def _taken(value: Any, power: Any) -> Any:
    """In kernels: the value, or given a power, its size to that power."""


@inlined_overload(_taken)
def _taken_in_kernels(value: Any, power: Any) -> Any:
    def raised(value: Any, power: Any) -> Any:
        size = abs(value * 1.0)
        return size if power == 1 else size * size if power == 2 else size**power

    return (lambda value, power: value) if power == types.none else raised


@kernel
def _decode(job: int, jobs: Array, indptr: Array, columns: Array, values: Array, sink: Sink) -> int:
    done = np.int64(0)
    for i in range(jobs[job, ROW], jobs[job, END_ROW]):
        for k in range(u64(indptr[i]), u64(indptr[i + 1])):
            done = put(sink, done, i, np.int64(columns[k]), values[k], False)
    return int(done)


@fusing_kernel
def _product(
    job: int, jobs: Array, indptr: Array, columns: Array, values: Array, power: int | None,
    gather: bool | None, dot: bool, x: Any, y: Any,
) -> Any:  # fmt: skip
    total, shift = empty_sum(y), u64(jobs[job, SHIFT])
    for i in range(u64(jobs[job, ROW]), u64(jobs[job, END_ROW])):
        s = zero_of(y)
        mine = x[i] if dot or gather is None else s
        for k in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
            j, a = u64(columns[k]), _taken(values[k], power)
            if gather is None:
                y[j + shift] += a * mine
            else:
                s += a * x[j]
        if gather is not None:
            y[i] = s
            total += inner(mine, s)
    return for_python(total)
