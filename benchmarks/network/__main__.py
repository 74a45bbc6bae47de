"""A cluster on four test hosts: a step's time beside the cost model, then answers and failures.

python -m benchmarks.network [steps | CHECK ...] [--delays 0.2 2]

It needs root on Linux, and the test extra. Checks run at each delay; a host dies only at the last.
"""

import argparse
import signal
import sys

import dask
import numpy as np
from dask.system import CPU_COUNT

import hama_dask as hd

from .. import scaling
from ..harness import best_time, milliseconds, print_header, print_row
from .checks import CHECKS, PARTS, a_dead_host
from .hosts import four_hosts

#: The sides of the cubes on which CG is timed, and its steps in a run.
SIDES, STEPS = (20, 100), 60


def step_time(op):
    """The difference between a long and a short run of CG, each at its best of three."""
    b = np.random.default_rng(0).standard_normal(op.shape[0])
    long, short = (
        best_time(lambda k=k: hd.solve(op, b, "cg", None, rtol=0, maxiter=k, check=False), 3, 60)
        for k in (STEPS + 5, 5)
    )
    return (long - short) / STEPS


def steps(hosts, delays):
    """The model takes its constants from two of the hosts, and its work from one thread."""
    cubes = [hd.gallery.poisson((side,) * 3) for side in SIDES]
    with dask.config.set(scheduler="threads", num_workers=1):
        works = [step_time(hd.partition(A)) / min(PARTS, CPU_COUNT) for A in cubes]
    operators = [hd.partition(A, PARTS, "rows") for A in cubes]
    print_header(
        *("Delay, ms", "l, ms", "g, ns", "Unknowns", "Work, ms"),
        *("Predicted step", "Measured step", "Ratio"),
    )
    for delay in delays:
        hosts.switch.set_delay(delay / 1e3)
        machine = scaling.constants()
        for op, work in zip(operators, works, strict=True):
            predicted = work + machine.exchange(op.cost, PARTS) + 2 * machine.reduction(PARTS)
            measured = step_time(op)
            print_row(
                *(delay, milliseconds(machine.l), f"{machine.g * 1e9:.1f}", f"{op.shape[0]:,}"),
                *map(milliseconds, (work, predicted, measured)),
                f"{measured / predicted:.2f}",
            )


def main():
    checks = {check.__name__: check for check in CHECKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"among steps, {', '.join(checks)}")
    parser.add_argument("--delays", type=float, nargs="+", default=[0.2, 2], help="ms, one way")
    options = parser.parse_args()
    names = options.names or ["steps", *checks]
    if unknown := set(names) - {"steps", *checks}:
        parser.error(f"there is no check called {', '.join(unknown)}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the workers are ended.
    with four_hosts() as hosts:
        if "steps" in names:
            steps(hosts, options.delays)
        for delay in options.delays:
            hosts.switch.set_delay(delay / 1e3)
            for name, check in checks.items():
                if name in names and (check is not a_dead_host or delay == options.delays[-1]):
                    print(
                        f"{delay} ms, {name}: {check(hosts, np.random.default_rng(0))}", flush=True
                    )


if __name__ == "__main__":
    main()
