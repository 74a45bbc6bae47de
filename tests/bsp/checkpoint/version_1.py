"""The calls whose checkpoints, in ``version-1/``, were written by hama_dask 0.2.0.

Never change a call or write its file anew: users hold files like them. To add one, run this module
with 0.2.0 installed. It writes only those that are missing.
"""

import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp

import hama_dask as hd

FOLDER = Path(__file__).parent / "version-1"


class Call(NamedTuple):
    function: str
    A: sp.csr_array
    b: np.ndarray
    options: dict
    #: The file holds the state after this many steps. With None, the call ran to its end.
    steps: int | None

    def __call__(self, **more):
        A = hd.partition(self.A, 2)
        return getattr(hd, self.function)(A, self.b, **self.options | more)


def _calls():
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(12, 12))
    A, eye = sp.csr_array(sp.kronsum(line, line)), sp.eye_array(144)
    windy = sp.csr_array(A + (eye - sp.eye_array(144, k=-1)) / 2)
    B = (np.arange(288.0)[:, None] * [1, 2, 3] + [0, 1, 2]) % [7, 11, 13] - 2
    b, tall = B[:144, 0], sp.vstack([A, eye / 4], "csr")
    units = sp.diags_array(4.0 ** (np.arange(144) % 5))
    rows = sp.diags_array(2.0 ** (np.arange(288) % 3 * 10))
    solve, lstsq = partial(Call, "solve"), partial(Call, "lstsq")

    def by(method, preconditioner="jacobi", **more):
        return {"method": method, "preconditioner": preconditioner, **more}

    return {
        "auto": solve(A, b, {"preconditioner": "jacobi"}, 9),
        "auto-ended": solve(A, b, {}, None),
        "amg": solve(A, b, by("cg", "amg"), 0),
        "ilu": solve(windy, b, by("bicgstab", "ilu"), 2),
        "chebyshev": solve(A, b, by("cg", "chebyshev"), 3),
        "minres": solve(A, b, by("minres", None), 9),
        "gmres": solve(windy, b, by("gmres", restart=5), 12),
        "jacobi": solve(sp.csr_array(A + eye), b, by("jacobi", None), 9),
        "complex": solve(A, b + 1j * B[:144, 1], by("cg"), 9),
        "single": solve(A.astype("f4"), b.astype("f4"), by("cg", rtol=1e-5), 9),
        "columns": solve(windy, B[:144], by("bicgstab"), 45),
        "columns-ended": solve(A, B[:144], by("cg", maxiter=9), None),
        "iterate": Call("iterate", sp.csr_array(eye * 0.4 - A / 8), b, {}, 9),
        "iterate-ended": Call("iterate", sp.csr_array(eye * 0.4 - A / 8), b, {"maxiter": 9}, None),
        "lstsq-columns": lstsq(tall, B, {}, 9),
        "lstsq-damped": lstsq(tall, B[:, 0], {"damp": 0.5}, 9),
        "lstsq-units": lstsq(sp.csr_array(tall @ units), B, {}, 9),
        "lstsq-rows": lstsq(sp.csr_array(rows @ tall), rows @ tall @ b, {}, 9),
        "lstsq-ended": lstsq(tall, B[:, 0], {"maxiter": 9}, None),
    }


CALLS = _calls()


def _write(call, folder):
    """As 0.2.0 does in a long run, but with a checkpoint at each step."""
    from hama_dask.bsp.checkpoint.keeper import Keeper
    from hama_dask.bsp.peer import Peer

    save, pause = Keeper.save, Peer.pause

    def slow_pause(peer, **state):
        pause(peer, **state)
        if len(peer.history) > call.steps:
            peer.endpoint.stop.wait(0.3)

    def last_save(keeper, staged, head, bundles):
        if len(head.values["history"]) > call.steps:
            save(keeper, staged, head, bundles)
            raise InterruptedError

    if call.steps is None:
        call(checkpoint=folder, check=False)
        return
    with (
        patch("hama_dask.bsp.resident.checkpoint_interval", lambda _: 0),
        patch("hama_dask.bsp.peer._MEETING", 0),
        patch.object(Peer, "pause", slow_pause),
        patch.object(Keeper, "save", last_save),
    ):
        try:
            call(checkpoint=folder)
        except InterruptedError:
            return
    raise AssertionError("the call ended before that step")


if __name__ == "__main__":
    for name, call in CALLS.items():
        if not (FOLDER / name).exists():
            with tempfile.TemporaryDirectory() as folder:
                _write(call, folder)
                shutil.copytree(folder, FOLDER / name)
