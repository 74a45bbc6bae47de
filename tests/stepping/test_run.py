"""``hd.run`` as a whole: labels, the callback and checkpoints."""

import os
import subprocess
import sys
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest

import hama_dask as hd
from hama_dask.bsp import resident
from tests.bsp.chaos import often
from tests.bsp.systems import system
from tests.stepping.layouts import runner
from tests.stepping.leapfrog import assert_same, leapfrog, start


def test_labels_follow_the_matrix():
    table = pd.DataFrame([[1, 2], [3, 4], [5, 6]], ["a", "b", "c"], ["x", "y"])
    v, u = pd.Series({"y": 10, "x": 1}), pd.Series({"c": 3, "a": 1, "b": 2})

    def step(peer, A, u, v):
        return {"u": u + A @ v}

    r = hd.run(step, table, {"u": u, "v": v}, 1)
    assert r["u"].compute().tolist() == [22, 45, 68]
    again = hd.run(step, table.iloc[::-1, ::-1], r, 1)
    assert again["u"].compute().tolist() == [133, 88, 43]
    with pytest.raises(hd.InputError, match=r"labels .* do not match"):
        hd.run(step, table, {"u": u, "v": v.rename({"x": "z"})})


def test_a_graph_and_lazy_inputs(tmp_path):
    (tmp_path / "edges.csv").write_text("ann,bo\nbo,cy\n")
    G, x = hd.graph.read_edges(tmp_path / "edges.csv"), pd.Series({"cy": 3, "bo": 2, "ann": 1})
    vectors, shared = {"x": x, "y": da.ones(3, chunks=2)}, {"c": da.ones(4).sum()}
    r = hd.run(lambda peer, A, x, y, c: {"x": A.T @ x + c * y}, G, vectors, 1, shared=shared)
    assert r["x"].compute().tolist() == [4, 5, 6]


def test_tol_and_the_callback(anywhere):
    heard, step = [], lambda peer, A, u: ({"u": u / 2}, peer.max(u.max(initial=0)))
    r = hd.run(step, np.eye(3), {"u": [1, 8, 2]}, tol=2, callback=lambda *told: heard.append(told))
    assert heard == [(1, 8), (2, 4), (3, 2)] and (r.iterations, r.converged) == (3, True)
    r = hd.run(step, np.eye(3), {"u": [1, 8, 2]}, steps=0, tol=2)
    assert (r["u"].compute().tolist(), r.iterations, r.converged) == ([1, 8, 2], 0, False)


def test_a_run_that_ended_goes_on_elsewhere(anywhere, rng, tmp_path):
    (A, u), heard = system(rng, 8), []
    call = partial(hd.run, **start(u), checkpoint=tmp_path, callback=lambda i, _: heard.append(i))
    with dask.config.set(scheduler="threads"):
        expected = hd.run(leapfrog(0.1), A, **start(u), steps=9)
        call(leapfrog(0.1), hd.partition(A, 4, "cartesian"), steps=4)
    for _ in range(2):
        assert_same(call(leapfrog(0.1), A, steps=9), expected)
    assert heard == list(range(1, 10))
    with pytest.raises(hd.InputError, match="has taken 9 steps, more than the 8"):
        call(leapfrog(0.1), A, steps=8)


@pytest.mark.parametrize("layout", ["one", "crew"])
def test_an_interrupted_run_goes_on(request, layout, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(resident, "checkpoint_interval", often)
    (A, u), log, heard, inner = system(rng, 60), [], [], leapfrog(0.1, 0.002)

    def step(peer, A, **named):
        log.append(peer.iteration)  # What the run itself changes is no part of the step.
        return inner(peer, A, **named)

    def interrupt(*_):
        if (tmp_path / "checkpoint.npz").exists():
            raise KeyboardInterrupt

    with runner(request, layout) as run:
        with pytest.raises(KeyboardInterrupt):
            run(step, A, **start(u), steps=10**6, checkpoint=tmp_path, callback=interrupt)
        saved = len(np.load(tmp_path / "checkpoint.npz")["history"]) - 1
        options = {"checkpoint": tmp_path, "callback": lambda i, _: heard.append(i)}
        r = run(step, A, **start(u), steps=saved + 2, **options)
    assert heard == [saved + 1, saved + 2]
    assert_same(r, hd.run(leapfrog(0.1), A, **start(u), steps=saved + 2))


def test_another_run_is_refused_and_nothing_is_lost(rng, tmp_path):
    A, u = system(rng, 4)
    call = partial(hd.run, step=leapfrog(0.1), A=A, **start(u), steps=3, checkpoint=tmp_path)
    call()
    before = (tmp_path / "checkpoint.npz").read_bytes()
    others = {
        "step function differs": partial(call, step=lambda peer, A, **_: {}),
        "step function's dt differs": partial(call, step=leapfrog(0.2)),
        "matrix differs": partial(call, A=2 * A),
        "start of u differs": partial(call, **start(-u)),
        "start of count differs": partial(call, shared={"mean": np.zeros(2), "count": 1}),
        "problem differs": partial(hd.solve, A, u, checkpoint=tmp_path),
    }
    for message, other in others.items():
        with pytest.raises(hd.InputError, match=message):
            other()
    assert (tmp_path / "checkpoint.npz").read_bytes() == before


SCRIPT = """
import sys, numpy as np, hama_dask as hd
KINDS, RATE = {"a", "b", "c"}, np.array([0.5])

def helper(u):
    return u * RATE if "a" in {"a", "b", "c"} and KINDS else u

def step(peer, A, u):
    return {"u": helper(A @ u)}, 0

r = hd.run(step, [[4.0]], {"u": [1]}, int(sys.argv[1]), checkpoint=sys.argv[2], callback=print)
print(r["u"].compute())
"""


def test_a_script_resumes_in_a_new_process(tmp_path):
    for steps in 1, 2:
        command = sys.executable, "-c", "\n" * steps + SCRIPT, str(steps), tmp_path
        seeded = {**os.environ, "PYTHONHASHSEED": str(steps)}
        printed = subprocess.check_output(command, env=seeded, text=True)
        assert printed == f"{steps} 0.0\n[{2 * steps}.]\n"
