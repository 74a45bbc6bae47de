"""Write docs/sweep.md from the results that the sweep saved. Later results replace earlier ones.

python -m benchmarks.sweep.summary FILE > docs/sweep.md

The page's text is in head.md, beside this file. A column with no results is left out.
"""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import milliseconds, print_header, print_row
from benchmarks.sweep.case import all_cases

# Ratios nearer to 1 than this are within the noise between runs.
TIE = 0.9
# The other topics have benchmarks of their own, against stronger peers.
PUBLISHED = "algebra", "files"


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


def losses(results, baseline=""):
    return [kind for kind, ratio in ratios(results, baseline).items() if ratio < TIE]


def named_losses(results, baseline=""):
    kinds = losses(results, baseline)
    return "all" if len(kinds) == len(ratios(results, baseline)) > 0 else ", ".join(kinds)


def best_baselines(results):
    timed = (found["baselines"] for found in results.values() if found["baselines"])
    return "; ".join(dict.fromkeys(min(times, key=times.get) for times in timed))


def cells(runs):
    threads, workers = runs[False, "large"], runs[True, "large"]
    return {
        "Tiny, ms": typical(runs[False, "tiny"]),
        "Large, ms": typical(threads),
        "Baseline": best_baselines(threads),
        "Speed-up": spread(ratios(threads).values()),
        "Loses on": named_losses(threads),
        "Workers, ms": typical(workers),
        "Over dask.array": spread(ratios(workers, "dask.array").values()),
        "Loses there on": named_losses(workers, "dask.array"),
    }


def main(path):
    saved = {case: defaultdict(dict) for case in all_cases()}
    named = {case.name: runs for case, runs in saved.items()}
    for found in map(json.loads, Path(path).read_text().splitlines()):
        if not found["right"]:
            raise SystemExit(f"{found['name']} was wrong on {found['kind']}")
        if found["name"] in named:
            named[found["name"]][found["workers"], found["size"]][found["kind"]] = found
    print(Path(__file__).with_name("head.md").read_text(), end="")
    for topic in PUBLISHED:
        rows = {case.name: cells(runs) for case, runs in saved.items() if case.topic == topic}
        titles = cells(defaultdict(dict))
        columns = [title for title in titles if any(row[title] for row in rows.values())]
        print(f"\n## {topic.capitalize()}")
        print_header("Call", *columns)
        for name, row in rows.items():
            call = f"<code>{name.replace('|', '&#124;')}</code>" if "|" in name else f"`{name}`"
            print_row(call, *(row[title] for title in columns))


if __name__ == "__main__":
    main(*sys.argv[1:])
