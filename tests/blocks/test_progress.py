import io
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr

import dask
import dask.array as da
import pytest
from dask.diagnostics import ProgressBar

import hama_dask as hd
from hama_dask.blocks import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture(autouse=True)
def two_threads():
    with dask.config.set(num_workers=2):
        yield


def slow_matrix(seconds=1.6):
    """On two threads it takes that long. The line appears after one second."""

    def slowly(block):
        time.sleep(seconds / 8)
        return block

    return hd.asmatrix(da.ones((16, 3), chunks=(1, 3)).map_blocks(slowly, dtype=float))


def shown(work, stream=Terminal):
    with redirect_stderr(stream()):
        work()
        return sys.stderr.getvalue()


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_computing_shows_a_growing_share_and_clears_it(anywhere, stream):
    text = shown(slow_matrix(2.4).compute, stream)
    shares = [int(share) for share in re.findall(r"Computing \d\d:\d\d +(\d+)%", text)]
    assert shares == sorted(shares) and len(set(shares)) > 1
    assert re.search(r"\r +\r$", text)


def test_the_outermost_work_names_the_line(tmp_path):
    text = shown(lambda: hd.write(slow_matrix(), tmp_path / "a.zarr"))
    assert re.search(r"Writing \S+ +\d+%", text) and "Computing" not in text


def test_a_solve_shows_its_steps(anywhere, rng):
    def stop_once_shown(step, residual):
        if "residual" in sys.stderr.getvalue():
            raise KeyError

    def solve():  # It would take 200,000 steps.
        A, b = hd.gallery.poisson((200_000,)), rng.random(200_000)
        with pytest.raises(KeyError):
            hd.solve(A, b, "cg", "none", maxiter=10**6, callback=stop_once_shown)

    text = shown(solve)
    assert re.search(r"Iterating: step [\d,]+, residual \d\.\de[+-]\d\d, \d\d:\d\d", text)


def test_short_work_shows_nothing():
    with redirect_stderr(Terminal()):
        with progress.showing("Quick"):
            time.sleep(0.05)
        assert sys.stderr.getvalue() == ""


def test_logs_stay_quiet():
    assert shown(slow_matrix().compute, io.StringIO) == ""


def test_it_can_be_turned_off():
    with dask.config.set({"hama.progress": False}):
        assert shown(slow_matrix().compute) == ""


def test_it_gives_way_to_the_callers_own_bar():
    with ProgressBar(out=(own := io.StringIO())):
        assert shown(slow_matrix().compute) == ""
    assert "100%" in own.getvalue()


def test_other_threads_stay_quiet():
    with ThreadPoolExecutor(1) as pool:
        assert shown(lambda: pool.submit(slow_matrix().compute).result()) == ""


def test_an_error_ends_the_line_and_its_thread():
    def fail():
        with pytest.raises(KeyError), progress.showing("Failing"):
            time.sleep(1.6)
            raise KeyError

    assert re.search(r"Failing.*\r +\r$", shown(fail), re.DOTALL)
    assert not any("_paint" in thread.name for thread in threading.enumerate())
