import time
import weakref

import dask
import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hama_dask as hd
from tests.io.checks import small_blocks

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


READERS = [hd.from_triples, lambda frame: hd.graph.read_edges(frame).adjacency]


def ratings(number, rows):
    names = pd.Series(np.arange(rows) % 100 + number).astype("string[pyarrow]")
    return pd.DataFrame({"source": names, "target": names, "weight": 1.0})


@pytest.mark.parametrize("read", READERS)
def test_few_partitions_are_held_at_once(read):
    held, counts = [], []

    def load(number):
        held.append(weakref.ref(partition := ratings(number, 100_000)))
        time.sleep(0.01)  # Other threads would start theirs now.
        counts.append(sum(ref() is not None for ref in held))
        return partition

    lazy = dd.from_map(load, range(6), meta=ratings(0, 0), enforce_metadata=False)
    with dask.config.set({"hama.memory": "20MB", "num_workers": 4}):
        assert read(lazy).sum().compute() == (6e5 if read is hd.from_triples else 105)
    assert max(counts) == 1


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("rows", [(300_000, 1), (1, 300_000)])
def test_a_partition_beyond_the_budget_is_refused(read, rows):
    lazy = dd.from_map(ratings, range(2), rows, meta=ratings(0, 0))
    with small_blocks(), pytest.raises(hd.BudgetError, match="partition of this Dask frame"):
        read(lazy)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("form", [lambda x: x.persist(), lambda x: x.shuffle("target")])
def test_frames_whose_partitions_need_other_tasks(anywhere, read, form):
    found = read(form(dd.from_pandas(FRAME, 2))).to_frame().to_numpy().tolist()
    assert found == sorted(FRAME[["source", "target", "weight"]].to_numpy().tolist())


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_lazy_dates_categories_and_nullable_values(count, zone):
    days = pd.to_datetime(["2020-01-02", "1960-01-01", "2020-01-02"]).tz_localize(zone)
    values = pd.array([1, None, 3], "Int64")
    frame = pd.DataFrame({"row": days, "col": pd.Categorical([*"bab"]), "value": values})
    lazy = dd.from_pandas(frame, 2)
    A = hd.from_triples(*[(lazy if k < count else frame)[x] for k, x in enumerate(frame)])
    assert list(A.row_labels) == [days[1], days[0]]
    assert A.column_labels.tolist() == ["a", "b"]
    np.testing.assert_array_equal(A.toarray(), [[np.nan, 0], [0, 4]])


@pytest.mark.parametrize("kind", [int, str])
def test_a_frame_whose_ids_change_is_refused(kind):
    ids = [1, 1000]

    def load(_):
        return pd.DataFrame({"row": ids, "col": 0, "value": 1.0}).astype({"row": kind})

    A = hd.from_triples(dd.from_map(load, [0]), ids="names")
    ids[0] = 7
    with pytest.raises(hd.InputError, match="have changed"):
        A.compute()
