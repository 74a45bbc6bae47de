import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hama_dask as hd

FRAME = pd.DataFrame(
    {"weight": [1.5, 2, 4, 3], "target": [*"bcaa"], "when": 7, "source": ["a", "b", "c", "Zoë"]}
)


@pytest.mark.parametrize(
    "form",
    [lambda x: x, lambda x: dd.from_pandas(x, 2), lambda x: x.astype({"source": "category"})],
)
@pytest.mark.parametrize("numbered", [False, True])
def test_edges_from_a_frame(anywhere, form, numbered):
    ids = {"a": 10**12, "b": 5, "c": -3, "Zoë": 8}
    frame = FRAME.assign(**{c: FRAME[c].map(ids) for c in ("source", "target") if numbered})
    g = hd.graph.read_edges(form(frame), directed=False)
    G = nx.from_pandas_edgelist(frame, edge_attr="weight")
    assert g.labels.tolist() == sorted(G)
    np.testing.assert_array_equal(g.adjacency.toarray(), nx.to_numpy_array(G, sorted(G)))


def test_bad_frames():
    with pytest.raises(hd.InputError, match="'source' has missing"):
        hd.graph.read_edges(FRAME.assign(source=["a", None, "b", "c"]))
    with pytest.raises(hd.InputError, match="float64"):
        hd.graph.read_edges(FRAME.assign(source=0.5))
    with pytest.raises(hd.InputError, match="not clear"):
        hd.from_triples(pd.DataFrame(np.eye(5, dtype=int), columns=[*"abdef"]))


def test_triples_from_a_frame(anywhere):
    A = hd.from_triples(FRAME)
    expected = FRAME.pivot(index="source", columns="target", values="weight").fillna(0)
    assert (A.row_labels.tolist(), A.column_labels.tolist()) == tuple(map(list, expected.axes))
    np.testing.assert_array_equal(A.toarray(), expected)
    numbered = pd.DataFrame({"col": [2, 0, 2], "row": [1, 0, 1], "value": [1, 2, 3]})
    lazy = dd.from_pandas(numbered, 2)
    for B in hd.from_triples(lazy), hd.from_triples(lazy.row, lazy.col, lazy.value, (2, 3)):
        assert B.toarray().tolist() == [[2, 0, 0], [0, 0, 4]]
    assert hd.from_triples(numbered[["row", "col"]]).toarray().tolist() == [[1, 0, 0], [0, 0, 2]]
