import gzip

import numpy as np
import pytest

import hama_dask as hd
from hama_dask.io.edge_list import read_edges
from tests.io.checks import small_blocks
from tests.support import shared, shared_names


def found(path, **options):
    blocks, labels = read_edges(path, **options)
    assert labels.tolist() == sorted(set(labels.tolist())) and blocks.shape == (len(labels),) * 2
    a = hd.Matrix(blocks).compute().tocoo()
    ends = zip(labels[a.row].tolist(), labels[a.col].tolist(), strict=True)
    return dict(zip(ends, a.data.tolist(), strict=True))


def expected(edges, directed=True, duplicates="first"):
    every = {}
    for a, b, weight in edges:
        for edge in {(a, b)} if directed else {(a, b), (b, a)}:
            every.setdefault(edge, []).append(weight)
    choose = {"first": lambda weights: weights[0], "sum": sum, "min": min}[duplicates]
    return {edge: choose(weights) for edge, weights in every.items()}


@pytest.mark.parametrize("name", shared_names("edgelists"))
def test_published_lists(name):
    path = shared(name)
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
    mark, vertex = ("\t", str) if "names" in name else ("," if "csv" in name else None, int)
    rows = [line.split(mark) for line in text.splitlines() if line.strip() and line[0] not in "#%"]
    edges = [(vertex(r[0]), vertex(r[1]), float(r[2]) if r[2:] else 1.0) for r in rows]
    assert found(path, directed=True) == expected(edges)


@pytest.mark.parametrize(
    ("name", "vertex", "directed", "duplicates"),
    [
        ("e.txt", lambda k: k, True, "first"),
        ("e.txt.gz", lambda k: (k - 50) * 10**17 + k, False, "first"),
        ("e.txt", lambda k: f"v{k}", False, "sum"),
        ("e.parquet", lambda k: k**4, True, "min"),
        ("e.parquet", lambda k: f"v {k}", False, "first"),
    ],
)
def test_lists_in_many_blocks(anywhere, rng, tmp_path, name, vertex, directed, duplicates):
    edges = [(vertex(a), vertex(b), w / 4) for a, b, w in rng.integers(0, 120, (12000, 3)).tolist()]
    if "parquet" in name:
        table = pytest.importorskip("pyarrow").table(
            list(zip(*edges, strict=True)), ["src", "dst", "weight"]
        )
        pytest.importorskip("pyarrow.parquet").write_table(
            table, tmp_path / name, row_group_size=999
        )
    else:
        text = "".join(f"{a} {b} {w}\n" for a, b, w in edges).encode()
        (tmp_path / name).write_bytes(gzip.compress(text) if "gz" in name else text)
    with small_blocks("200kB"):
        got = found(tmp_path / name, directed=directed, duplicates=duplicates)
    assert got == expected(edges, directed, duplicates)


PLAIN, WEIGHTED = {(1, 20): 1, (20, 3): 1}, {(1, 20): 0.5, (20, 3): 0}


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("", "empty"),
        ("# nothing\n", "empty"),
        ("source,target\n", {}),
        ("\ufeff1 20\r\n% note\r\n\r\n20\t3", PLAIN),
        ("user,follows\n1,20\n20,3\n,\n", PLAIN),
        ("sep=;\nMy graph;\n;\nsource;target\n1;20\n20;3\n", PLAIN),
        ("1 20 {}\n20 3 {}\n", PLAIN),
        ("1.0e+00 2.0e+01\n2.0e+01 3.0e+00\n", PLAIN),
        ("from,to,timestamp\n1,20,999\n20,3,999\n", PLAIN),
        ("1;20;0,5\n20;3;0\n", WEIGHTED),
        ("1,20,0.5,999\n20,3,0,999\n", WEIGHTED),
        (",source,target,weight\n0,1,20,0.5\n1,20,3,0\n", WEIGHTED),
        ("Target,Source,Type,Weight\n20,1,Directed,0.5\n3,20,Directed,0\n", WEIGHTED),
        ('a,b,score\n"Lee, J",Al B,2\n', {("Lee, J", "Al B"): 2}),
        ('"1","20","0.5"\n"20","3","0"\n', WEIGHTED),
        ('to,x,from\n"a ""b""",,c\nc ,"1,2", a "b"\n', {("c", 'a "b"'): 1, ('a "b"', "c"): 1}),
        ('\ufeffa,é,1\n% note\né\xa0," a",\u22122\na,é,5\n', {("a", "é"): 1, ("é", " a"): -2}),
        ("ann,bob\nbob,cy\n", {("ann", "bob"): 1, ("bob", "cy"): 1}),
        ("user,friend\nann,bob\nbob,cy\n", "may be a header.*'user' or 'friend'"),
        ("007 7\n", {("007", "7"): 1}),
        ("1 2\n" * 99 + "2 x\n", "line 100.*'x'.*ids='names'"),
        (f"1 {2**64}\n", {("1", str(2**64)): 1}),
        ("1 2\n3\n", "line 2.*expected 2"),
        ("a b\nc\n", "line 2.*expected 2"),
        ("a b\nc d\nNew York c\n", "line 3.*expected 2"),
        ("1 2 0.5\n3 4\n", "line 2.*expected 3"),
        ("1 2 0.5\n3 4 x\n", "line 2.*'x'"),
        ("1 2\n" * 99 + "3 4 0.5\n", "line 100"),
        ("1 20 {'weight': 0.5}\n20 3 {'a': 'b, c', 'weight': np.float64(0.0)}\n", WEIGHTED),
        ('a,b\n"c,d\n', "line 2.*quotes"),
        ("1,2\n,4\n", "line 2.*no name"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n", "hd.read"),
        ("tx_id,sender,receiver,amount\n7,1,20,0.5\n8,20,3,0\n", WEIGHTED),
        ("start,end,source,target\n7,8,1,20\n8,9,20,3\n", PLAIN),
        ("source,target,key\n1,20,0\n20,3,0\n", PLAIN),
        ('"from" "to"\n"1" 1 20\n"2" 20 3\n', PLAIN),
        ("# Nodes: 3\n# FromNodeId\tToNodeId\n1\t20\n#4\t5\n20\t3\n", PLAIN),
        ("# a list\n%C3%89\tb\nb\t%C3%89\n", {("%C3%89", "b"): 1, ("b", "%C3%89"): 1}),
        ("1,2\n" * 99 + "02,1\n", {("1", "2"): 1, ("02", "1"): 1}),
        ("source,target\n#ai,#ml\n", "line 2.*comment=''"),
        ("a,b\n" * 99 + "#ai,a\n", "line 100.*comment=''"),
        ("tx,a,b\n7,1,20\n", "source='a', target='b'"),
        ("source,target,batch\n1,20,7\n", "weight='batch' or weight=False"),
        ("ann likes bob\nbob knows ann\n", "source="),
        ("1 2 x\n" * 99 + "3 4 0.5\n", "line 100.*weight=2"),
        ("0,7,9\n1,4,7\n2,9,4\n3,9,9\n", "source=1, target=2"),
        ("0,1,5\n1,2,6\n2,3,7\n", {(0, 1): 5, (1, 2): 6, (2, 3): 7}),
        ("gi|1 gi|2\ngi|2 gi|1\n", "more than one way"),
        ("to,name\n1,20\n", "not clear"),
        ("0,2,5\n3,0,7\n4,6,0\n", "adjacency matrix"),
        ("0,1,1\n1,0,0\n1,0,0\n", "adjacency matrix"),
        ("c road\np sp 3 2\na 1 2 5\n", "DIMACS"),
        ("3 2\n2\n1 3\n2\n", "METIS"),
        ("p1 p2 combined_score\na b 150\n", {("a", "b"): 150}),
        ("a,b,2020-01-01\nb,a,2020-01-02\n", {("a", "b"): 1, ("b", "a"): 1}),
        ("x,y,z\n1.5,2.5,3.5\n", "'1.5'.*ids='names'"),
        ("% sym unweighted\n% 1 2 2\n1 2\n", {(1, 2): 1, (2, 1): 1}),
        ("# Undirected graph: a.txt\n1 2\n", {(1, 2): 1, (2, 1): 1}),
        ("% asym unweighted\n1 2\n", {(1, 2): 1}),
        ("Source,Target,Type\n1,2,Undirected\n", "directed=False"),
        ("% bip unweighted\n1 1\n", "bipartite"),
    ],
)
def test_lists_as_people_save_them(tmp_path, text, want):
    (tmp_path / "e.txt").write_bytes(text.encode())
    if isinstance(want, dict):
        assert found(tmp_path / "e.txt") == want
    else:
        with pytest.raises(hd.FormatError, match=want):
            read_edges(tmp_path / "e.txt")


def test_a_header_that_is_not_utf_8_is_still_doubted(tmp_path):
    (tmp_path / "e.csv").write_bytes("Käufer,Verkäufer\nann,bob\n".encode("latin-1"))
    with pytest.raises(hd.FormatError, match="may be a header"):
        read_edges(tmp_path / "e.csv")


def test_integer_labels_stay_integers(tmp_path):
    (tmp_path / "e.txt").write_text("5 -9\n")
    np.testing.assert_array_equal(read_edges(tmp_path / "e.txt")[1], [-9, 5], strict=True)
    with pytest.raises(hd.InputError, match="duplicates"):
        read_edges(tmp_path / "e.txt", duplicates="last")


def test_the_caller_says_whether_there_is_a_header(tmp_path):
    (path := tmp_path / "e.csv").write_text("to,from\nann,bob\n")
    assert found(path, header=False) == {("to", "from"): 1, ("ann", "bob"): 1}
    path.write_text("user,friend\nann,bob\n")
    assert found(path, header=True) == {("ann", "bob"): 1}


def test_the_caller_says_what_the_columns_and_ids_are(tmp_path):
    (path := tmp_path / "e.csv").write_text("n,b,a\n5,07,1\n")
    assert found(path, source="a", target=1, weight=False) == {("1", "07"): 1}
    assert found(path, source="a", target="b", ids="integers") == {(1, 7): 5}
    path.write_text("1 2 {'cost': 3, 'weight': 4}\n2 1 {}\n")
    assert found(path, weight="cost", ids="names") == {("1", "2"): 3, ("2", "1"): 1}
    assert found(path, weight=False) == {(1, 2): 1, (2, 1): 1}


def test_a_header_is_known_by_the_name_over_its_dates(tmp_path):
    path, rest = tmp_path / "e.csv", "ann,bob,2020-01-02\nbob,cy,2021-03-04\n"
    path.write_text("follower,followee,since\n" + rest)
    assert found(path) == {("ann", "bob"): 1, ("bob", "cy"): 1}
    path.write_text("di,ed,unknown\n" + rest)
    with pytest.raises(hd.FormatError, match="line 1"):
        found(path)


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        ("#target,source\n2,1\n3,2\n", "comment=''", {"comment": ""}),
        ("1 2 is\n2 3 is not\n", "source=0, target=1", {"source": 0, "target": 1}),
        ("1 2 1082040961\n2 3 1082155839\n", "weight=False", {"weight": False}),
        (
            "u,v,from,to\n1,2,2001,2004\n2,3,1999,2003\n",
            "source='u', target='v'",
            {"source": "u", "target": "v", "weight": False},
        ),
        ("source,target\nid,id\n1,2\n2,3\n", "ids='names'|skiprows", {"skiprows": [1]}),
    ],
)
def test_rare_forms_need_an_option(tmp_path, text, cause, options):
    (path := tmp_path / "e.txt").write_text(text)
    with pytest.raises(hd.FormatError, match=cause):
        found(path)
    assert found(path, **options) == {(1, 2): 1, (2, 3): 1}
