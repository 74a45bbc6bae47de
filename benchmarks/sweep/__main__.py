"""Time the cases, and check each result against a peer's.

python -m benchmarks.sweep [--workers] [--size S ...] [--kind K ...] [--save FILE] [PATTERN]

PATTERN is a regular expression, searched for in "topic name".
"""

import argparse
import json
import re
import time
import warnings
from contextlib import nullcontext
from pathlib import Path

import dask

from benchmarks.harness import (
    loopback_cluster,
    milliseconds,
    print_header,
    print_row,
    versus,
)
from benchmarks.sweep.case import SIZES, all_cases


def timed(work, x, seconds, checked):
    """The best time of a call, and its computed result if that is to be ``checked``."""
    time.sleep(0.03)  # The threads of BLAS spin for a while after the last side's work.
    times, held = [], [None]
    # Each result goes before the next call, which then reuses its memory: fresh pages are slow.
    while len(times) < 2 or (len(times) < 6 and sum(times[1:]) < seconds):
        x.release(held)
        start = time.perf_counter()
        held.append(x.finish(work()))
        times.append(time.perf_counter() - start)
    result = held[0] if checked else None
    if x.on_workers:
        [result] = dask.compute(result)
    x.release(held)
    return min(times), result


def measure(case, kind, label, on_workers, seconds):
    with case.input(kind, label, on_workers) as x:
        sides = case.prepare(x)
        ours, result = timed(sides.ours, x, seconds, True)
        peers = [timed(work, x, seconds, n == 0) for n, work in enumerate(sides.peers.values())]
        right = bool(sides.agree(*dask.compute(result, peers[0][1] if peers else None)))
    times = {name: best for name, (best, _) in zip(sides.peers, peers, strict=True)}
    return {"ours": ours, "peers": times, "right": right}


def sweep(options):
    cases = [c for c in all_cases() if re.search(options.pattern, f"{c.topic} {c.name}")]
    kinds = dict.fromkeys(kind for case in cases for kind in case.kinds)
    print_header("Call", "Input", "Size", "ms", "Best peer", "Its ms", "Right")
    # Inputs are the outer loops, so that each is made once.
    for kind in options.kind or kinds:
        for label in options.size:
            for case in sorted((c for c in cases if kind in c.kinds), key=lambda c: c.scale):
                found = measure(case, kind, label, options.workers, options.seconds)
                ours, peers = found["ours"], found["peers"]
                best = min(peers, key=peers.get, default="")
                times = milliseconds(ours), best, versus(peers.get(best), ours)
                print_row(case.name, kind, label, *times, "yes" if found["right"] else "NO")
                where = {"topic": case.topic, "name": case.name, "kind": kind, "size": label}
                yield where | {"workers": options.workers} | found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--workers", action="store_true", help="run on a loopback cluster")
    parser.add_argument("--size", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--kind", nargs="+")
    parser.add_argument("--seconds", type=float, default=0.1, help="stop repeating after this")
    parser.add_argument("--save", type=Path, help="append each result, as a line of JSON")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sending large graph")
    wrong = 0
    with loopback_cluster() if options.workers else nullcontext():
        for found in sweep(options):
            wrong += not found["right"]
            if options.save:
                with options.save.open("a") as file:
                    print(json.dumps(found), file=file)
    raise SystemExit(f"{wrong} results were wrong" if wrong else 0)


if __name__ == "__main__":
    main()
