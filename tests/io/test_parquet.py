import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.io.checks import assert_same, small_blocks
from tests.support import random_sparse

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def test_a_folder_of_triples_with_duplicates(anywhere, rng, tmp_path):
    rows, columns = rng.integers(0, 300, (2, 30000)) ** 2 // 300
    values = rng.integers(-9, 9, 30000)
    table = pa.table({"value": values, "col": columns.astype("u2"), "note": rows, "row": rows})
    folder = tmp_path / "a.parquet"
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    for k, part in enumerate([table[:20000], table[20000:], table[:0]]):
        pq.write_table(part, folder / f"part.{k}.parquet", row_group_size=3000)
    with small_blocks():
        assert_same(hd.read(folder), sp.coo_array((values, (rows, columns))))
        want = sp.coo_array((values, (columns, rows)), (400, 500))
        assert_same(hd.read(folder, "col,note,value", shape=(400, 500)), want)


@pytest.mark.parametrize(
    ("columns", "want"),
    [
        ({"user": [0, 1], "item": [1, 0], "rating": [2.0, 3.0]}, [[0, 2], [3, 0]]),
        ({"j": [1, 0], "i": [0, 1], "rating": [2.0, 3.0]}, [[0, 2], [3, 0]]),
        ({"userId": [0, 1], "film_id": [1, 1]}, [[0, 1], [0, 1]]),
        ({"user": [0, 1], "item": [1, 0], "r": [2, 3]}, [[0, 2], [3, 0]]),
        ({"doc": [0, 1], "term": [1, 0], "c": [2, 3]}, [[0, 2], [3, 0]]),
        ({"age": [40], "height": [180], "weight": [80]}, "key='age,height,weight'"),
        ({"name": ["ann"], "height": [180], "mass": [80]}, "'height' may hold indices"),
        ({"rating": [2], "user": [0], "item": [1]}, "name the columns"),
        ({"i": [0, -1], "j": [0, 0], "v": [1, 1]}, "-1 is negative"),
        ({"i": [0, None], "j": [0, 0], "v": [1, 1]}, "missing values"),
        ({"i": [0.5], "j": [0], "v": [1]}, "not indices"),
        ({"i": [0], "j": [0], "v": ["x"]}, "dtype"),
        ({"a": [0], "b": [0], "d": [1], "e": [1]}, "name the columns"),
    ],
)
def test_columns(tmp_path, columns, want):
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    if isinstance(want, str):
        with pytest.raises(hd.FormatError, match=want):
            hd.read(tmp_path / "a.parquet")
    else:
        np.testing.assert_array_equal(hd.read(tmp_path / "a.parquet").compute().toarray(), want)


@pytest.mark.parametrize("statistics", [False, True])
def test_the_shape_with_and_without_statistics(tmp_path, statistics):
    table = pa.table({"i": [0, 4, 1], "j": [2, 9, 3], "v": [1.0, 2, 3]})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=2, write_statistics=statistics)
    assert hd.read(tmp_path / "a.parquet").shape == (5, 10)
    with pytest.raises(hd.FormatError, match="column index 9"):
        hd.read(tmp_path / "a.parquet", shape=(5, 9))


@pytest.mark.parametrize("how", ["grouped", "partitioned", "filtered", "indexed"])
def test_frames_with_an_index_or_partitions(tmp_path, how):
    pd, path = pytest.importorskip("pandas"), tmp_path / "a.parquet"
    frame = pd.DataFrame({"user": [0, 1, 2, 2], "item": [3, 0, 1, 2], "rating": [5, 4, 1, 2]})
    want, key = sp.coo_array((frame.rating, (frame.user, frame.item))), None
    if how == "partitioned":
        frame.to_parquet(path, partition_cols=["user"])
    elif how == "grouped":
        frame.groupby(["user", "item"]).sum().to_parquet(path)
    elif how == "filtered":
        frame.iloc[[3, 0, 1, 2]].to_parquet(path)
    else:
        frame.set_index("user").to_parquet(path)
        with pytest.raises(hd.FormatError, match="name the columns"):
            hd.read(path)
        key = "user,item,rating"
    assert_same(hd.read(path, key), want)
    columns = {"source": "user", "target": "item"} if key else {}
    graph = hd.graph.read_edges(path, **columns).adjacency.compute()
    np.testing.assert_array_equal(graph[:3].toarray(), want.toarray())


def test_folders_as_tools_write_them(tmp_path):
    for k, dtype in enumerate(["i4", "i8", None]):
        (folder := tmp_path / "ratings" / f"row={k}").mkdir(parents=True)
        columns = {"col": np.array([k], dtype), "value": np.array([5], dtype)}
        pq.write_table(pa.table(columns if dtype else {"col": [], "value": []}), folder / "part")
    np.testing.assert_array_equal(hd.read(tmp_path / "ratings").toarray(), 5 * np.eye(2))


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/a"])
def test_tables_that_keep_deleted_rows_are_refused(tmp_path, log):
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).touch()
    (folder := tmp_path / "data" / "day=1").mkdir(parents=True)
    pq.write_table(pa.table({"row": [0], "col": [0]}), folder / "a.parquet")
    for path in tmp_path, folder.parent, folder:
        for read in hd.read, hd.graph.read_edges:
            with pytest.raises(hd.FormatError, match="replaced or deleted"):
                read(path)


def test_triples_are_written(anywhere, rng, tmp_path):
    a = sp.csr_array(
        sp.block_diag([random_sparse(rng, (600, 200), 0.1, "f4"), sp.csr_array((3, 3), dtype="f4")])
    )
    with small_blocks():
        hd.write(a, tmp_path / "a.parquet")
    table = pq.read_table(tmp_path / "a.parquet").to_pydict()
    assert_same(
        sp.coo_array((np.float32(table["value"]), (table["row"], table["col"])), a.shape), a
    )
    assert_same(hd.read(tmp_path / "a.parquet"), a)
    hd.write(np.zeros((2, 3)), tmp_path / "b.parquet")
    assert_same(hd.read(tmp_path / "b.parquet"), sp.csr_array((2, 3)))
