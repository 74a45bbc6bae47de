"""Time the cases, and check each result against a baseline's.

python -m benchmarks.sweep [PATTERN] [--workers] [--size S ...] [--kind K ...] [--save FILE]

PATTERN is a regular expression, searched for in "topic name".
"""

import argparse
import json
import math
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

# The threads of BLAS spin for about these seconds after the last side's work.
SETTLING = 0.03
# A baseline that takes these seconds is run once: what a first call costs is then a small share.
LONG = 0.5


def timed(work, x, seconds, checked, once_from=LONG):
    """The best time of a call, and its computed result if that is to be ``checked``."""
    if x.size > SIZES["tiny"]:
        time.sleep(SETTLING)
    times, held = [], [None]
    # Each result goes before the next call, which then reuses its memory: fresh pages are slow.
    while not times or (min(times) < once_from and len(times) < 6 and sum(times[1:]) < seconds):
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
        sides, times, expected = case.prepare(x), {}, None
        ours, result = timed(sides.ours, x, seconds, True, math.inf)  # Its first run may compile.
        for number, (name, work) in enumerate(sides.baselines.items()):
            # What runs in this process is timed in the sweep on threads.
            if not on_workers or name.startswith("dask.array"):
                times[name], found = timed(work, x, seconds, number == 0)
            elif number == 0:
                found = work()
            expected = found if number == 0 else expected
        right = bool(sides.agree(*dask.compute(result, expected)))
    return {"ours": ours, "baselines": times, "right": right}


def already_saved(options):
    if not (options.resume and options.save and options.save.exists()):
        return set()
    saved = map(json.loads, options.save.read_text().splitlines())
    return {(x["name"], x["kind"], x["size"]) for x in saved if x["workers"] == options.workers}


def sweep(options):
    done = already_saved(options)
    cases = [c for c in all_cases() if re.search(options.pattern, f"{c.topic} {c.name}")]
    kinds = dict.fromkeys(kind for case in cases for kind in case.kinds)
    print_header("Call", "Input", "Size", "ms", "Best baseline", "Its ms", "Right")
    # Inputs are the outer loops, so that each is made once.
    for kind in options.kind or kinds:
        for label in options.size:
            for case in sorted((c for c in cases if kind in c.kinds), key=lambda c: c.scale):
                if (case.name, kind, label) in done:
                    continue
                found = measure(case, kind, label, options.workers, options.seconds)
                ours, baselines = found["ours"], found["baselines"]
                best = min(baselines, key=baselines.get, default="")
                times = milliseconds(ours), best, versus(baselines.get(best), ours)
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
    parser.add_argument("--resume", action="store_true", help="skip what that file already has")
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
