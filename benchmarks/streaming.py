"""A CG step on a matrix that is read from disk, beside the same step in memory.

    python -m benchmarks.streaming [--memory 500MB] [--gigabytes 2] [--cluster]

The matrix is a banded graph Laplacian with random weights, written to a store block by block.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

import hama_dask as hd

from .harness import best_time, loopback_cluster, milliseconds, peak_memory, print_header, print_row
from .sparse import our_step

SIZE, BAND, HEIGHT = 1_000_000, 3000, 10_000


def upper_rows(per_row, block):
    """Entries right of the diagonal, at random places that differ from row to row."""
    rng, step = np.random.default_rng(block), BAND // per_row
    rows = np.arange(HEIGHT)[:, None] + block * HEIGHT
    columns = rows + 1 + np.arange(per_row) * step + rng.integers(step, size=(HEIGHT, per_row))
    inside = columns < SIZE
    indptr = np.concatenate([[0], inside.sum(axis=1).cumsum()])
    return sp.csr_array((-rng.random(indptr[-1]), columns[inside], indptr), (HEIGHT, SIZE))


def make_rows(per_row, block_id):
    block = block_id[0]
    first = max(block - 1, 0)
    upper = sp.vstack([upper_rows(per_row, k) for k in range(first, block + 1)], "csr")
    lower = upper[:, block * HEIGHT : (block + 1) * HEIGHT].T.tocsr()
    lower = sp.csr_array((lower.data, lower.indices + first * HEIGHT, lower.indptr), (HEIGHT, SIZE))
    both = upper[-HEIGHT:] + lower
    return both + sp.diags_array(0.1 - both.sum(axis=1), offsets=block * HEIGHT, shape=both.shape)


def scratch_files(pids):
    """Open, unnamed files of these processes."""
    links = (link for pid in pids for link in Path(f"/proc/{pid}/fd").iterdir())
    return [
        link
        for link in links
        if link.exists() and "(deleted)" in os.readlink(link) and link.is_file()
    ]


def evict(files):
    for path in files:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_through(files):
    buffer = bytearray(8 << 20)
    for path in files:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def cold(files, work):
    evict(files)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(path, memory, pids):
    b = np.random.default_rng(0).random(SIZE)
    held = []

    def solve():
        start = time.perf_counter()
        held.extend([hd.partition(hd.read(path)), time.perf_counter() - start])
        held.append(hd.solve(held[0], b, "cg", maxiter=5, check=False))

    with dask.config.set({"hama.memory": memory}):
        peak = max(peak_memory(solve, pids))
        op, setup, result = held
        error = abs(np.linalg.norm(b - (hd.read(path) @ result.x).compute()) / result.residual - 1)
        step, files = our_step("mesh", op, b, 20), scratch_files(pids)
        cells = [memory, f"{setup:.1f}", f"{peak / 1e6:.0f}", f"{error:.0e}", milliseconds(step)]
        if files:
            ours = min(cold(files, lambda: (op @ b).compute()) for _ in range(2))
            ours -= max(0, best_time(lambda: (op @ b).compute(), 3) - step)  # what a call costs
            plain = min(cold(files, partial(read_through, files)) for _ in range(2))
            cells += [f"{sum(f.stat().st_size for f in files) / 1e6:.0f}", f"{plain / ours:.0%}"]
    print_row(*cells)
    return step


def from_idle(path, memory, on_cluster):
    limit = 2 * dask.utils.parse_bytes(memory)
    with loopback_cluster(memory_limit=limit) if on_cluster else nullcontext() as client:
        hd.solve(hd.gallery.poisson((300, 300)), np.ones(90_000), maxiter=2, check=False)
        pids = client.run(os.getpid).values() if client else [os.getpid()]
        return measure(path, memory, list(pids))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--memory", default="500MB")
    parser.add_argument("--gigabytes", type=float, default=2.0, help="of the matrix, as CSR")
    parser.add_argument(
        "--cluster", action="store_true", help="workers limited to twice the budget"
    )
    arguments = parser.parse_args()
    make = partial(make_rows, round(arguments.gigabytes * 1e9 / 24 / SIZE))
    chunks = (HEIGHT,) * (SIZE // HEIGHT), (SIZE,)
    lazy = da.map_blocks(lambda block_id: make(block_id), chunks=chunks, meta=sp.csr_array((0, 0)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "laplacian.zarr")
        hd.write(lazy, path)
        print_header(
            "Budget",
            "Set-up, s",
            "Peak MB",
            "Residual's error",
            "Step, ms",
            "MB on disk",
            "Of the disk's rate",
        )
        steps = []
        for memory in arguments.memory, "12GB":
            # A fresh process, whose memory holds nothing freed by earlier work.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                steps.append(pool.submit(from_idle, path, memory, arguments.cluster).result())
    print(f"\nStreamed from the page cache: {steps[1] / steps[0]:.0%} of the speed in memory")


if __name__ == "__main__":
    main()
