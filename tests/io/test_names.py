"""Names come in from files and frames, and go out to files, unchanged."""

import csv
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import hama_dask as hd
from tests.io.checks import small_blocks

AWKWARD = [
    *[
        "",
        " a ",
        "a  b",
        "NA",
        "nan",
        "007",
        "7",
        "-1",
        "1,5",
        "#x",
        "% y",
        'the "one"',
        "a\\",
        "a;b",
    ],
    *["a\tb", "Zoë", "=1+1", "'=x", "'", "@a", "+b", "source", "id", "a|b", "{'a': 1}", 'a\\"b'],
]
IDS = {
    "names": (lambda k: [f"user {i}" for i in k], lambda k: [f"é,{i}" for i in k], None),
    "one axis": (lambda k: k, lambda k: [f"item{i}" for i in k], None),
    "huge": (lambda k: (k - 50) * 10**16, lambda k: k.astype("u8") + np.uint64(2**63), "names"),
}


def from_file(name):
    def make(frame, folder, ids):
        if "csv" in name:
            frame.to_csv(folder / name, index=False)
        else:
            frame.to_parquet(folder / name, row_group_size=999)
        return hd.read(folder / name, "user,item,stars", ids=ids)

    return make


def from_dask_file(frame, folder, ids):
    frame.to_parquet(folder / "a.parquet")
    return hd.from_triples(dd.read_parquet(folder / "a.parquet"), ids=ids)


SOURCES = {
    "csv": from_file("a.csv"),
    "parquet": from_file("a.parquet"),
    "pandas": lambda frame, _, ids: hd.from_triples(frame, ids=ids),
    "dask": lambda frame, _, ids: hd.from_triples(dd.from_pandas(frame, 3), ids=ids),
    "dask, from one file": from_dask_file,
    "arrays": lambda frame, _, ids: hd.from_triples(
        *(da.from_array(frame[name].to_numpy(), 4000) for name in frame), ids=ids
    ),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("kind", IDS)
def test_ids_become_labels(anywhere, rng, tmp_path, source, kind):
    (users, items, ids), drawn = IDS[kind], rng.integers(0, 120, (3, 9000))
    frame = pd.DataFrame(
        {"user": users(drawn[0]), "item": items(drawn[1]), "stars": drawn[2] + 1.0}
    )
    with small_blocks("400kB"):
        A = SOURCES[source](frame, tmp_path, ids)
        found = A.to_frame()
    expected = frame.groupby(["user", "item"], as_index=False).sum()
    assert (A.row_labels is None) == (kind == "one axis")
    assert found.to_numpy(object).tolist() == expected.to_numpy(object).tolist()
    assert A.column_labels.tolist() == sorted(set(frame.item))


def test_text_that_names_its_entries_needs_no_option(tmp_path):
    (path := tmp_path / "a.csv").write_text("who,what,n\nann,tea,2\nbo,1984,3\nbo,tea,1\n")
    assert hd.read(path).to_frame().to_numpy().tolist() == [
        ["ann", "tea", 2],
        ["bo", "1984", 3],
        ["bo", "tea", 1],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n2,1,3\n3,1,3\n4x,1,1\n", "'4x'.*ids='names'"),
        ("1,2,3\n" * 99 + "x,1,1\n", "line 100.*ids='names'"),
        (f"{10**15},2,3\n", "ids='names'"),
        ("user,item\nann,tea\n", "header=True"),
    ],
)
def test_doubtful_ids_are_refused(tmp_path, text, cause):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(hd.HamaError, match=cause):
        hd.read(path, key="0,1")


@pytest.mark.parametrize("ids", [np.arange(200_000).astype(str), np.arange(500_000)])
def test_names_keep_to_the_budget(tmp_path, ids):
    frame = pd.DataFrame({"row": ids, "col": 0})
    frame.to_parquet(tmp_path / "a.parquet")
    with small_blocks(), pytest.raises(hd.BudgetError, match="numbering"):
        hd.read(tmp_path / "a.parquet", ids="names")
    with small_blocks(), pytest.raises(hd.BudgetError, match="numbering"):
        hd.from_triples(dd.from_pandas(frame, 10), ids="names")


def some_labels(rng, size):
    kinds = None, rng.choice(AWKWARD, size).tolist(), rng.integers(-9, 3000, size) | 1
    return kinds[rng.integers(3)]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.txt", "a.parquet"])
def test_labels_read_back_the_same(rng, tmp_path, name):
    for _ in range(120):
        shape = rng.integers(1, 5, 2)
        a = rng.choice([0, 0, 1, 2019, *[np.nan] * rng.integers(2)], shape)
        labels = {
            "row_labels": some_labels(rng, shape[0]),
            "column_labels": some_labels(rng, shape[1]),
        }
        hd.write(hd.asmatrix(a, **labels), tmp_path / name, overwrite=True)
        A = hd.read(tmp_path / name)
        np.testing.assert_array_equal(A.toarray(), a)
        for side, given in labels.items():
            found = getattr(A, side)
            assert (found is None) if given is None else (found.tolist() == list(given)), labels


def test_other_tools_see_the_names_and_no_formula(tmp_path, rng):
    frame = pd.DataFrame(rng.random((2, 40000)), ["=cmd", "ann"]).add_prefix("@")
    hd.write(frame, tmp_path / "a.csv")
    with open(tmp_path / "a.csv") as file:
        assert [row[0] for row in csv.reader(file)] == ["", "'=cmd", "ann"]
    pd.testing.assert_frame_equal(hd.read(tmp_path / "a.csv").to_frame(), frame)
    hd.write(frame.iloc[:, :1], tmp_path / "a.parquet")
    assert pd.read_parquet(tmp_path / "a.parquet").row.tolist() == ["=cmd", "ann"]
    with pytest.raises(hd.InputError, match="line break"):
        hd.write([[1]], tmp_path / "b.csv", row_labels=["a\nb"])


@pytest.mark.parametrize("name", ["a.mtx", "a.npy", "a.npz"])
def test_a_format_without_labels_says_so(tmp_path, name, recwarn):
    A = hd.asmatrix([[1.0]], row_labels=["ann"])
    hd.write(A.without_labels(), tmp_path / name)
    assert not recwarn
    with pytest.warns(UserWarning, match="dropped"):
        hd.write(A, tmp_path / name, overwrite=True)


@pytest.mark.parametrize("header", ["user,item,r", "user,item,target", "x,y,z", "u,i,rating"])
def test_a_frame_goes_by_order_unless_all_roles_are_named(header):
    frame = pd.DataFrame([[0, 1, 5], [1, 0, 2]], columns=header.split(","))
    np.testing.assert_array_equal(hd.from_triples(frame).toarray(), [[0, 5], [2, 0]])


def test_ids_in_a_frames_index_are_not_left_out():
    frame = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "stars": [3, 2]})
    found = hd.from_triples(frame.set_index(["user", "item"]))
    assert found.to_frame().to_numpy().tolist() == frame.to_numpy().tolist()
    with pytest.raises(hd.InputError, match="give those three"):
        hd.from_triples(frame.set_index("user"))


def test_decimals_and_bytes_as_databases_export_them(tmp_path):
    columns = {"user": [b"a", b"b"], "item": [Decimal(1), Decimal(0)], "x": [Decimal("1.5")] * 2}
    pd.DataFrame(columns).to_parquet(path := tmp_path / "a.parquet")
    assert hd.read(path).to_frame().to_numpy().tolist() == [["a", 1, 1.5], ["b", 0, 1.5]]
    pd.DataFrame(columns | {"user": [b"\xff", b"b"]}).to_parquet(path)
    with pytest.raises(hd.FormatError, match="'user'"):
        hd.read(path)


def test_a_dask_frame_whose_partitions_are_merged_when_columns_are_chosen(rng, tmp_path):
    frame = pd.DataFrame({"user": rng.permutation(60).astype(str), "item": np.arange(60), "x": 1.5})
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=5)
    lazy = dd.read_parquet(tmp_path / "a.parquet", split_row_groups=True)
    expected = frame.sort_values("user").to_numpy().tolist()
    assert hd.from_triples(lazy).to_frame().to_numpy().tolist() == expected
    np.testing.assert_array_equal(hd.asmatrix(lazy[["item"]]).compute(), frame[["item"]])


def test_triples_that_say_they_are_half_of_a_matrix_are_refused(tmp_path):
    (path := tmp_path / "a.txt").write_text("% sym weighted\n0 1 3.5\n")
    with pytest.raises(hd.FormatError, match=r"read_edges.*skiprows=1"):
        hd.read(path, "0,1,2")
    assert hd.read(path, "0,1,2", skiprows=1).toarray().tolist() == [[0, 3.5]]


def test_a_folder_of_parquet_files_with_no_suffix(tmp_path):
    pd.DataFrame({"user": ["a"], "item": ["x"], "stars": [2]}).to_parquet(tmp_path / "000000_0")
    assert hd.read(tmp_path)["a", "x"].compute() == 2
