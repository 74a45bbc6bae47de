"""Runs SciPy's own tests of its sparse solvers against ``hama_dask.linalg``.

    python -m tests.linalg.scipy_suite [--sample SHARE] [PYTEST ARGUMENT ...]

As a pytest plugin, it puts our functions in place of SciPy's before the tests import them. No
matrix counts as tiny, so a call goes back to SciPy only for what we do not serve at any size.
"""

import collections
import functools
import importlib
import os
import random
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse.linalg

from hama_dask import linalg
from hama_dask.linalg import handover

FILES = [
    "_dsolve/tests/test_linsolve.py",
    "_isolve/tests/test_iterative.py",
    "_isolve/tests/test_minres.py",
    "_isolve/tests/test_lsqr.py",
    "_isolve/tests/test_lsmr.py",
    "_eigen/arpack/tests/test_arpack.py",
    "_eigen/tests/test_svds.py",
    "tests/test_expm_multiply.py",
]
# Where those files import the functions from.
MODULES = ["", "._dsolve", "._isolve", "._eigen.arpack", "._expm_multiply"]
# Tests of other functions, or that need what is not installed.
OTHERS = (
    r"\b(bicg|cgs|gcrotmk|lgmres|qmr|tfqmr)\b|test_show|QMR|spilu|Triangular|triangular"
    r"|spbandwidth|Gstrs|test_bug_8278"
)
#: Each test that fails, by a pattern of its name, and why.
KNOWN = {
    r"test_lu_refcount": "it counts the references that SuperLU's arrays hold to their owner",
    r"test_maxiter\[rand-diag": "a diagonal matrix is solved before the first step",
    r"test_convergence\[sym-nonpd-bicgstab": "it expects a breakdown, and we converge",
    r"TestLSMR::testInitialization": "it compares two residuals that are both rounding errors",
    r"symmetric_no_convergence": "it expects ARPACK to fail within a limit that is enough for us",
    r"test_svd_maxiter": "a small matrix takes no steps, so no limit is reached",
    r"test_svd_(v0|rng|rng_3)$": "it expects the start to change the last bits of a small answer",
    r"test_reentering": "it gives eigsh an operator that is not symmetric, which we refuse",
}

_calls = collections.Counter()
_outcomes = collections.Counter()


def pytest_addoption(parser):
    parser.addoption("--sample", type=float, default=1, help="the share of the tests to run")


def _counted(ours):
    """Notes whether our methods served a call, or SciPy did."""

    @functools.wraps(ours.__wrapped__)
    def noting(*args, **kwargs):
        served = "ours"
        try:
            return ours.__wrapped__(*args, **kwargs)
        except handover.ForScipy:
            served = "SciPy's"
            raise
        finally:
            _calls[served] += 1

    return handover.or_scipy(noting)


def pytest_configure(config):
    handover.TINY = 0, 0
    replacements = {name: _counted(getattr(linalg, name)) for name in linalg.__all__}
    for suffix in MODULES:
        module = importlib.import_module(f"scipy.sparse.linalg{suffix}")
        for name in replacements.keys() & vars(module).keys():
            setattr(module, name, replacements[name])


def pytest_collection_modifyitems(config, items):
    share, rng = config.getoption("--sample"), random.Random(0)
    items[:] = [i for i in items if not re.search(OTHERS, i.nodeid) and rng.random() < share]
    for item in items:
        for pattern, reason in KNOWN.items():
            if re.search(pattern, item.nodeid):
                item.add_marker(pytest.mark.xfail(reason=reason))


def pytest_runtest_setup(item):
    np.random.seed(0)  # Some of those tests draw from it without a seed of their own.


def pytest_runtest_logreport(report):
    if report.when == "call":
        # The sign of an expected failure is that it has a reason.
        outcome = "failed" if report.skipped and hasattr(report, "wasxfail") else report.outcome
        served = "ours" if _calls["ours"] else "SciPy's" if _calls else "no public call"
        _outcomes[served, outcome] += 1
        _calls.clear()


def pytest_terminal_summary(terminalreporter):
    for (served, outcome), count in sorted(_outcomes.items()):
        terminalreporter.write_line(f"{served}: {count} {outcome}")


def command(*arguments):
    """The arguments of pytest that run the suite."""
    folder = Path(scipy.sparse.linalg.__file__).parent
    options = ["-p", __spec__.name, "-p", "no:cacheprovider", "-c", os.devnull, "-q"]
    quiet = ["--disable-warnings", "--rootdir", str(folder)]
    return [*options, *quiet, *(str(folder / name) for name in FILES), *arguments]


if __name__ == "__main__":
    sys.exit(pytest.main(command(*sys.argv[1:])))
