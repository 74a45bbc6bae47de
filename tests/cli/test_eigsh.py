import numpy as np
import scipy.io

from tests.cli.test_solve import run
from tests.solvers.test_modes import assert_modes, membrane


def test_modes_from_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    K, M, expected = membrane(9, 11)
    scipy.io.mmwrite("k.mtx", K), scipy.io.mmwrite("m.mtx", M), np.save("ones.npy", np.ones(99))
    command = "eigsh", "k.mtx", "--mass", "m.mtx", "-k", 3
    outputs = "-o", "v.npy", "--values", "w.npy"
    result = run(*command, "--which", "sa", "--near-nullspace", "ones.npy", *outputs)
    assert_modes(K, M, (np.load("w.npy"), np.load("v.npy")), expected[:3])
    np.testing.assert_allclose(np.array(result.stdout.split()[:3], float), expected[:3])
    nearest = np.sort(expected[np.argsort(abs(expected - 2))[:3]])
    np.testing.assert_allclose(np.array(run(*command, "--sigma", 2).stdout.split(), float), nearest)

    assert run(*command, *outputs).exit_code == 1
    mismatched = run("eigsh", "k.mtx", "--mass", "ones.npy", "-k", 3)
    assert mismatched.exit_code == 1
    assert "M has shape" in mismatched.stderr
