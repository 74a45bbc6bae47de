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
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 0.01)
    monkeypatch.setattr(progress, "_REFRESH", 0.01)


def slow_matrix():
    def slowly(block):
        time.sleep(0.1)
        return block

    return hd.asmatrix(da.ones((16, 3), chunks=(1, 3)).map_blocks(slowly, dtype=float))


def shown(work, stream=Terminal):
    with redirect_stderr(stream()):
        work()
        return sys.stderr.getvalue()


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_computing_shows_a_growing_share_and_clears_it(anywhere, stream):
    text = shown(slow_matrix().compute, stream)
    shares = [int(share) for share in re.findall(r"Computing \d\d:\d\d +(\d+)%", text)]
    assert shares == sorted(shares) and len(set(shares)) > 1
    assert re.search(r"\r +\r$", text)


def test_the_outermost_work_names_the_line(tmp_path):
    text = shown(lambda: hd.write(slow_matrix(), tmp_path / "a.zarr"))
    assert re.search(r"Writing \S+ +\d+%", text) and "Computing" not in text


def test_a_solve_shows_its_steps(anywhere, rng):
    A, b = hd.gallery.poisson((20_000,)), rng.random(20_000)
    text = shown(lambda: hd.solve(A, b, "cg", rtol=0, maxiter=6000, check=False))
    assert re.search(r"Iterating: step [\d,]+, residual \d\.\de[+-]\d\d, \d\d:\d\d", text)


def test_short_work_shows_nothing(monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 60)
    assert shown(hd.zeros((3, 3)).compute) == ""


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
            time.sleep(0.3)
            raise KeyError

    assert re.search(r"Failing.*\r +\r$", shown(fail), re.DOTALL)
    assert not any("_paint" in thread.name for thread in threading.enumerate())
