import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.io.checks import assert_same, small_blocks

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
        ({"a": [0, 1], "b": [1, 1]}, [[0, 1], [0, 1]]),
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
