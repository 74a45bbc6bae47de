"""Peak memory of seeded random chains of operations, on matrices of several times the budget.

    python -m benchmarks.chains [--memory 100MB] [--seeds 0:40] [--only 'tall, T, square']

A chain reads a store, takes one to three steps, and writes the result. It runs in a fresh process,
after a small rehearsal that compiles its kernels. It must peak within 1.25 times the budget above
the idle process, whether it is done or refused.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from pathlib import Path

import dask
import numpy as np
from dask.utils import parse_bytes

import hama_dask as hd

from .harness import peak_memory, print_header, print_row

LIMIT = 1.25
# The shape and density of each matrix, for a size in bytes.
MATRICES = {
    "graph": lambda size: ((size // 600,) * 2, 50 / (size // 600)),
    "thin graph": lambda size: ((size // 30,) * 2, 2.5 / (size // 30)),
    "cells": lambda size: ((size // 6000, 5000), 0.1),
    "square": lambda size: ((int((size / 8) ** 0.5),) * 2, None),
    "tall": lambda size: ((size // 160, 20), None),
    "wide": lambda size: ((4, size // 32), None),
}
# Each takes the matrix, and the arrays that a caller would already hold.
STEPS = {
    "T": lambda A, own: A.T,
    "log1p": lambda A, own: np.log1p(abs(A)),
    "threshold": lambda A, own: A * (A > 0.5),
    "where": lambda A, own: np.where(A > 0.5, A, 0).clip(0, 0.9),
    "single": lambda A, own: A.astype(np.float32),
    "to_sparse": lambda A, own: A.to_sparse(),
    "triu": lambda A, own: hd.triu(A),
    "row scale": lambda A, own: A / (A.sum(axis=1, keepdims=True) + 1),
    "column scale": lambda A, own: A / (A.sum(axis=0) + 1),
    "standardise": lambda A, own: A / (A.std(axis=0) + 1),
    "unit rows": lambda A, own: A / (hd.norm(A, axis=1, keepdims=True) + 1),
    "times vector": lambda A, own: A * own["values"][: A.shape[1]],
    "row mask": lambda A, own: A[own["mask"][: A.shape[0]]],
    "column mask": lambda A, own: A[:, own["mask"][: A.shape[1]]],
    "permute rows": lambda A, own: A[own[A.shape[0]]],
    "permute columns": lambda A, own: A[:, own[A.shape[1]]],
    "every other": lambda A, own: A[::2, ::-1],
    "vstack": lambda A, own: hd.vstack([A, 2 * A]),
    "hstack": lambda A, own: hd.hstack([A, A[:, : A.shape[1] // 2]]),
    "diags @": lambda A, own: hd.diags(1 / (A.max(axis=1) + 1)) @ A,
    "@ vector": lambda A, own: hd.asmatrix((A @ A.mean(axis=0))[:, None]),
    "symmetrise": lambda A, own: A + A.T,
    "laplacian": lambda A, own: hd.diags(A.sum(axis=0)) - A,
    "no diagonal": lambda A, own: A - hd.diags(A.diagonal()),
}
SQUARE_ONLY = "symmetrise", "laplacian", "no diagonal"
RESHAPING = "row mask", "column mask", "every other", "vstack", "hstack", "@ vector"


def random_chain(seed):
    rng = np.random.default_rng(seed)
    chain = [str(rng.choice(list(MATRICES)))]
    for _ in range(rng.integers(1, 4)):
        reshaped = any(step in RESHAPING for step in chain)
        square = chain[0] in ("graph", "thin graph", "square") and not reshaped
        allowed = [step for step in STEPS if square or step not in SQUARE_ONLY]
        # The caller's permutations are made for the first shape.
        chain.append(str(rng.choice([s for s in allowed if not (reshaped and "permute" in s)])))
    return chain


def run(chain, store, out):
    """The peak in bytes; and the refusal, if there was one."""
    A, rng, refusal = hd.read(store), np.random.default_rng(0), []
    own = {n: rng.permutation(n) for n in A.shape if "permute" in str(chain)}
    own["mask"] = rng.integers(0, 10, 4 * max(A.shape), np.int8) > 0
    own["mask"][0] = True
    own["values"] = rng.random(4 * max(A.shape) if "times vector" in chain else 0)

    def work():
        result = A
        try:
            for step in chain[1:]:
                result = STEPS[step](result, own)
            hd.write(result, out)
        except hd.BudgetError as error:
            refusal.append(f"refused: {error}")

    [peak] = peak_memory(work)
    shutil.rmtree(out, ignore_errors=True)
    return peak, refusal


def measured(chain, folder, budget):
    with dask.config.set({"hama.memory": "2MB"}):
        run(chain, folder / f"small {chain[0]}.zarr", folder / "out.zarr")
    with dask.config.set({"hama.memory": budget}):
        start = time.perf_counter()
        found = run(chain, folder / f"large {chain[0]}.zarr", folder / "out.zarr")
        return *found, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", default="100MB")
    parser.add_argument("--times", type=float, default=3, help="A matrix's size, in budgets.")
    parser.add_argument("--seeds", default="0:40")
    parser.add_argument("--only", action="append", help="A matrix and steps, with commas.")
    options = parser.parse_args()
    budget, over = parse_bytes(options.memory), 0
    chains = [only.split(", ") for only in options.only or []]
    chains = chains or list(map(random_chain, range(*map(int, options.seeds.split(":")))))
    print_header("Chain", "Peak / budget", "Seconds")
    with tempfile.TemporaryDirectory() as name, dask.config.set({"hama.memory": budget}):
        for kind in {chain[0] for chain in chains}:
            for label, size in ("small", 600_000), ("large", int(options.times * budget)):
                A = hd.random(*MATRICES[kind](size), seed=0)
                hd.write(A, Path(name, f"{label} {kind}.zarr"))
        for chain in chains:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                peak, refusal, seconds = pool.apply(measured, (chain, Path(name), budget))
            over += peak > LIMIT * budget
            print_row(", ".join(chain), f"{peak / budget:.2f}", f"{seconds:.1f}", *refusal)
    print(f"\n{over} of {len(chains)} chains went over {LIMIT} times the budget.")
    raise SystemExit(over > 0)


if __name__ == "__main__":
    main()
