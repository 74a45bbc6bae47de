"""Who can reach a run's peers, and how."""

import asyncio
import ssl
from functools import partial

import numpy as np
import psutil
import pytest
from distributed.comm import CommClosedError, connect

import hama_dask as hd
from tests.bsp.systems import run, smoothed, smoothing, system
from tests.support import loopback_client


def _listening():
    sockets = psutil.Process().net_connections()
    return {s.laddr for s in sockets if s.status == psutil.CONN_LISTEN}


def _inspecting(journal, A, x):
    A.comm.total(float)  # Links are made when they are first needed.
    remote = [link for rank, link in A.comm.endpoint.links.items() if rank != A.comm.rank]
    secure = [isinstance(link.socket, ssl.SSLSocket) for link in remote]
    counts = A.comm.total(lambda: (len(secure), sum(secure)))
    return {**smoothing(3, 0, journal, A, x), "links": counts, "listening": _listening()}


def test_peers_speak_tls_on_the_workers_own_ports(rng):
    A, x = system(rng, 12)
    options = {"processes": False, "protocol": "tls://", "security": True}
    with loopback_client(3, **options) as client, client.as_current():
        before = _listening()
        found = run(hd.partition(A, 3), _inspecting, x)
        np.testing.assert_allclose(found["x"], smoothed(A, x, 3))
    assert found["links"] == [6, 6]
    assert found["listening"] <= before


def _flooding(journal, A, x):
    """Both ends send more than the sockets hold before either reads."""
    table = A.comm.total(lambda: np.full(3_000_000, A.comm.rank + 1.0))
    return {"range": (table.min(), table.max())}


@pytest.mark.parametrize("protocol", ["tcp://", "tls://"])
def test_messages_larger_than_socket_buffers(rng, protocol):
    A, x = system(rng, 4)
    options = {"processes": False, "protocol": protocol, "security": protocol == "tls://" or None}
    with loopback_client(**options) as client, client.as_current():
        assert run(hd.partition(A, 2), _flooding, x)["range"] == (3, 3)


def test_a_call_without_the_token_is_dropped_and_changes_nothing(cluster, rng):
    A, x = system(rng)

    async def call(address, token):
        comm = await connect(address)
        message = {"op": "hama_dask_link", "source": 0, "target": 1, "reply": False}
        await comm.write({**message, **token})
        with pytest.raises(CommClosedError):
            await comm.read()

    async def call_all():
        tokens = {}, {"token": "0" * 32}, {"token": None}
        await asyncio.gather(*(call(worker, token) for worker in workers for token in tokens))

    op, workers = hd.partition(A, 2), list(cluster.nthreads())
    run(op, partial(smoothing, 1, 0), x)
    calls = asyncio.run_coroutine_threadsafe(call_all(), cluster.loop.asyncio_loop)
    found = run(op, partial(smoothing, 100, 0.005), x)
    calls.result(30)
    np.testing.assert_allclose(found["x"], smoothed(A, x, 100))
