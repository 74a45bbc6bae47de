"""What tasks gain by writing their blocks straight into the result of ``compute``.

python -m benchmarks.filling
"""

import tempfile
from unittest.mock import patch

import numpy as np

import hama_dask as hd
from hama_dask.blocks import filling

from .harness import best_time, milliseconds, print_header, print_row, versus


def main():
    rng = np.random.default_rng(0)
    A, B = (hd.asmatrix(rng.random((6000, 6000))) for _ in "AB")
    S, X = hd.gallery.poisson((1000, 1000)).compute(), hd.asmatrix(rng.random((10**6, 32)))
    S = hd.asmatrix(S)
    with tempfile.TemporaryDirectory() as folder:
        hd.write(A, f"{folder}/a.npy")
        hd.write(hd.random((10**6, 10**6), 2e-5, seed=0), f"{folder}/s.npz")
        calls = {
            "A + B, 6,000 × 6,000": lambda: A + B,
            "2 * A": lambda: 2 * A,
            "A.T": lambda: A.T,
            "Reading A from .npy": lambda: hd.read(f"{folder}/a.npy"),
            "Reading 20M sparse entries from .npz": lambda: hd.read(f"{folder}/s.npz"),
            "Sparse times dense, 1M × 32": lambda: S @ X,
        }
        print_header("Call, computed", "In place, ms", "Made and then copied, ms")
        for name, call in calls.items():
            in_place = best_time(lambda call=call: call().compute())
            with patch.object(filling, "can_fill", lambda node: False):
                copied = best_time(lambda call=call: call().compute())
            print_row(name, milliseconds(in_place), versus(copied, in_place))


if __name__ == "__main__":
    main()
