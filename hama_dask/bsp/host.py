"""Running one process's peers as threads of our own. Dask's pool could deadlock them."""

import math
import queue
import threading
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from ..kernels.blas import single_threaded_blas
from ..kernels.team import team
from ..operators.links import TICK, Channel, Endpoint, Link, QueueLink, stop_with
from .bundle import Bundle
from .peer import Checkpoints, Holding, Job, Peer

# A checkpoint costs about these seconds in trips through the scheduler, and is copied at about
# these bytes a second. Checkpoints may take this share of a run.
_CHECKPOINT_TRIPS, _COPYING_RATE, _CHECKPOINT_SHARE = 0.035, 1e9, 0.02
# Seconds to wait for peers that were told to stop. One that is compiling ends later, by itself.
_STOPPING = 1.0


def checkpoint_interval(nbytes: int) -> float:
    """Seconds between checkpoints of so many bytes."""
    return (_CHECKPOINT_TRIPS + nbytes / _COPYING_RATE) / _CHECKPOINT_SHARE


class Host:
    """The peers of one process. The calling thread only watches over them."""

    def __init__(self, job: Job, holdings: list[Holding]) -> None:
        self.job, self.holdings, self.stop = job, holdings, threading.Event()
        self.ranks = sorted({job.peer_of[holding.number] for holding in holdings})
        #: The latest checkpoint that all our peers have added to, and how many there have been.
        self.checkpoint: tuple[int, Bundle] = 0, Bundle()
        self._draft, self._drafted, self._lock = Bundle(), 0, threading.Lock()
        self._channels: dict[tuple[int, int], Channel] = {}
        self._dial: Callable[[Endpoint, int], Link] | None = None
        checkpoints = Checkpoints(job.interval, self._save) if job.interval else None
        self.peers = {
            rank: Peer(
                job,
                [holding for holding in holdings if job.peer_of[holding.number] == rank],
                Endpoint(rank, self.stop, self._connect),
                checkpoints,
            )
            for rank in self.ranks
        }

    @property
    def history(self) -> list[float]:
        return self.peers[self.ranks[0]].history

    def _connect(self, endpoint: Endpoint, other: int) -> Link:
        if other not in self.peers:
            assert self._dial is not None
            return self._dial(endpoint, other)
        pairs = (endpoint.rank, other), (other, endpoint.rank)
        outward, inward = (self._channels.setdefault(pair, Channel()) for pair in pairs)
        return QueueLink(endpoint, outward, inward)

    def stalled(self, seconds: float) -> bool:
        """Whether some peers have not ended, and those have only waited for this long."""
        latest = max(peer.endpoint.waiting_since for peer in self.peers.values())
        return -math.inf < latest < time.monotonic() - seconds

    def run(
        self,
        inputs: Bundle,
        resumed: Bundle,
        watch: Callable[[], None],
        dial: Callable[[Endpoint, int], Link] | None = None,
    ) -> Bundle:
        """Run the program. ``watch`` is called often; if it raises, the peers stop."""
        ended: queue.SimpleQueue[Bundle | BaseException] = queue.SimpleQueue()
        work, self._dial = partial(self._work, inputs, resumed, ended), dial
        threads = [
            threading.Thread(target=work, args=[peer], name=f"hama-peer-{rank}", daemon=True)
            for rank, peer in self.peers.items()
        ]
        result, waiting = Bundle(), len(threads)
        with single_threaded_blas():
            try:
                for thread in threads:
                    thread.start()
                while waiting:
                    try:
                        outcome = ended.get(timeout=TICK)
                    except queue.Empty:
                        watch()
                        continue
                    if isinstance(outcome, BaseException):
                        raise outcome
                    result.update(outcome)
                    waiting -= 1
            finally:
                self.stop.set()
                deadline = time.monotonic() + _STOPPING
                for thread in filter(threading.Thread.is_alive, threads):
                    thread.join(max(0, deadline - time.monotonic()))
                # Peers refer back to us, so only the collector would free these otherwise.
                self.holdings, self._channels = [], {}
        return result

    def _work(
        self,
        inputs: Bundle,
        resumed: Bundle,
        ended: "queue.SimpleQueue[Bundle | BaseException]",
        peer: Peer,
    ) -> None:
        stop_with(self.stop)
        try:
            with np.errstate(all="ignore"), team(self.job.threads):
                result = peer.run(inputs, resumed.detached())
            ended.put(result)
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
