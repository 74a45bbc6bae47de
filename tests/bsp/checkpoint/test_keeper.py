"""``checkpoint=URL``."""

import json
import shutil
import zipfile
from functools import partial
from pathlib import Path

import dask
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import splu

import hama_dask as hd
from hama_dask.api.checkpoints import SystemCheckpoint
from hama_dask.bsp import resident
from hama_dask.bsp.checkpoint import keeper
from hama_dask.bsp.cluster import attempts
from hama_dask.bsp.peer import Peer
from hama_dask.operators.journal import State
from tests.bsp.chaos import often
from tests.bsp.checkpoint import version_1
from tests.bsp.systems import assert_solves, laplacian, smoothed, smoothing, system


def solve(A, b, folder, **options):
    """A result, and the first iteration that this call made."""
    heard = []
    options = {"method": "cg", "preconditioner": "jacobi", "check": False, **options}
    r = hd.solve(A, b, checkpoint=folder, callback=lambda i, _: heard.append(i), **options)
    return r, min(heard, default=None)


@pytest.fixture
def saved(rng, tmp_path):
    """A system, and a folder with the checkpoint of its first 20 iterations."""
    A, b = system(rng, 12)
    solve(A, b, tmp_path, maxiter=20)
    return A, b, tmp_path


def test_a_run_that_ended_goes_on_with_other_parts(anywhere, rng, tmp_path):
    A, b = system(rng)
    with dask.config.set(scheduler="threads"):
        first, _ = solve(hd.partition(A.toarray(), 3, "cartesian"), b, tmp_path / "new", maxiter=60)
    r, start = solve(hd.partition(A, 2, "columns").T, b, tmp_path / "new")
    assert start == 61
    np.testing.assert_array_equal(r.history[:61], first.history)
    assert_solves(A, b, r.x)
    again, start = solve(A, b, tmp_path / "new")
    assert (start, again.iterations, again.converged) == (None, r.iterations, True)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["checkpoint.npz"]


def _smoothing(steps, journal, A, b):
    return {**smoothing(steps, 0.003, journal, A, b), "reason": "limit", "verdicts": State()}


def test_an_interrupted_run_goes_on_elsewhere(anywhere, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(attempts, "checkpoint_interval", often)
    monkeypatch.setattr(resident, "checkpoint_interval", often)
    A, x = system(rng)
    where, inputs = SystemCheckpoint.at(tmp_path, "", ""), {"b": (x, "v", x.dtype)}

    def interrupt(*_):
        if (tmp_path / "checkpoint.npz").exists():
            raise InterruptedError

    op = hd.partition(A, 4, "cartesian", block_size=7).operator
    with pytest.raises(InterruptedError):
        resident.run(op, partial(_smoothing, 10**9), inputs, interrupt, where)
    steps = len(np.load(tmp_path / "checkpoint.npz")["history"]) + 5
    with dask.config.set(scheduler="threads"):
        op = hd.partition(A, 3).operator
        found = resident.run(op, partial(_smoothing, steps), inputs, None, where)
        assert found["began"] == steps - 5 > 0
        np.testing.assert_allclose(found["x"], smoothed(A, x, steps))


@pytest.fixture
def crash(monkeypatch):
    """Runs a solve on threads until it has written a checkpoint at or after some iteration."""

    def run(call, iteration):
        step, save, written = Peer.step, keeper.Keeper.save, []

        def slow_step(peer, *args, **state):
            step(peer, *args, **state)
            if len(peer.history) > iteration:
                peer.endpoint.stop.wait(0.02)

        def last_save(self, staged, head, bundles):
            if len(head.history) > iteration:
                save(self, staged, head, bundles)
                written.append(len(head.history) - 1)
                raise InterruptedError

        with monkeypatch.context() as patch, pytest.raises(InterruptedError):
            patch.setattr(resident, "checkpoint_interval", lambda nbytes: 0)
            patch.setattr(Peer, "step", slow_step)
            patch.setattr(keeper.Keeper, "save", last_save)
            call()
        return written[0]

    return run


@pytest.mark.parametrize("method", ["cg", "minres", "bicgstab", "gmres"])
def test_each_method_goes_on_after_a_crash(rng, tmp_path, crash, method):
    A, b = system(rng)
    usual = hd.solve(A, b, method, "jacobi").iterations
    reached = crash(partial(solve, hd.partition(A, 3), b, tmp_path, method=method), usual // 2)
    r, start = solve(hd.partition(A, 2), b, tmp_path, method=method)
    assert start == reached + 1
    assert r.iterations <= (usual + 2 if method == "cg" else 1.4 * usual)
    assert_solves(A, b, r.x)


def _preconditioner(name, A):
    if name == "matrix":
        return sp.csr_array(sp.eye_array(A.shape[0]) / 2 - A / 16)
    if name == "blocks":
        return hd.BlockPreconditioner(lambda block: splu(block.tocsc()).solve)
    return name


@pytest.mark.parametrize("parts", [3, 2])
@pytest.mark.parametrize("name", ["jacobi", "ilu", "chebyshev", "amg", "matrix", "blocks"])
def test_each_preconditioner_goes_on_after_a_crash(rng, tmp_path, crash, name, parts):
    A, b = system(rng, 48)
    M, op = _preconditioner(name, A), hd.partition(A, 3)
    usual = hd.solve(op, b, "cg", M).iterations
    reached = crash(partial(solve, op, b, tmp_path, preconditioner=M), usual // 3)
    r, start = solve(hd.partition(A, parts), b, tmp_path, preconditioner=M)
    assert start == reached + 1
    # With other parts, those that work part by part are other preconditioners.
    changed = parts != 3 and name in ("ilu", "amg", "blocks")
    assert r.iterations <= (1.4 * usual if changed else usual + 2)
    assert_solves(A, b, r.x)


def test_a_direction_that_was_made_with_another_matrix_as_preconditioner(rng, tmp_path, crash):
    A, b = system(rng)
    crash(partial(solve, A, b, tmp_path, preconditioner=_preconditioner("matrix", A)), 20)
    assert_solves(A, b, solve(A, b, tmp_path, preconditioner=sp.eye_array(900) * 9)[0].x)


def test_least_squares_goes_on_after_a_crash(rng, tmp_path, crash):
    A = sp.vstack([system(rng, 12)[0], sp.eye_array(144) / 4], "csr")
    b = rng.standard_normal(288)
    reached = crash(partial(hd.lstsq, hd.partition(A, 3), b, checkpoint=tmp_path), 20)
    for _ in range(2):
        r = hd.lstsq(hd.partition(A, 2), b, checkpoint=tmp_path)
        assert r.iterations > reached
        np.testing.assert_allclose(r.x, np.linalg.lstsq(A.toarray(), b)[0], atol=1e-5)
    with pytest.raises(hd.InputError, match="its problem differs"):
        hd.lstsq(A, b, damp=1, checkpoint=tmp_path)


def test_another_method_takes_only_the_iterate(rng, tmp_path, crash):
    A, b = system(rng)
    reached = crash(partial(solve, A, b, tmp_path, method="bicgstab"), 30)
    r, start = solve(A, b, tmp_path, preconditioner=None)
    assert start == reached + 1
    assert r.history[start] < r.history[0] / 10
    assert_solves(A, b, r.x)


@pytest.mark.parametrize(("run", "reached"), [("interrupted", 12), ("ended", 10)])
def test_files_of_format_version_1_resume(tmp_path, run, reached):
    """Never write these files anew: users hold ones like them."""
    shutil.copy(Path(__file__).parent / "version-1" / run / "checkpoint.npz", tmp_path)
    A, b = laplacian(8), np.arange(64.0) % 7 - 2
    r, start = solve(hd.partition(A, 3), b, tmp_path)
    assert start == reached + 1
    assert_solves(A, b, r.x)
    # Only an interrupted run keeps its recurrence, and so takes the usual steps.
    usual = hd.solve(A, b, "cg", "jacobi").history
    same = len(usual) if run == "interrupted" else start
    np.testing.assert_allclose(r.history[:same], usual[:same], rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize("name", version_1.CALLS)
def test_each_kind_of_released_checkpoint_resumes(tmp_path, name):
    call, heard = version_1.CALLS[name], []
    shutil.copy(version_1.FOLDER / name / "checkpoint.npz", tmp_path)
    saved = len(np.load(tmp_path / "checkpoint.npz")["history"])
    r = call(checkpoint=tmp_path, maxiter=None, callback=lambda i, _: heard.append(i))
    assert heard == list(range(saved, saved + len(heard)))
    A, n = call.A.toarray().astype(float), call.A.shape[1]
    A = np.eye(n) - A if call.function == "iterate" else A
    A = np.vstack([A, call.options.get("damp", 0) * np.eye(n)])
    exact = np.linalg.lstsq(A, np.concatenate([call.b, 0 * call.b[:n]]))[0]
    np.testing.assert_allclose(
        r.x, exact, atol=(1e-4 if name == "single" else 1e-6) * abs(exact).max()
    )
    assert r.iterations <= 1.5 * call(maxiter=None).iterations + 2


def test_a_url(rng):
    A, b = system(rng, 12)
    solve(A, b, "memory://checkpoints/one", maxiter=9)
    assert solve(A, b, "memory://checkpoints/one")[1] == 10


def _nudged(x):
    x = x.copy()
    values = x.data if sp.issparse(x) else x
    values[7] = np.nextafter(values[7], 9)
    return x


@pytest.mark.parametrize(
    ("what", "other"),
    [
        ("matrix", lambda A, b, at: solve(_nudged(A), b, at)),
        ("matrix", lambda A, b, at: solve(A[np.roll(np.arange(144), 1)], b, at)),
        ("right-hand side", lambda A, b, at: solve(A, _nudged(b), at)),
        ("right-hand side", lambda A, b, at: solve(A, b[::-1], at)),
        ("shape", lambda A, b, at: solve(A[1:, 1:], b[1:], at)),
        ("precision", lambda A, b, at: solve(A, b + 0j, at)),
        ("problem", lambda A, b, at: hd.iterate(A, b, checkpoint=at)),
    ],
)
def test_another_system_is_refused_and_nothing_is_lost(saved, what, other):
    before = (saved[2] / "checkpoint.npz").read_bytes()
    with pytest.raises(hd.InputError, match=f"another system: its {what} differs"):
        other(*saved)
    assert (saved[2] / "checkpoint.npz").read_bytes() == before


def _rewrite(path, name, change):
    with zipfile.ZipFile(path) as old:
        members = {member: old.read(member) for member in old.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as new:
        for member, data in members.items():
            new.writestr(member, data)


def _flip(path):
    data = bytearray(path.read_bytes())
    data[-600] ^= 1
    path.write_bytes(data)


def _pickled(path):
    np.save(objects := path.with_name("objects.npy"), np.full(144, None))
    _rewrite(path, "x0.npy", lambda _: objects.read_bytes())


def _newer(path):
    _rewrite(path, "header.json", lambda text: json.dumps({**json.loads(text), "version": 99}))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: np.savez(path, x=np.ones(3)), "not a checkpoint"),
        (_flip, "damaged"),
        (_pickled, "allow_pickle"),
        (_newer, "format version 99"),
    ],
)
def test_a_bad_file_is_named(saved, harm, message):
    harm(saved[2] / "checkpoint.npz")
    with pytest.raises(hd.FormatError, match=message):
        solve(*saved)


def test_a_failed_write_keeps_the_last_checkpoint_and_the_result(saved, monkeypatch):
    def half(file, *_):
        file.write(b"PK")
        raise OSError("no room")

    with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="no room"):
        patch.setattr(np.lib.format, "write_array_header_1_0", half)
        assert solve(*saved)[0].converged
    assert [path.name for path in saved[2].iterdir()] == ["checkpoint.npz"]
    assert solve(*saved)[1] == 21


def test_a_bad_place_is_refused_before_the_solve(rng, tmp_path):
    A, b = system(rng, 4)
    (tmp_path / "notes").write_text("mine")
    for place in tmp_path / "notes", tmp_path / "notes" / "below", "", 7, "nowhere://at/all":
        with pytest.raises(hd.InputError):
            solve(A, b, place)
    assert (tmp_path / "notes").read_text() == "mine"
