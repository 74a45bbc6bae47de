"""Random tables as pandas and R write them: each reads back equal, perhaps after taking advice."""

import csv
import os
import re

import numpy as np
import pytest

import hama_dask as hd

pd = pytest.importorskip("pandas")

TRIALS = int(os.environ.get("HAMA_TRIALS", 300))
PLAIN = ["ann", "bob", "cy", "Actb", "g1", "g2", "x", "Zoë", "北京", "dee", "eve", "fay"]
AWKWARD = [
    *[
        "#ai",
        "# of items",
        "%C3%89clair",
        "% change",
        "0610009B22Rik",
        "2020-01-01",
        "02139",
        "1e5",
    ],
    *["NA", "nan", "New York", "Lee, J", "a;b", "Home | Site", 'the "one"', "it's", "1,5", "7"],
    *["=1+1", "-", "a\\b", "source", "12 kg"],
]


def names(rng, count):
    pool = PLAIN if rng.random() < 0.3 else PLAIN + AWKWARD
    some = rng.choice(pool, min(count, len(pool)), replace=False).tolist()
    if set(some) <= {"02139", "1e5", "NA", "nan", "1,5", "7", "-"}:
        some[0] = "ann"  # Nothing would tell such names from values.
    filler = [f"n{k}" for k in range(count - len(some))]
    return filler + some if rng.random() < 0.5 else some + filler


def numbers(rng, shape):
    if rng.random() < 0.3:
        return rng.integers(-3, 40, shape)
    values = np.round(
        rng.standard_normal(shape) * 10.0 ** rng.integers(-2, 4), rng.choice([1, 3, 12])
    )
    return np.where(rng.random(shape) < rng.choice([0, 0, 0.2]), np.nan, values)


def by_r(frame, sep, decimal, index, header, corner):
    """As ``write.csv`` if there is a ``corner``, and else as ``write.table``."""

    def field(value):
        if isinstance(value, str):
            return '"' + value.replace('"', '""' if corner else '\\"') + '"'
        return "NA" if np.isnan(value) else repr(value).removesuffix(".0").replace(".", decimal)

    rows = [list(row) for row in zip(*(frame[c].tolist() for c in frame), strict=True)]
    if index:
        counted = isinstance(frame.index, pd.RangeIndex)
        labels = frame.index + 1 if counted else frame.index
        rows = [[str(label), *row] for label, row in zip(labels, rows, strict=True)]
    top = [[""] * (index and corner) + list(map(str, frame.columns))] * header
    return "".join(sep.join(map(field, row)) + "\n" for row in top + rows)


def written(rng, frame, index, header):
    """The text, and the options that describe it."""
    style = rng.choice(["pandas", "pandas", "pandas", "table", "csv", "csv2"])
    if style == "pandas":
        sep = str(rng.choice([",", ",", ";", "\t", " ", "|"]))
        decimal = "," if rng.random() < (0.5 if sep == ";" else 0.1) else "."
        quoting = int(rng.choice([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]))
        missing = str(rng.choice(["", "", "NA", "nan"]))
        text = frame.to_csv(
            sep=sep, decimal=decimal, index=index, header=header, quoting=quoting, na_rep=missing
        )
        decimal = "." if quoting != csv.QUOTE_MINIMAL and re.search(r"\d\.\d", text) else decimal
    else:
        sep, decimal = {"table": " .", "csv": ",.", "csv2": ";,"}[style]
        text = by_r(frame, sep, decimal, index, header, style != "table")
    return text, {"sep": sep, "decimal": decimal, "header": header, "comment": ""}


def following_advice(read, truth):
    """Read, and on each error add those options of the truth that the message names."""
    options = {}
    while True:
        try:
            return read(**options)
        except hd.FormatError as error:
            advised = set(re.findall(r"(\w+)=", str(error).rpartition("pass ")[2])) & set(truth)
            assert re.search(r"line \d+|first line", str(error)), error
            assert advised - set(options), f"{error}, given {options}"
            options |= {name: truth[name] for name in advised}


def dense_trial(rng, path):
    shape = rng.choice([2, 3, 5, 70]), rng.choice([1, 2, 3, 6])
    frame = pd.DataFrame(numbers(rng, shape))
    if rng.random() < 0.8:
        frame.columns = names(rng, shape[1])
    if labelled := rng.random() < 0.7:
        frame.index = pd.Index(names(rng, shape[0]), name=rng.choice([None, "gene"]))
    index, header = bool(rng.random() < 0.7), bool(rng.random() < 0.8)
    text, truth = written(rng, frame, index, header)
    if shape[1] == 1 and not index and not header and truth["decimal"] == ",":
        return  # This is also a file of two columns of integers.
    path.write_text(text, "utf-8")
    truth["index_col"] = 0 if index else False
    A = following_advice(lambda **options: hd.read(path, **options), truth)
    np.testing.assert_array_equal(A.compute(), frame.to_numpy(float), strict=True)
    if index and labelled:
        assert A.row_labels.tolist() == list(frame.index)


def edge_trial(rng, path):
    count = rng.choice([3, 8, 70])
    pool = names(rng, 40) if rng.random() < 0.6 else rng.choice(900, 40, replace=False).tolist()
    pairs = [divmod(k, 40) for k in rng.choice(1600, count, replace=False).tolist()]
    frame = pd.DataFrame([(pool[i], pool[j]) for i, j in pairs])
    if rng.random() < 0.6:
        frame[2] = numbers(rng, count)
    headers = "source target weight", "from to value", "user friend times", "u v w"
    frame.columns = rng.choice(headers).split()[: frame.shape[1]]
    index, header = bool(rng.random() < 0.4), bool(rng.random() < 0.7)
    text, truth = written(rng, frame, index, header)
    path.write_text(text, "utf-8")
    truth |= {"source": int(index), "target": index + 1, "ids": "names"}
    truth["weight"] = index + 2 if frame.shape[1] > 2 else False
    g = following_advice(lambda **options: hd.graph.read_edges(path, **options), truth)
    A = g.adjacency.compute().tocoo()
    got = {
        (str(g.labels[i]), str(g.labels[j])): w for i, j, w in zip(*A.coords, A.data, strict=True)
    }
    want = {(str(a), str(b)): float(*w or [1]) for a, b, *w in frame.itertuples(index=False)}
    np.testing.assert_equal(got, want)


@pytest.mark.parametrize("trial", [dense_trial, edge_trial])
def test_what_pandas_and_r_write(tmp_path, trial):
    failures = []
    for seed in range(TRIALS):
        path = tmp_path / f"a.{('csv', 'txt')[seed % 2]}"
        try:
            trial(np.random.default_rng(seed), path)
        except AssertionError as error:
            failures.append(
                f"{seed} {path.read_text('utf-8')[:120]!r}: {' '.join(str(error).split())[:260]}"
            )
    assert not failures, "\n".join([f"{len(failures)} failed", *failures[:9]])


def test_what_we_write_needs_no_option(rng, tmp_path):
    for trial in range(TRIALS // 3):
        shape = rng.integers(1, 6, 2)
        a = [
            rng.integers(0, 3, shape),
            np.add.outer(*map(np.arange, shape)) + rng.choice([0, 1, 2019]),
            np.where(rng.random(shape) < 0.5, np.nan, rng.integers(0, 3, shape)),
            np.vstack([np.arange(shape[1]), rng.random(shape)]),
            rng.random(shape) < 0.5,
        ][trial % 5]
        path = tmp_path / f"a.{rng.choice(['csv', 'tsv', 'txt'])}"
        hd.write(a, path, overwrite=True)
        np.testing.assert_array_equal(hd.read(path).compute(), a.astype(float), strict=True)
