import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.support import random_sparse

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def shown(ax):
    ax.figure.canvas.draw()
    return ax.images[0].get_array()


@pytest.mark.parametrize("dense", [False, True])
def test_spy_counts_the_entries_of_each_pixel(anywhere, dense, rng):
    a = random_sparse(rng, (1200, 30), 0.1)
    ax = hd.plot.spy(hd.asmatrix(a.toarray() if dense else a, (500, 17)))
    expected = (a.toarray() != 0).reshape(400, 3, 30).sum(axis=1)
    np.testing.assert_array_equal(shown(ax).filled(0), expected)
    np.testing.assert_array_equal(shown(hd.plot.spy(hd.asmatrix(a).T)).filled(0), expected.T)


@pytest.mark.parametrize("shape", [(0, 0), (3, 2**40)])
def test_spy_takes_any_shape(shape):
    assert shown(hd.plot.spy(sp.csr_array(shape))).mask.all()


@pytest.mark.parametrize("transposed", [False, True])
def test_partition_shows_the_owners_and_every_word(anywhere, transposed, rng):
    op = hd.partition(random_sparse(rng, (20, 30), 0.3), 6, "cartesian")
    op = op.T if transposed else op
    owners, words, *_ = hd.plot.partition(op).axes
    np.testing.assert_array_equal(
        shown(owners).filled(-1) + 1, op.owners().entries.compute().toarray()
    )
    assert shown(words).sum() == op.cost.volume


def test_the_senders_are_on_the_vertical_axis():
    op = hd.partition(sp.csr_array([[1, 0], [1, 1]]), owners=[0, 1])
    assert shown(hd.plot.partition(op).axes[1]).filled(0).tolist() == [[0, 1], [0, 0]]


def test_convergence_draws_each_history():
    a = hd.gallery.poisson((8, 8))
    results = [hd.solve(a, b, "cg", "jacobi") for b in (np.arange(64.0), np.zeros(64))]
    ax = hd.plot.convergence(results[1], hd.plot.convergence(results[0]))
    for line, result in zip(ax.lines, results, strict=True):
        np.testing.assert_array_equal(line.get_ydata(), result.history)


def test_convergence_names_each_stage(rng):
    A = hd.gallery.poisson((8, 8)) - 0.5 * hd.eye(64)
    r = hd.solve(A, rng.standard_normal(64), preconditioner="jacobi")
    lines = hd.plot.convergence(r, label="shifted").lines
    assert [line.get_label() for line in lines] == [
        "shifted, cg with jacobi: not positive definite",
        "shifted, minres with jacobi: converged",
    ]
    np.testing.assert_array_equal(np.concatenate([line.get_ydata() for line in lines]), r.history)


def test_without_matplotlib_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        hd.plot.spy(np.eye(2))
