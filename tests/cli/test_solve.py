import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from click.testing import CliRunner

import hama_dask as hd
from hama_dask.cli import main
from tests.support import random_sparse, shared


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def a(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matrix = hd.gallery.poisson((9, 7)).compute()
    scipy.io.mmwrite("a.mtx", matrix)
    return matrix


def test_without_a_right_hand_side_the_answer_is_all_ones(tmp_path):
    result = run("solve", shared("matrices/Dubcova1.mtx.gz"), "--out", tmp_path / "x.mtx")
    assert result.exit_code == 0
    assert "b = A·1" in result.stdout
    assert result.stderr == ""
    np.testing.assert_allclose(scipy.io.mmread(tmp_path / "x.mtx"), np.ones((16129, 1)), atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sp.coo_array, np.transpose])
def test_it_solves_for_the_given_right_hand_side(a, form, rng):
    b = rng.standard_normal((63, 1))
    scipy.io.mmwrite("b.mtx", form(b))
    result = run("solve", "a.mtx", "--rhs", "b.mtx", "-o", "x.mtx", "--preconditioner", "none")
    assert "A·1" not in result.stdout
    np.testing.assert_allclose(a @ scipy.io.mmread("x.mtx"), b, atol=1e-7)


def test_vectors_as_numpy_saves_and_loads_them(a, rng):
    np.savetxt("b.txt", b := rng.standard_normal(63))
    for name, load in ("x.npy", np.load), ("x.txt", np.loadtxt):
        assert "‖b - Ax‖ / ‖b‖ = " in run("solve", "a.mtx", "--rhs", "b.txt", "-o", name).stdout
        np.testing.assert_allclose(a @ load(name), b, atol=1e-7, strict=True)


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--method", "direct"], "factoring"), (["--preconditioner", "amg"], "preconditioner: amg")],
)
def test_factoring_and_multigrid(a, flags, said):
    assert said in run("solve", "a.mtx", "-o", "x.npy", *flags).stdout
    np.testing.assert_allclose(np.load("x.npy"), 1, atol=1e-6)


@pytest.mark.parametrize("nullspace", ["constant", "ones.npy"])
def test_a_singular_matrix_with_its_nullspace(a, nullspace, rng):
    singular, b = a - sp.diags_array(a.sum(axis=1)), rng.random(63)
    hd.write(singular, "s.mtx")
    np.save("b.npy", b)
    np.save("ones.npy", np.ones(63))
    said = run("solve", "s.mtx", "--rhs", "b.npy", "-o", "x.npy", "--nullspace", nullspace).stdout
    assert f"length {b.mean() * 63**0.5:.3g}, that" in said
    np.testing.assert_allclose(np.load("x.npy"), np.linalg.pinv(singular.toarray()) @ b, atol=1e-6)
    assert "needs --rhs" in run("solve", "s.mtx", "--nullspace", nullspace).stderr


def test_the_near_nullspace_reaches_the_solver(a, rng):
    np.save("modes.npy", modes := rng.random((63, 2)))
    with mock.patch.object(hd, "solve", wraps=hd.solve) as solve:
        assert run("solve", "a.mtx", "--near-nullspace", "modes.npy").exit_code == 0
    np.testing.assert_array_equal(solve.call_args.kwargs["near_nullspace"], modes)


def test_lstsq(a, rng):
    tall, b = a[:, :40], rng.standard_normal(63)
    scipy.io.mmwrite("tall.mtx", tall)
    np.save("b.npy", b)
    run("lstsq", "tall.mtx", "--rhs", "b.npy", "-o", "x.npy")
    np.testing.assert_allclose(np.load("x.npy"), np.linalg.lstsq(tall.toarray(), b)[0], atol=1e-5)


def test_labelled_files_are_matched_by_label(a):
    Path("X.csv").write_text(",tea,jam\nann,1,0\nbo,1,2\ncy,4,1\n")
    Path("y.csv").write_text(",cost\ncy,11\nann,2\nbo,8\n")
    run("lstsq", "X.csv", "--rhs", "y.csv", "-o", "x.npy")
    np.testing.assert_allclose(np.load("x.npy").ravel(), [2, 3])
    Path("price.csv").write_text(",price\njam,3\ntea,2\n")
    run("spmv", "X.csv", "price.csv", "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy").ravel(), [2, 8, 11])


def test_it_runs_on_a_cluster(a, _two_workers):
    address = _two_workers.scheduler.address
    command = "solve", "a.mtx", "-o", "x.mtx", "--parts", 2, "--scheduler", address
    transitions = _two_workers.cluster.scheduler.transition_counter
    assert "2 parts" in run(*command).stdout
    assert _two_workers.cluster.scheduler.transition_counter > transitions
    np.testing.assert_allclose(scipy.io.mmread("x.mtx"), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mtx"], "missing.mtx"),
        (["cut.mtx"], "cut.mtx"),
        (["short.mtx"], "square"),
        (["a.mtx", "--rhs", "short.mtx"], "needs 63 rows"),
        (["a.mtx", "--rhs", "nan.mtx"], "NaN"),
        (["a.mtx", "--method", "cg", "--maxiter", 2], "maxiter"),
        (["a.mtx", "--method", "magic"], "'cg'"),
        (["a.mtx", "--scheme", "magic"], "'rows'"),
        (["a.mtx", "--rtol", -1], "rtol"),
        (["a.mtx", "--memory", "lots"], "lots"),
    ],
)
def test_an_error_is_one_line_and_nothing_is_written(a, arguments, message, tmp_path):
    (tmp_path / "cut.mtx").write_bytes((tmp_path / "a.mtx").read_bytes()[:400])
    scipy.io.mmwrite("short.mtx", np.ones((5, 1)))
    scipy.io.mmwrite("nan.mtx", np.full((63, 1), np.nan))
    result = run("solve", *arguments, "--out", "x.mtx")
    assert result.exit_code == 1
    [line] = result.stderr.splitlines()
    assert message in line
    assert not os.path.exists("x.mtx")


def test_an_existing_file_is_replaced_only_on_request(a, tmp_path):
    (tmp_path / "x.mtx").write_text("mine")
    assert run("solve", "a.mtx", "-o", "x.mtx").exit_code == 1
    assert (tmp_path / "x.mtx").read_text() == "mine"
    assert run("solve", "a.mtx", "-o", "x.mtx", "--overwrite").exit_code == 0


@pytest.mark.parametrize("flags", [[], ["--transpose"]])
def test_spmv(a, flags, rng):
    matrix = random_sparse(rng, (8, 5), 0.5)
    scipy.io.mmwrite("m.mtx", matrix)
    matrix = matrix.T if flags else matrix
    x = rng.standard_normal((matrix.shape[1], 1))
    scipy.io.mmwrite("x.mtx", x)
    run("spmv", "m.mtx", "x.mtx", "-o", "y.mtx", "--parts", 3, *flags)
    np.testing.assert_allclose(scipy.io.mmread("y.mtx"), matrix @ x)
    assert "all ones" in run("spmv", "m.mtx", "-o", "z.mtx", *flags).stdout
    np.testing.assert_allclose(scipy.io.mmread("z.mtx")[:, 0], matrix.sum(axis=1))


def test_info(a):
    lines = run("info", "a.mtx", "--parts", 2, "--scheme", "rows").stdout.splitlines()
    assert lines[:3] == ["shape      63 × 63", "kind       sparse float64", f"entries    {a.nnz}"]
    assert "volume     14 words in 2 messages" in lines
    assert run("info", "a.mtx").stdout.splitlines() == [*lines[:4], "symmetric  yes"]
    hd.write(sp.triu(a), "u.mtx")
    assert "symmetric  no" in run("info", "u.mtx").stdout


@pytest.mark.parametrize("command", ["solve", "lstsq"])
def test_a_system_that_is_saved_in_one_file(a, rng, command):
    x = rng.random(a.shape[0])
    scipy.io.savemat("s.mat", {"A": a, "b": a @ x})
    run(command, "s.mat", "--key", "A", "--rhs", "s.mat", "--rhs-key", "b", "--out", "x.npy")
    np.testing.assert_allclose(np.load("x.npy"), x, atol=1e-6)
    assert float(run("norm", "s.mat", "--key", "b").output) == pytest.approx(np.linalg.norm(a @ x))
