"""Factors that leave the process: on worker processes, and through scratch."""

from functools import partial

import dask
import numpy as np
import scipy.sparse as sp

import hama_dask as hd

from ..harness import best_time, loopback_cluster, print_header, print_row
from .meshes import peak_of_solve, solved, system
from .targets import of_mean, of_worst

BUDGETS = 4


def _seconds(A, b, repeat):
    """After a call that loads the kernels."""
    np.testing.assert_allclose(A @ solved(A, b), b, atol=1e-6)
    return best_time(partial(solved, A, b), repeat, 20)


def on_workers(options):
    print_header("Mesh", "Threads, s", "Two workers", "Share of the speed")
    problems = {name: system(name, options.scale) for name in options.meshes}
    on_threads = {name: _seconds(*each, options.repeat) for name, each in problems.items()}
    shares = []
    with loopback_cluster(2):
        for name, each in problems.items():
            seconds = _seconds(*each, options.repeat)
            shares.append(on_threads[name] / seconds)
            print_row(name, f"{on_threads[name]:.2f}", f"{seconds:.2f}", f"{shares[-1]:.2f}")
    return of_mean("Two workers: share of the speed on threads", shares, least=0.6)


def _bar(scale):
    """A 27-point stencil on a long box, whose factors are large though no front is."""
    A = sp.csr_array([[1.0]])
    for side in round(600 * scale), 22, 22:
        A = sp.kron(A, sp.diags_array([1.0, 4, 1], offsets=[-1, 0, 1], shape=(side, side)), "csr")
    return A, np.random.default_rng(0).standard_normal(A.shape[0])


def through_scratch(options):
    print_header(
        "Mesh", "Factors, MB", "Budget", "In memory, s", "Through scratch", "Ratio",
        "Peak over the budget",
    )  # fmt: skip
    slowdowns, peaks = [], []
    for name in "bar", *options.meshes:
        A, b = _bar(options.scale) if name == "bar" else system(name, options.scale)
        nbytes = hd.factor(A).nbytes
        settings = {"hama.memory": nbytes // BUDGETS}
        sizes = name, f"{nbytes / 1e6:,.0f}", f"{nbytes / BUDGETS / 1e6:,.0f}"
        try:
            with dask.config.set(settings):
                seconds = _seconds(A, b, options.repeat)
        except hd.BudgetError as refusal:
            print_row(*sizes, "", f"refused: {refusal}", "", "")
            continue
        in_memory = _seconds(A, b, options.repeat)
        slowdowns.append(seconds / in_memory)
        peaks.append(peak_of_solve(A, b, settings) * BUDGETS / nbytes)
        print_row(*sizes, *(f"{x:.2f}" for x in (in_memory, seconds, slowdowns[-1], peaks[-1])))
    taken = f"Factors of {BUDGETS} budgets, for the {len(peaks)} of {len(options.meshes) + 1} taken"
    return [
        *of_worst(f"{taken}: time over that in memory", slowdowns, most=2),
        *of_worst(f"{taken}: peak over the budget", peaks, most=1.25),
    ]
