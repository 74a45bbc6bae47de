"""What two special paths of the algebra gain. Each is switched off in turn.

python -m benchmarks.special_paths [filling] [holding]
"""

import sys
import tempfile
import tracemalloc
from contextlib import nullcontext
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np

import hama_dask as hd
from hama_dask.algebra.entrywise import alignment
from hama_dask.algebra.products import dense_plan
from hama_dask.blocks import filling as filling_module

from .harness import best_time, milliseconds, print_header, print_row, versus


def filling():
    """Tasks write their blocks straight into the result of ``compute``."""
    rng = np.random.default_rng(0)
    A, B = (hd.asmatrix(rng.random((6000, 6000))) for _ in "AB")
    S, X = hd.gallery.poisson((1000, 1000)).compute(), hd.asmatrix(rng.random((10**6, 32)))
    S = hd.asmatrix(S)
    with tempfile.TemporaryDirectory() as folder:
        hd.write(A, f"{folder}/a.npy")
        calls = {
            "A + B, 6,000 × 6,000": lambda: A + B,
            "Reading A from .npy": lambda: hd.read(f"{folder}/a.npy"),
            "Sparse times dense, 1M × 32": lambda: S @ X,
        }
        print_header("Call, computed", "In place, ms", "Made and then copied, ms")
        for name, call in calls.items():
            in_place = best_time(lambda call=call: call().compute())
            with patch.object(filling_module, "can_fill", lambda node: False):
                copied = best_time(lambda call=call: call().compute())
            print_row(name, milliseconds(in_place), versus(copied, in_place))


def holding():
    """A lazy operand's blocks are kept from piling up while they wait for another operand."""
    calls = {
        "X - X.mean(axis=0)": (alignment, lambda X: X - X.mean(axis=0)),
        "X @ (X.T @ y)": (dense_plan, lambda X: X @ (X.T @ np.ones((X.shape[0], 2)))),
    }
    print_header("On a dask array of 400 MB, in a budget of 100 MB", "Peak, MB", "Without, MB")
    lazy = da.random.default_rng(0).random((250_000, 200), chunks=(2000, -1))
    with dask.config.set({"hama.memory": "100MB"}):
        for name, (module, call) in calls.items():
            off = patch.object(module, "for_one_pass", lambda blocks, *_: blocks)
            peaks = []
            for setting in nullcontext(), off:
                hd.norm(call(hd.asmatrix(lazy[:4000]))).compute()
                with setting:
                    tracemalloc.start()
                    hd.norm(call(hd.asmatrix(lazy))).compute()
                peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
                tracemalloc.stop()
            print_row(name, *peaks)


if __name__ == "__main__":
    for job in filling, holding:
        if job.__name__ in sys.argv[1:] or not sys.argv[1:]:
            job()
