"""Our solves beside the best open solvers, on the systems that ``benchmarks.other_systems`` saves.

Times run from CSR arrays to a solution, and are the best of --repeat. A peer has its best setting
for each system, as best.json records it; for a system that is not there, it is searched for and
recorded. An error is max|x - exact| / max|exact|, against a peer's answer that is refined in
extended precision. ``peers.py`` says what to install.
"""

import argparse
from pathlib import Path

from .comparison import OURS, compared


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.other_tools", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these systems")
    parser.add_argument("--repeat", type=int, default=2)
    parser.add_argument("--search", choices=["likely", "every"], help="find the best settings anew")
    parser.add_argument("--spsolve", type=float, default=8, help="its limit in seconds; 0 skips it")
    parser.add_argument("--ours", nargs="*", choices=list(OURS), default=list(OURS))
    options = parser.parse_args()
    paths = [options.folder / f"{name}.npz" for name in options.names]
    compared(paths or sorted(options.folder.glob("*.npz")), options)


if __name__ == "__main__":
    main()
