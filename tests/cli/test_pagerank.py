import csv

import networkx as nx
import pytest
from click.testing import CliRunner

import hama_dask as hd
from hama_dask.cli import main

EDGES = [("a, b", "=c()", 2), ("=c()", "Zoë", 1), ("Zoë", "a, b", 1), ("a, b", "Zoë", 5)]


@pytest.fixture
def rank(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = "".join("\t".join(map(str, edge)) + "\n" for edge in EDGES)
    (tmp_path / "g.tsv").write_text(lines, encoding="utf-8")
    return lambda *words: CliRunner().invoke(main, ["pagerank", *words], catch_exceptions=False)


def test_prints_the_top_and_writes_all_with_names_kept_as_text(rank):
    G = nx.DiGraph()
    G.add_weighted_edges_from(EDGES)
    expected = nx.pagerank(G, 0.7, tol=1e-13)
    result = rank("g.tsv", "--damping", "0.7", "--top", "1", "-o", "r.csv")
    assert result.output.splitlines()[1:] == [f"{expected['Zoë']:.6e}  Zoë", "Wrote r.csv"]
    with open("r.csv", encoding="utf-8") as file:
        found = {row["vertex"]: float(row["rank"]) for row in csv.DictReader(file)}
    expected["'=c()"] = expected.pop("=c()")
    assert found == pytest.approx(expected)


def test_a_stored_graph_keeps_its_names(rank):
    adjacency = hd.graph.read_edges("g.tsv").adjacency
    hd.write(adjacency, "g.zarr")
    hd.write(adjacency, "g.mtx")
    want = rank("g.tsv").output.splitlines()[1:]
    assert rank("g.zarr").output.splitlines()[1:] == want
    assert rank("g.mtx").output.splitlines()[2] == want[0].replace("Zoë", "1")


def test_errors_are_one_line(rank, tmp_path):
    (tmp_path / "signed.csv").write_text("1,2,-1\n2,1,1\n")
    for words, cause in [
        (["absent.txt"], "absent.txt"),
        (["g.tsv", "-o", "signed.csv"], "--overwrite"),
        (["g.tsv", "-o", "r.zarr"], ".csv or .tsv"),
        (["signed.csv"], "--unweighted"),
    ]:
        result = rank(*words)
        assert result.exit_code == 1 and cause in result.output and result.output.count("\n") == 1
    assert rank("signed.csv", "--unweighted").output.count("5.000000e-01") == 2


def test_columns_are_chosen_by_name_or_position(rank, tmp_path):
    rows = "".join(f"{k + 7};{w};{b};{a}\n" for k, (a, b, w) in enumerate(EDGES))
    (tmp_path / "h.csv").write_text(f"tx;fee;payee;payer\n{rows}", encoding="utf-8")
    assert "--source" in rank("h.csv").output
    told = rank("h.csv", "--source", "payer", "--target", "2", "--weight", "fee", "--sep", ";")
    assert told.output.splitlines()[1:] == rank("g.tsv").output.splitlines()[1:]
