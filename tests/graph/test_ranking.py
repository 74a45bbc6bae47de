import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.solvers.problems import LAYOUTS, interrupt
from tests.support import random_sparse


@pytest.mark.parametrize("weighted", [True, False])
def test_matches_networkx(weighted, anywhere, rng):
    A, jumps = abs(random_sparse(rng, (120, 120), 0.02)), rng.random(120) * (rng.random(120) < 0.3)
    A.data[::9] = 0
    G = nx.from_scipy_sparse_array(A, create_using=nx.DiGraph)
    for graph, targets in ((A, None), (hd.partition(A.T, **LAYOUTS[1]).T, jumps)):
        given = None if targets is None else dict(enumerate(targets))
        expected = nx.pagerank(G, 0.9, given, 1000, 1e-14, weight="weight" if weighted else None)
        found = hd.graph.pagerank(graph, 0.9, weighted=weighted, personalization=targets)
        np.testing.assert_allclose(found, list(expected.values()), atol=1e-9)


def test_goes_on_from_its_saved_state(monkeypatch, rng):
    op = hd.partition(abs(random_sparse(rng, (80, 80), 0.05)), parts=3)
    expected = hd.graph.pagerank(op, iterations=10).compute()
    second = interrupt(monkeypatch, at=7)
    np.testing.assert_allclose(hd.graph.pagerank(op, iterations=10), expected, rtol=1e-14)
    assert second == [4]


def test_the_callback_hears_of_every_step(rng):
    A, heard = rng.random((9, 9)), []
    first = hd.graph.pagerank(A, iterations=1).compute()
    hd.graph.pagerank(A, iterations=3, callback=lambda *step: heard.append(step))
    assert [step for step, _ in heard] == [1, 2, 3]
    assert heard[0][1] == pytest.approx(abs(first - 1 / 9).sum())


def test_edge_cases():
    np.testing.assert_allclose(hd.graph.pagerank(np.zeros((4, 4))), 0.25)
    np.testing.assert_allclose(hd.graph.pagerank(np.tri(4), iterations=0), 0.25)
    np.testing.assert_allclose(hd.graph.pagerank(np.tri(4), damping=0), 0.25)
    assert hd.graph.pagerank(np.zeros((0, 0))).shape == (0,)
    with pytest.raises(hd.ConvergenceError):
        hd.graph.pagerank([[0, 1, 1], [1, 0, 0], [1, 0, 0]], damping=1)


@pytest.mark.parametrize(
    ("A", "options", "cause"),
    [
        ([[2, -1], [1, 0]], {}, "negative"),
        ([[0, np.nan], [1, 0]], {}, "nan"),
        (sp.csr_array([[0, np.inf], [1, 0]]), {}, "finite"),
        (np.eye(2), {"damping": 1.5}, "damping"),
        (np.eye(2), {"personalization": [0, 0]}, "personalization"),
        (np.eye(2), {"personalization": [2, -1]}, "personalization"),
        (np.eye(2), {"personalization": [1, 1, 1]}, "personalization"),
    ],
)
def test_bad_input(A, options, cause):
    with pytest.raises(ValueError, match=cause):
        hd.graph.pagerank(A, **options)


def test_personalization_goes_by_name(tmp_path):
    (tmp_path / "e.txt").write_text("30 10\n10 20\n20 30\n20 5\n")
    g, G = (
        hd.graph.read_edges(tmp_path / "e.txt"),
        nx.DiGraph([(30, 10), (10, 20), (20, 30), (20, 5)]),
    )
    weights = {30: 1.0, 5: 3.0, 20: 0.5, 10: 0.0}
    expected = nx.pagerank(G, personalization=weights, tol=1e-13, max_iter=999)
    for graph, given in (
        (g, weights),
        (g.adjacency, pd.Series(weights)),
        (g, pd.Series(weights)[:3]),
    ):
        found = hd.graph.pagerank(graph, personalization=given)
        np.testing.assert_allclose(found, [expected[v] for v in g.labels], atol=1e-9)
    by_position = hd.graph.pagerank(g.adjacency.compute(), personalization={3: 1, 0: 3, 2: 0.5})
    np.testing.assert_allclose(by_position, found)
    with pytest.raises(hd.InputError, match="no vertex has the label 0"):
        hd.graph.pagerank(g, personalization=pd.Series([1, 2, 3, 4]))
