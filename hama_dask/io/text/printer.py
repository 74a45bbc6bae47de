"""Numbers to a stream of text, printed on this process's threads and written in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import BinaryIO

import numpy as np
from dask.system import CPU_COUNT

from ...kernels.text.printing import printed

#: Gives some text.
PrintJob = Callable[[], memoryview]

#: How many entries a job prints: under a megabyte of text, which stays in cache.
JOB_LENGTH = 1 << 15
# The one thread that writes keeps up with no more.
_MOST_THREADS = 4


def write_text(jobs: Iterable[PrintJob], stream: BinaryIO) -> None:
    threads = min(CPU_COUNT, _MOST_THREADS)
    waiting: deque[Future[memoryview]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            waiting.append(pool.submit(job))
            if len(waiting) > 2 * threads:
                stream.write(waiting.popleft().result())
        for text in waiting:
            stream.write(text.result())


def printed_dtype(dtype: np.dtype) -> np.dtype:
    """The widest of a dtype's kind, which is how text reads back."""
    if dtype.kind in "fc":
        return np.promote_types(dtype, np.float64)
    return dtype if dtype == np.uint64 else np.dtype(np.int64)


def dense_jobs(
    blocks: Iterable[np.ndarray], width: int, separator: str, marked: bool
) -> Iterator[PrintJob]:
    """The values of one block after another, row by row, in lines of ``width`` numbers.

    If ``marked``, whole floats end in ".0".
    """
    done = 0
    for block in blocks:
        rows, columns = block.shape
        height = max(1, JOB_LENGTH // columns)
        for top in range(0, rows, height):
            for left in range(0, columns, JOB_LENGTH):
                values = block[top : top + height, left : left + JOB_LENGTH]
                yield partial(_dense_text, values, width, done % width, separator, marked)
                done += values.size * (2 if block.dtype.kind == "c" else 1)


def _dense_text(
    values: np.ndarray, width: int, first: int, separator: str, marked: bool
) -> memoryview:
    values = np.ascontiguousarray(values, printed_dtype(values.dtype))
    integers = width if values.dtype.kind in "iu" else 0
    return printed(values, width, first, integers, values.dtype.kind == "u", separator, marked)
