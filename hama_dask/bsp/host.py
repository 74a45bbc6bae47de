"""Running one process's peers as threads of our own. Dask's pool could deadlock them."""

import math
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..kernels.blas import single_threaded_blas
from .bundle import Bundle
from .messages.links import Channel, Endpoint, Link, QueueLink, stop_with
from .part import Part, View
from .peer import Checkpoints, Peer

#: Takes a ``Space`` and named input Vectors, which it leaves unchanged; gives named results.
Program = Callable[..., dict[str, Any]]
_TICK = 0.05


def checkpoint_interval(nbytes: int) -> float:
    """Seconds between checkpoints: 50 times what one costs, at 35 ms and 1 GB/s."""
    return 50 * (0.035 + nbytes / 1e9)


@dataclass(frozen=True)
class Job:
    """What every peer of one attempt is told."""

    shape: tuple[int, int]
    dtype: np.dtype
    view: View
    program: Program
    #: The peer of each part. Peers are numbered from 0, and each has a part.
    peer_of: list[int]
    #: For each peer of this process, the peers that it exchanges with.
    neighbours: dict[int, list[int]]
    #: The seconds between checkpoints, given a peer's bytes of state; None for no checkpoints.
    interval: Callable[[int], float] | None = None


class Host:
    """The peers of one process. The calling thread only watches over them."""

    def __init__(self, job: Job, parts: dict[int, Part]) -> None:
        self.job, self.stop = job, threading.Event()
        self.peers: dict[int, Peer] = {}
        #: The latest checkpoint that all our peers have added to, and how many there have been.
        self.checkpoint: tuple[int, Bundle] = 0, Bundle()
        self._draft, self._drafted, self._lock = Bundle(), 0, threading.Lock()
        channels: dict[tuple[int, int], Channel] = defaultdict(Channel)
        for rank, neighbours in job.neighbours.items():
            endpoint = Endpoint(self.stop)
            for other in job.neighbours.keys() & neighbours:
                endpoint.links[other] = QueueLink(
                    endpoint, channels[rank, other], channels[other, rank]
                )
            own = {p: part for p, part in parts.items() if job.peer_of[p] == rank}
            checkpoints = Checkpoints(job.interval, self._save) if job.interval else None
            self.peers[rank] = Peer(
                job.shape, job.dtype, job.view, own, job.peer_of, endpoint, checkpoints
            )

    @property
    def history(self) -> list[float]:
        return next(iter(self.peers.values())).history

    def stalled(self, seconds: float) -> bool:
        """Whether all our peers have done nothing but wait for this long."""
        before = time.monotonic() - seconds
        return all(peer.endpoint.waiting_since < before for peer in self.peers.values())

    def run(
        self,
        inputs: Bundle,
        resumed: Bundle,
        watch: Callable[[], None],
        connect: Callable[[Endpoint, int, int], Link] | None = None,
    ) -> Bundle:
        """Run the program. ``watch`` is called often; if it raises, the peers stop."""
        ended: queue.SimpleQueue[Bundle | BaseException] = queue.SimpleQueue()
        work = partial(self._work, inputs, resumed, connect, ended)
        threads = [
            threading.Thread(target=work, args=[peer], name=f"hama-peer-{rank}", daemon=True)
            for rank, peer in self.peers.items()
        ]
        result, waiting = Bundle(), len(threads)
        with single_threaded_blas() if len(threads) > 1 else nullcontext():
            try:
                for thread in threads:
                    thread.start()
                while waiting:
                    try:
                        outcome = ended.get(timeout=_TICK)
                    except queue.Empty:
                        watch()
                        continue
                    if isinstance(outcome, BaseException):
                        raise outcome
                    result.update(outcome)
                    waiting -= 1
            finally:
                self.stop.set()
                deadline = time.monotonic() + 1  # One that is compiling ends by itself afterwards.
                for thread in filter(threading.Thread.is_alive, threads):
                    thread.join(max(0, deadline - time.monotonic()))
        return result

    def _work(
        self,
        inputs: Bundle,
        resumed: Bundle,
        connect: Callable[[Endpoint, int, int], Link] | None,
        ended: "queue.SimpleQueue[Bundle | BaseException]",
        peer: Peer,
    ) -> None:
        stop_with(self.stop)
        try:
            # All dial upwards before they wait for a call, so no two wait for each other.
            for other in sorted(self.job.neighbours[peer.rank], reverse=True):
                if other not in peer.endpoint.links:
                    assert connect is not None
                    peer.endpoint.links[other] = connect(peer.endpoint, peer.rank, other)
            peer.resume(resumed.detached())
            with np.errstate(all="ignore"):
                ended.put(peer.bundle(self.job.program(peer, **peer.unbundle(inputs))))
        except BaseException as error:
            # Reported before the links close, so that it arrives ahead of the errors it causes.
            ended.put(error)
        finally:
            peer.close()
            peer.endpoint.waiting_since = -math.inf

    def _save(self, bundle: Bundle) -> None:
        with self._lock:
            self._draft.update(bundle.detached())
            self._drafted += 1
            if self._drafted == len(self.peers):
                self.checkpoint = self.checkpoint[0] + 1, self._draft
                self._draft, self._drafted = Bundle(), 0
