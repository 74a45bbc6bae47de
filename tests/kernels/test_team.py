import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import hama_dask
from hama_dask.kernels.bound import Bound, Launches
from hama_dask.kernels.jit import kernel
from hama_dask.kernels.team import launch, strip_count, strip_range, team, team_size, thread_index


class Pair(NamedTuple):
    x: np.ndarray
    scale: float


@kernel
def mark(strip, visits, threads, rounds):
    visits[strip] += 1
    for k in range(rounds):
        threads[strip] = thread_index() + np.sin(k) * 1e-9


@kernel
def sums(strip, count, pair, nothing):
    first, last = strip_range(strip, count, len(pair.x))
    total = pair.scale * pair.x[first:last].sum()
    return total, (last - first, 1j * total), np.full(2, total)


@kernel
def sums_from_a_kernel(pair):
    count = strip_count(len(pair.x))
    return launch(sums, count, count, pair, None)


@kernel
def nested(strip, pair):
    return sums_from_a_kernel(pair)[0], team_size()


@kernel
def fail(strip, bad):
    if strip == bad:
        raise ValueError("a bad strip")


def visit(count, rounds=1):
    visits, threads = np.zeros(count, int), np.zeros(count)
    launch(mark, count, visits, threads, rounds)
    assert (visits == 1).all()
    return set(threads.round().tolist())


@pytest.mark.parametrize("size", [1, 2, 5, 64])
def test_each_strip_runs_once(size, rng):
    with team(size):
        assert team_size() == size
        for count in rng.integers(0, 40, 2000):
            assert visit(count, count % 3 * 50) <= set(range(size))
    assert team_size() == 1 and visit(9) == {0}


def test_helpers_take_strips():
    with team(3):
        assert any(len(visit(30, 100_000)) > 1 for _ in range(100))


def test_results_are_added_in_order(rng):
    pair = Pair(rng.standard_normal(100_000), 2.0)
    want = 0.0
    for strip in range(7):
        want += sums(strip, 7, pair, None)[0]
    with team(7):
        for total, rest, array in launch(sums, 7, 7, pair, None), sums_from_a_kernel(pair):
            assert (total, rest, array.tolist()) == (want, (100_000, 1j * want), [want, want])
        assert launch(nested, 2, pair) == (2 * want, 14)


def test_an_error_reaches_the_caller():
    with team(4):
        for bad in range(20):
            with pytest.raises(ValueError, match="a bad strip"):
                launch(fail, 20, bad)
        visit(20)


@pytest.mark.parametrize("size", [1, 3])
def test_bound_launches_run_in_turn_and_again(size):
    visits = np.zeros(9, int)
    first, second = (Bound(mark, count, visits, np.zeros(9), 1) for count in (9, 4))
    launches = Launches([first, second, first])
    assert not visits.any()
    with team(size):
        launches(), launches()
        assert visits.tolist() == [6] * 4 + [4] * 5
        with pytest.raises(ValueError, match="a bad strip"):
            Launches([Bound(fail, 5, 3)])()


def test_several_threads_have_teams_at_once():
    def work(size):
        with team(size):
            return all(visit(11, 20) <= set(range(size)) for _ in range(300))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [2, 3, 4, 2, 3, 5, 1, 6]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_teams_of_its_own():
    with team(3):
        visit(5)
        if not (child := os.fork()):
            try:
                alone = visit(30, 1000) == {0}
                with team(3):
                    os._exit(not (alone and any(len(visit(30, 100_000)) > 1 for _ in range(100))))
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


PROGRAM = """
from hama_dask.kernels.jit import kernel
from hama_dask.kernels.team import _launching, launch, team

@kernel
def number(strip):
    return strip

@kernel
def outer():
    return launch(number, 5)

with team(2):
    print(launch(number, 4), outer())
print(len(_launching(number).stats.cache_hits), len(outer.stats.cache_hits))
"""


def test_launches_are_cached_on_disk(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    settings = os.environ | {"PYTHONPATH": str(Path(hama_dask.__file__).parents[1])}
    command = [sys.executable, "program.py"]
    runs = [subprocess.check_output(command, cwd=tmp_path, env=settings) for _ in range(2)]
    assert [run.split() for run in runs] == [b"6 10 0 0".split(), b"6 10 1 1".split()]
