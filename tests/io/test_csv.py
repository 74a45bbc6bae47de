import zipfile

import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.io.checks import assert_same, small_blocks

WANT = np.array([[1.5, -2, 300], [4, 0.25, 6]])


def read(tmp_path, text, **options):
    (tmp_path / "a.csv").write_bytes(text.encode())
    return hd.read(tmp_path / "a.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,300\n4,0.25,6",
        "\ufeff1.5,-2,300\r\n\r\n4,0.25,6\r\n\r\n",
        "1.5,-2,300\r4,0.25,6\r",
        "+1.5 , −2 , 3D+02,\n4.,.25,6e0,\n",
        "1.5;-2;300\n4;0.25;6\n",
        "1,5;-2;300\n4;0,25;6\n",
        "1.5\t-2\t300\n4\t0.25\t6\n",
        "# made by savetxt\n 1.5   -2 300\n   4 0.25   6\n",
        '"1.5","-2","300"\n"4","0.25","6"\n',
        "a,b,c\n1.5,-2,300\n4,0.25,6\n",
        "Results, first try\n,,\na,b,c\n1.5,-2,300\n4,0.25,6\n",
        "1.5,-2,300\n#NOTE this\n4,0.25,6\n",
        "1.5 | -2 | 300\n4 | 0.25 | 6\n",
        "sep=;\n1,5;-2;300\n4;0,25;6\n",
        "a b c\n1 1.5 -2 300\n2 4 0.25 6\n",
        "sep=;\na;b;c\n1.5;-2;300\n4;0.25;6\n",
        ",0,1,2\n0,1.5,-2,300\n1,4,0.25,6\n",
        '"","a","b","c"\n"x, y",1.5,-2,300\n"z",4,0.25,6\n',
        '"a" "b" "c"\n"x y" 1.5 -2 300\n"z" 4 0.25 6\n',
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert_same(read(tmp_path, text), WANT)


@pytest.mark.parametrize(
    ("above", "skiprows", "names"),
    [
        ("depth,width,flow\nm,m,l/s\n", [1], ["depth", "width", "flow"]),
        ("\ndepth,width,flow\n\n,m,l/s\n", [3], ["depth", "width", "flow"]),
        ("Results, first try, Monday\na,b,c\n", 1, ["a", "b", "c"]),
        ("Results,,\n,,\n", 2, None),
    ],
)
def test_lines_that_are_neither_header_nor_row(tmp_path, above, skiprows, names):
    text = above + "1.5,-2,300\n4,0.25,6\n"
    with pytest.raises(hd.FormatError, match="skiprows="):
        read(tmp_path, text)
    A = read(tmp_path, text, skiprows=skiprows)
    assert_same(A, WANT)
    assert (A.column_labels if names is None else A.column_labels.tolist()) == names
    with pytest.raises(hd.FormatError, match="above the first row"):
        read(tmp_path, "a,b\n1,2\n3,4\n", skiprows=[2])


def test_a_zip_archive_must_hold_one_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.csv.zip", "w") as archive:
        for name in "a/", "__MACOSX/a/._b.csv":
            archive.writestr(name, "")
        archive.writestr("a/b.csv", "1.5,-2,300\n4,0.25,6")
    assert_same(hd.read(path), WANT)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("c.csv", "1.5\n")
    with pytest.raises(hd.FormatError, match=r"2 files.*zip://a/b.csv::"):
        hd.read(path)
    assert_same(hd.read(f"zip://a/b.csv::{path}"), WANT)


def test_labels(tmp_path):
    A = read(tmp_path, 'gene,a,b,c\n"x, ""y""",1.5,-2,300\né,4,0.25,6\n')
    assert_same(A, WANT)
    assert A.row_labels.tolist() == ['x, "y"', "é"] and A.column_labels.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "header but no numbers"),
        ("1,2\n3\n", "line 2.*expected 2"),
        ("1,2\n3,4,5\n", "line 2.*expected 2"),
        ("1,2\n,\n3,4\n", "line 2.*empty"),
        ("1,x\n3,4\n", "line 1.*'x'"),
        ("1,2\n" * 99 + "#DIV/0!,1\n", "line 100.*'#DIV/0!'"),
        ("a,b\nx,2\n3,4\n", "line 2.*'x'"),
        ("a,b,c\n1,2\n", "line 2.*header"),
        ("1,234;2\n3;4\n", "line 1.*'1,234'"),
        ("1,5;2\n1.000;4\n", "line 2.*'1.000'"),
        ('1,"2\n', "line 1.*quotes"),
        ("0,1\n0.5,2.0\n", "line 1.*header=False"),
        ("0,1,2\n5,0,3\n", "line 1.*header=True"),
        ("2019,2020\n5,7\n", "line 1.*header=True"),
        ("10,20\n" + "0.5,1.5\n" * 3, "line 1.*header=True"),
        (",5,7\n4,1.5,2\n9,3,4\n", "line 1.*header=True"),
        ("1,0.5\n2,1.5\n3,2.5\n", "line 1.*index_col=0"),
        ("5,7,\n", "line 1.*index_col=False"),
        ("gene,2019\na,7\n", "line 1.*header=True"),
        ("id,a\n17,1.5\n4,2.5\n", "line 2.*index_col=0"),
        ('"b"\n1,5\n2,25\n', "line 1.*decimal=','"),
        (",a\nx,1\n#y,2\n", "line 3.*comment=''"),
        (" a b\nx  1.5\n", "line 1.*sep=' '"),
        ("1;2\n" * 99 + "1,5;2\n", "line 100.*decimal=','"),
        ("a,b\n" + "5,2\n" * 99 + "x,2\n", "line 101.*index_col=0"),
        ("gene,a\nx,absent\ny,2\n", "line 2.*'absent'"),
        ("row,col,value\n0,1,2.5\n", "key='row,col,value'"),
        ("1 3:0.5 7:1\n-1 2:1\n", "libsvm"),
    ],
)
def test_faults_and_doubts_are_named(tmp_path, text, message):
    with pytest.raises(hd.FormatError, match=f"a.csv.*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        (",a,b\nx,,\n,,\ny,1.5,\n", ["x", "y"], ["a", "b"]),
        ('"a" "b"\n"1" NA NA\n"2" 1.5 NA\n', ["1", "2"], ["a", "b"]),
        ('"";"1";"2"\n"1";NA;NA\n"2";1,5;NA\n', ["1", "2"], ["1", "2"]),
        (
            "day,a,b\n2020-01-01,NA,\n2020-01-02,1.5,#N/A\n",
            ["2020-01-01", "2020-01-02"],
            ["a", "b"],
        ),
        ("a,b,kind\nNA,NA,x\n1.5,NA,y\n", ["x", "y"], ["a", "b"]),
    ],
)
def test_missing_values_keep_their_rows(tmp_path, text, rows, columns):
    A = read(tmp_path, text)
    assert_same(A, np.array([[np.nan, np.nan], [1.5, np.nan]]))
    assert (A.row_labels.tolist(), A.column_labels.tolist()) == (rows, columns)


def test_rows_like_comments_are_noticed_in_any_span(tmp_path):
    text = ",a\n" + "x,1\n" * 60 + "#tag,2\n" * 40000
    with small_blocks():
        with pytest.raises(hd.FormatError, match="may be data or a comment"):
            read(tmp_path, text).compute()
        assert read(tmp_path, text, comment="").shape == (40060, 1)
        assert read(tmp_path, text, comment="#").shape == (60, 1)


def test_triples(anywhere, rng, tmp_path):
    (rows, columns), values = rng.integers(0, 300, (2, 9000)), rng.integers(1, 9, 9000) / 4
    lines = (f"{v},x,{j},{i}\n" for i, j, v in zip(rows, columns, values, strict=True))
    with small_blocks():
        A = read(
            tmp_path, "n,note,item,user\n" + "".join(lines), key="user,item,n", shape=(400, 300)
        )
        assert_same(A, sp.coo_array((values, (rows, columns)), (400, 300)))
    assert read(tmp_path, "0 1\n2 0\n", key="0,1").compute().nnz == 2
    with pytest.raises(hd.FormatError, match=r"line 3.*row '-1'"):
        read(tmp_path, "row,col,value\n0,0,1\n-1,0,1\n", shape=(2, 2))


@pytest.mark.parametrize(
    "options", [{"sep": ", "}, {"decimal": "d"}, {"header": 0}, {"index_col": "c"}, {"comment": 1}]
)
def test_bad_options(tmp_path, options):
    with pytest.raises(hd.InputError, match=f"{next(iter(options))} must be"):
        read(tmp_path, "a,b\n5,2\n", **options)


def test_the_header_option_settles_a_doubt(tmp_path):
    assert read(tmp_path, "0,1\n0.5,2.0\n", header=True).shape == (1, 2)
    assert read(tmp_path, "0,1\n0.5,2.0\n", header=False).shape == (2, 2)


@pytest.mark.parametrize(
    ("name", "spelling"), [("a.csv", "%.17g"), ("a.csv.gz", "%.17g"), ("b.csv", "%d")]
)
def test_files_in_many_pieces(anywhere, rng, tmp_path, name, spelling):
    a = rng.standard_normal((2000, 30)) if "g" in spelling else rng.integers(0, 9, (2000, 30)) * 1.0
    np.savetxt(tmp_path / name, a, spelling, ",")
    with small_blocks():
        A = hd.read(tmp_path / name)
        assert A.blocks.grid[0] > 3
        assert_same(A, a)


@pytest.mark.parametrize(("name", "mark"), [("a.csv", ","), ("a.tsv.gz", "\t")])
@pytest.mark.parametrize("shape", [(300, 70), (2, 40000)])
def test_numpy_reads_what_we_write(anywhere, rng, tmp_path, name, mark, shape):
    a = rng.standard_normal(shape)
    a[0] = np.arange(shape[1])  # which must not be taken for a header
    with small_blocks():
        hd.write(hd.asmatrix(a.T).T, tmp_path / name)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / name, delimiter=mark), a)
    np.testing.assert_array_equal(hd.read(tmp_path / name).compute(), a)
    with pytest.raises(hd.InputError, match="complex"):
        hd.write(1j * a, tmp_path / name, overwrite=True)
