"""The direct solver beside CHOLMOD, MUMPS, SuperLU and METIS, and beside its targets.

Each part prints its table, and the last table has the targets of the parts that ran. The peers are
those of ``other_tools/peers.py``. The part "ordering" needs pymetis. The part "systems" needs
--systems, and "accuracy" reads --matrices if that folder exists.
"""

import argparse
from pathlib import Path

from ..harness import print_header, print_row
from . import accuracy, ordering, outgrowing, speed
from .meshes import MESHES

PARTS = {
    "systems": speed.other_systems,
    "whole": speed.whole_solves,
    "further": speed.further_solves,
    "workers": outgrowing.on_workers,
    "scratch": outgrowing.through_scratch,
    "accuracy": accuracy.backward_errors,
    "ordering": ordering.beside_metis,
    "compiling": speed.first_calls,
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.direct", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--meshes", nargs="*", choices=list(MESHES), default=list(MESHES))
    parser.add_argument("--scale", type=float, default=1, help="of the number of unknowns")
    parser.add_argument("--repeat", type=int, default=2, help="each time is the best of so many")
    parser.add_argument(
        "--systems", type=Path, help="a folder that benchmarks.other_systems filled"
    )
    parser.add_argument("--matrices", type=Path, default=Path("../shared/data/matrices"))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    targets = [target for part in options.parts or PARTS for target in PARTS[part](options)]
    print_header("", "Target", "Measured", "Met")
    for target in targets:
        print_row(*target.cells())


if __name__ == "__main__":
    main()
