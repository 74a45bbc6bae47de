import numpy as np
import pytest
import scipy.io
from click.testing import CliRunner

import hama_dask as hd
from hama_dask.cli import main
from tests.support import random_sparse


@pytest.fixture
def a(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matrix = random_sparse(rng, (7, 5), 0.5)
    scipy.io.mmwrite("a.mtx", matrix)
    return matrix.toarray()


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("add a.mtx a.mtx", lambda a: 2 * a),
        ("add a.mtx a.mtx --weights -3,0.5", lambda a: -2.5 * a),
        ("transpose a.mtx", lambda a: a.T),
        ("multiply a.mtx a.mtx --transpose-a", lambda a: a.T @ a),
        (
            "multiply a.mtx a.mtx --transpose-b --threshold 0.1",
            lambda a: (a @ a.T) * (a @ a.T > 0.1),
        ),
        (
            "random 6 4 --density 0.5 --seed 3",
            lambda a: hd.random((6, 4), 0.5, 3).compute().toarray(),
        ),
    ],
)
def test_commands_write_their_result(a, line, expected):
    assert run(f"{line} --out c.mtx").output.startswith("Wrote c.mtx")
    np.testing.assert_allclose(scipy.io.mmread("c.mtx").toarray(), expected(a))


@pytest.mark.parametrize("kind", ["fro", 1, np.inf])
def test_norm_prints_only_the_number(a, kind):
    assert float(run(f"norm a.mtx --ord {kind}").output) == pytest.approx(np.linalg.norm(a, kind))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("multiply a.mtx a.mtx --out c.mtx", "(7, 5) and (7, 5)"),
        ("add a.mtx --weights x --out c.mtx", "not a number"),
        ("add a.mtx --weights 1,2 --out c.mtx", "one number for each"),
        ("transpose a.mtx --out a.mtx", "overwrite"),
        ("norm b.mtx", "b.mtx"),
        ("random 2 2 --density 7 --out c.mtx", "density"),
    ],
)
def test_errors_end_in_one_line(a, tmp_path, line, message):
    result = run(line)
    assert result.exit_code != 0
    assert message in result.output.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["a.mtx"]
