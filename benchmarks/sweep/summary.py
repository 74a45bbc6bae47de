"""A row for each call, from the results that the sweep saved. Later results replace earlier ones.

python -m benchmarks.sweep.summary FILE
"""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import milliseconds, print_header, print_row
from benchmarks.sweep.case import TOPICS, all_cases

# Ratios nearer to 1 than this are within the noise between runs.
TIE = 0.9


def ratios(results, baseline=""):
    """For each kind, the time of the best baseline whose name starts so, over ours."""
    return {
        kind: min(times) / found["ours"]
        for kind, found in results.items()
        if (times := [t for name, t in found["baselines"].items() if name.startswith(baseline)])
    }


def spread(values):
    ends = dict.fromkeys(f"{pick(values):.2g}" for pick in (min, max) if values)
    return "–".join(f"{float(end):g}" for end in ends)


def typical(results):
    times = [found["ours"] for found in results.values()]
    return milliseconds(statistics.median(times)) if times else ""


def growth(medium, large):
    """The most that our time grew, and in brackets the best baseline's on that kind."""
    grown = {kind: large[kind]["ours"] / medium[kind]["ours"] for kind in large.keys() & medium}
    if not grown:
        return ""
    kind = max(grown, key=grown.get)
    before, after = (min(side[kind]["baselines"].values(), default=0) for side in (medium, large))
    return f"{grown[kind]:.0f}" + (f" ({after / before:.0f})" if before else "")


def cells(runs):
    threads, workers = runs[False, "large"], runs[True, "large"]
    losses = [kind for kind, ratio in ratios(threads).items() if ratio < TIE]
    return [
        typical(runs[False, "tiny"]),
        typical(threads),
        spread(ratios(threads).values()),
        "all" if len(losses) == len(threads) > 1 else ", ".join(losses),
        growth(runs[False, "medium"], threads),
        typical(runs[True, "tiny"]),
        typical(workers),
        spread(ratios(workers).values()),
        spread(ratios(workers, "dask.array").values()),
    ]


def main(path):
    saved = defaultdict(lambda: defaultdict(dict))
    for found in map(json.loads, Path(path).read_text().splitlines()):
        runs = saved[found["topic"], found["name"]]
        runs[found["workers"], found["size"]][found["kind"]] = found
    for topic in TOPICS:
        print_header(
            *(topic.capitalize(), "Tiny, ms", "Large, ms", "Speed-up", "Loses on", "Growth"),
            *("Workers: tiny", "Large", "Speed-up", "Over dask.array"),
        )
        for case in all_cases():
            if case.topic == topic:
                print_row(f"`{case.name}`", *cells(saved[topic, case.name]))


if __name__ == "__main__":
    main(*sys.argv[1:])
