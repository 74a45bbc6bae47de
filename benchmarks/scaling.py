"""The BSP cost model: its constants here, a check of it, and a projection to many workers.

python -m benchmarks.scaling model
python -m benchmarks.scaling plan WORKLOAD PARTS ... [--scale 0.5]
python -m benchmarks.scaling steps [--scale 0.3] [--keep FOLDER]
"""

import argparse
import math
import tempfile
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import dask
import numpy as np
import scipy.sparse as sp

import hama_dask as hd
from hama_dask.bsp import resident

from . import solution, workloads
from .harness import loopback_cluster, milliseconds, peak_memory, print_header, print_row
from .systems import SYSTEMS


class Machine(NamedTuple):
    """Seconds for a word, for an exchange, and for each further message in an exchange."""

    g: float
    l: float  # noqa: E741
    o: float

    def exchange(self, cost, parts):
        """What a product costs beyond its arithmetic."""
        phases = bool(cost.h_fanout) + bool(cost.h_fanin)
        further = max(0, cost.messages / parts - phases)
        return (cost.h_fanout + cost.h_fanin) * self.g + phases * self.l + further * self.o

    def reduction(self, parts):
        return math.ceil(math.log2(parts)) * self.l + 2 * (parts - 1) * self.g


#: Assumed, not measured: 10 Gbit/s for each worker, with a kernel's TCP stack at both ends.
ETHERNET = Machine(g=12e-9, l=60e-6, o=12e-6)


def _median(A, work, repeat):
    """The slowest peer's median time, for runs of ``repeat`` calls that peers start together."""
    times = []
    for _ in range(7):
        A.comm.total(float)
        start = time.perf_counter()
        for _ in range(repeat):
            work()
        times.append((time.perf_counter() - start) / repeat)
    return A.comm.largest(lambda: float(np.median(times)))


def _exchanging(journal, A, x):
    A.comm.total(float)  # Links are made when they are first needed.
    word, link = memoryview(bytearray(8)), A.comm.endpoint.links[1 - A.comm.rank]

    def burst(count):
        for move in link.send, link.receive:
            for _ in range(count):
                move(word)

    return {
        "fan-out": _median(A, partial(A.column_exchange.fan_out, x), 30),
        "message": _median(A, partial(burst, 100), 3) / 100,
    }


def _multiplying(journal, A, x):
    x, y, [part] = x.copy(), x.zeros(), A.parts
    v, u = (np.zeros(len(halo.borrowed.positions)) for halo in (part.v, part.u))

    def locally():
        part.multiply_leads(x[0], y[0], False)
        part.multiply_rest((x[0], v), (y[0], u), False)

    whole = partial(A.apply, x, y)
    return {"work": _median(A, locally, 8), "product": _median(A, whole, 8)}


def _run(op, program):
    x = np.random.default_rng(0).random(op.shape[1])
    return resident.run(op.operator, program, {"x": (x, "v", x.dtype)})


def constants():
    """From fan-outs of one word and of many, between two peers."""
    found, many = [], 200_000
    for h in 1, many:
        coupling = sp.eye_array(h)
        matrix = sp.block_array([[3 * coupling, coupling], [coupling, 3 * coupling]], format="csr")
        found.append(_run(hd.partition(matrix, owners=np.repeat([0, 1], h)), _exchanging))
    short, long = (times["fan-out"] for times in found)
    return Machine((long - short) / many, short, found[0]["message"])


def model(_):
    print_header("Between", "g, ns", "l, µs", "o, µs")
    with dask.config.set(num_workers=2):
        print_row("threads", *_shown(constants()))
    with loopback_cluster(2):
        machine = constants()
        print_row("worker processes", *_shown(machine))
        print_header("Matrix", "Layout", "h", "Work, ms", "Predicted", "Measured", "Ratio")
        for name, scale in ("small", 0.1), ("small", 1), ("stencil", 0.2), ("power-law", 0.06):
            matrix = workloads.load(name, scale)
            for label, layout in LAYOUTS.items():
                op = hd.partition(matrix, 2, **layout)
                work, product = map(_run(op, _multiplying).get, ("work", "product"))
                predicted = work + machine.exchange(op.cost, 2)
                print_row(
                    *(f"{name}, {op.shape[0]:,} rows", label),
                    f"{op.cost.h_fanout + op.cost.h_fanin:,}",
                    *map(milliseconds, (work, predicted, product)),
                    f"{product / predicted:.2f}",
                )


LAYOUTS = {"rows": {"scheme": "rows"}, "cyclic": {"scheme": "cartesian", "block_size": 32}}


def _shown(machine):
    return f"{machine.g * 1e9:.1f}", f"{machine.l * 1e6:.0f}", f"{machine.o * 1e6:.1f}"


def plan(arguments):
    """Real plans for many parts, and the step that the model predicts for each."""
    matrix = workloads.load(arguments.workload, arguments.scale)
    definite = arguments.workload in workloads.DEFINITE
    entry = _step_time(hd.partition(matrix, 2), definite) * 2 / matrix.nnz
    print(f"A step takes {entry * 1e9:.2f} ns an entry on each of two cores.")
    print_header(
        *("Parts", "Partitioning, s", "Peak, MB", "Scheme", "Imbalance", "h", "Messages a part"),
        *("Projected step, ms", "With 100× the entries"),
    )
    for parts in arguments.parts:
        made, start = [], time.perf_counter()
        [peak] = peak_memory(lambda: made.append(hd.partition(matrix, parts)))  # noqa: B023
        seconds, cost, scheme = time.perf_counter() - start, made[0].cost, made.pop().scheme
        print_row(
            *(f"{parts:,}", f"{seconds:.1f}", f"{peak / 1e6:,.0f}", scheme),
            *(f"{cost.imbalance:.1%}", f"{cost.h_fanout + cost.h_fanin:,}"),
            f"{cost.messages / parts:.1f}",
            *(_projected(cost, parts, entry, definite, growth) for growth in (1, 100)),
        )


def _projected(cost, parts, entry, definite, growth):
    """A step and its efficiency, for ``growth`` times the entries. A mesh sends only surfaces."""
    words = growth ** (2 / 3 if definite else 1)
    cost = replace(cost, h_fanout=cost.h_fanout * words, h_fanin=cost.h_fanin * words)
    work = entry * cost.work * growth
    step = work + ETHERNET.exchange(cost, parts) + (1 + definite) * ETHERNET.reduction(parts)
    return f"{milliseconds(step)} ({work / (1 + cost.imbalance) / step:.0%})"


def _step_time(op, definite):
    from .sparse import our_step

    b = np.random.default_rng(0).random(op.shape[0])
    return our_step("stencil" if definite else "power-law", op, b, 20)


def steps(arguments):
    """Of multigrid on the seven classes, in few parts and many. One thread gives the same."""
    layouts = {"2 parts": (2, "auto"), "64 parts": (64, "auto"), "64 row blocks": (64, "rows")}
    print_header("System", "Unknowns", *layouts)
    with tempfile.TemporaryDirectory() as scratch, dask.config.set(num_workers=1):
        for name in SYSTEMS:
            path = solution.made(arguments.keep or scratch, name, arguments.scale, 7)
            b = solution.right_side(system := solution.load(path))
            solve = partial(hd.solve, b=b, preconditioner="amg", near_nullspace=system.modes)
            # The neighbours are numbered in no order, so their row blocks are no slabs.
            tried = list(layouts.values())[: -1 if name == "neighbours" else None]
            counts = [solve(hd.partition(system.A, *how)).iterations for how in tried]
            print_row(name, f"{len(b):,}", *counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    commands.add_parser("model").set_defaults(run=model)
    planner = commands.add_parser("plan")
    planner.add_argument("workload", choices=workloads.ALL)
    planner.add_argument("parts", type=int, nargs="+")
    planner.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    planner.set_defaults(run=plan)
    counter = commands.add_parser("steps")
    counter.add_argument("--scale", type=float, default=0.3, help="of the full sizes")
    counter.add_argument("--keep", metavar="FOLDER", help="where to keep the assembled systems")
    counter.set_defaults(run=steps)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
