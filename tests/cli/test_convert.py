import subprocess
import sys

import numpy as np
import scipy.io
import scipy.sparse as sp
from click.testing import CliRunner

import hama_dask as hd
from hama_dask.cli import main
from tests.io.checks import assert_same
from tests.support import random_sparse


def convert(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments)])


def test_a_chain_of_formats(rng, tmp_path):
    a = random_sparse(rng, (300, 200), 0.1)
    scipy.io.mmwrite(tmp_path / "a.mtx", a)
    for source, target, *options in [
        ("a.mtx", "a.zarr", "--memory", "300kB"),
        ("a.zarr", "a.npy", "--dense"),
        ("a.npy", "a.npz", "--sparse"),
    ]:
        assert convert(tmp_path / source, tmp_path / target, *options).exit_code == 0
    assert_same(sp.load_npz(tmp_path / "a.npz"), a)


def test_labels_are_kept_and_faults_are_one_line(tmp_path):
    paths = tmp_path / "a.csv", tmp_path / "a.zarr"
    paths[0].write_text("x,y\n1,0\n")
    wrote = f"Wrote {paths[1]}: 1 × 2, sparse float64\n"
    assert convert(paths[0], "--out", paths[1], "--sparse").output == wrote
    assert "--overwrite" in convert(*paths).output
    paths[0].write_text("x,y\n1,0\n1,z\n")
    result = convert(*paths, "--overwrite")
    assert (result.exit_code, result.output) == (
        1,
        f"Error: {paths[0]}, line 3: 'z' is not a number\n",
    )
    assert hd.read(paths[1]).column_labels.tolist() == ["x", "y"]


def test_nothing_heavy_is_imported_for_help():
    code = "import sys, hama_dask.cli.commands.convert; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_text_options_and_labels_reach_every_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("id;7;8\n#5;2,000;0\n6;0;4\n")
    (tmp_path / "b.csv").write_text("0\n8\n")
    told = "--header --sep ; --decimal , --index-col id --comment %"
    assert "--header" in convert("a.csv", "a.zarr").output
    for line, rows, want in [
        (f"convert a.csv a.zarr {told}", ["#5", "6"], [[2, 0], [0, 4]]),
        (f"transpose a.csv -o out.h5ad {told}", ["7", "8"], [[2, 0], [0, 4]]),
        ("solve a.zarr --rhs b.csv -o out.zarr", ["7", "8"], [[0], [2]]),
        ("spmv a.zarr -o out.zarr", ["#5", "6"], [[2], [4]]),
        ("add a.zarr a.zarr -o out.zarr", ["#5", "6"], [[4, 0], [0, 8]]),
    ]:
        words = line.split()
        result = CliRunner().invoke(main, [*words, "--overwrite"])
        assert result.exit_code == 0, result.output
        A = hd.read(words[words.index("-o") + 1] if "-o" in words else words[2])
        assert A.row_labels.tolist() == rows
        np.testing.assert_allclose(A.compute(), want, atol=1e-9)
    assert convert("a.zarr", "a.h5ad").exit_code == 0
    assert convert("out.zarr", "a.h5ad", "--out-key", "layers/twice").exit_code == 0
    assert hd.read("a.h5ad", "layers/twice").compute().sum() == 12
