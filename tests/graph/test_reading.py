"""Published graphs, from the file to the answer."""

import csv
import gzip
import re

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.support import shared, shared_names


def test_labels_map_to_positions_and_back(tmp_path):
    (tmp_path / "g.tsv").write_text("Jean Valjean\tCosette\t3\nCosette\tMarius\t2\n")
    g = hd.graph.read_edges(tmp_path / "g.tsv")
    distances = hd.graph.shortest_paths(g, g.position("Jean Valjean")).compute()
    assert dict(zip(g.labels, distances, strict=True)) == {
        "Jean Valjean": 0,
        "Cosette": 3,
        "Marius": 5,
    }
    for absent in ("Javert", "Zed", 0):
        with pytest.raises(hd.InputError, match="no vertex"):
            g.position(absent)


@pytest.mark.parametrize("name", shared_names("edgelists"))
def test_edge_lists_give_networkxs_answers(name):
    path, G = shared(name), nx.DiGraph()
    g = hd.graph.read_edges(path, directed=True)
    label = int if g.labels.dtype.kind == "i" else str
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        lines = [line.strip() for line in file if line.strip() and line[0] not in "#%"]
    for line in lines:
        a, b, *rest = re.split("\t" if path.suffix == ".tsv" else r"[,\s]+", line)
        if not G.has_edge(label(a), label(b)):
            G.add_edge(label(a), label(b), weight=float(rest[0]) if rest else 1.0)
    assert g.labels.tolist() == sorted(G)

    def by_position(answer, absent=None):
        return [answer.get(vertex, absent) for vertex in g.labels.tolist()]

    signed = nx.is_negatively_weighted(G)
    expected = nx.pagerank(G, tol=1e-15, max_iter=1000, weight=None if signed else "weight")
    found = hd.graph.pagerank(g.adjacency, weighted=not signed)
    np.testing.assert_allclose(found, by_position(expected), atol=1e-9)
    hub = max(G, key=G.out_degree)
    source = g.position(hub)
    expected = nx.single_source_shortest_path_length(G, hub)
    np.testing.assert_array_equal(hd.graph.bfs(g, source), by_position(expected, -1))
    if signed:
        with pytest.raises(hd.InputError, match="negative cycle"):
            hd.graph.shortest_paths(g, source)
    else:
        expected = nx.single_source_dijkstra_path_length(G, hub)
        np.testing.assert_allclose(
            hd.graph.shortest_paths(g, source), by_position(expected, np.inf)
        )
    ordered = sorted(nx.weakly_connected_components(G), key=min)
    expected = {vertex: k for k, members in enumerate(ordered) for vertex in members}
    np.testing.assert_array_equal(hd.graph.components(g), by_position(expected))
    np.testing.assert_array_equal(hd.graph.degrees(g), by_position(dict(G.out_degree)))
    assert g.labels[hd.graph.neighbors(g, source).compute()].tolist() == sorted(G[hub])
    assert hd.graph.triangles(g) == sum(nx.triangles(nx.Graph(G)).values()) // 3


def test_every_graphalytics_case():
    folder = shared("graphalytics")
    cases = list(
        csv.DictReader((folder / "PARAMETERS.tsv").read_text().splitlines(), delimiter="\t")
    )
    assert len(cases) == 16
    for case in cases:
        table = np.loadtxt(folder / case["expected"])
        ids, expected = table[np.argsort(table[:, 0])].T
        lines = [line.split() for line in (folder / case["input"]).read_text().splitlines()]
        if case["algorithm"] == "sssp":
            edges = np.array(lines, float)
        else:
            edges = np.array([(v, w, 1) for v, *others in lines for w in others], float)
        A = sp.csr_array(
            (edges[:, 2], tuple(np.searchsorted(ids, edges[:, :2]).T)), (len(ids),) * 2
        )
        A = A.maximum(A.T) if case["direction"] == "undirected" else A
        given = {key: float(v) for key, v in re.findall(r"(\w+)=([\d.]+)", case["parameters"])}
        source = np.searchsorted(ids, given.get("source", 0))
        if case["algorithm"] == "pr":
            found = hd.graph.pagerank(A, given["damping"], given["iterations"], weighted=False)
        elif case["algorithm"] == "bfs":
            found, expected = hd.graph.bfs(A, source), np.where(expected > 1e18, -1, expected)
        elif case["algorithm"] == "sssp":
            found = hd.graph.shortest_paths(A, source)
        else:
            found = hd.graph.components(A).compute()
            found, expected = found[:, None] == found, expected[:, None] == expected
        np.testing.assert_allclose(1.0 * found, expected, rtol=1e-4, err_msg=str(case))
