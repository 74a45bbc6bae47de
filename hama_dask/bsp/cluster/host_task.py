"""The long task that hosts an attempt's peers on one worker."""

import time
from dataclasses import dataclass
from typing import Any

from distributed import get_worker, secede
from distributed.protocol.pickle import dumps

from ...errors import HamaError
from ...operators.links import LinkBroken, Stopped
from ...operators.vector import Side
from ..bundle import Bundle
from ..host import Host
from ..peer import Holding, Job
from .connections import Connector, listen, stop_if_unwanted
from .copies import offered
from .handover import hand_over, serve_results
from .plugin import TOPIC

#: Seconds between a stalled host task's reports.
STALL_REPORTS = 1.0
# The scheduler keeps its last thousand events, so each must be small.
_LARGEST_EVENT = 1 << 15


@dataclass(frozen=True)
class HostTask:
    job: Job
    #: The attempt's secret, which opens links, and its public name, which labels events.
    token: str
    name: str
    #: The worker of each peer.
    homes: list[str]
    #: The first iteration whose residual the client wants to hear of, if any.
    report_from: int | None
    #: The seconds for which all peers may wait before the client is told.
    stall_after: float
    #: For each side that is not in plain stretches: a matrix, and its side, that lies that way.
    dealt_sides: dict[Side, tuple[str, Side]]

    def __call__(
        self, holdings: list[Holding], inputs: Bundle, resumed: list[Bundle | None]
    ) -> Bundle | LinkBroken:
        holdings = [holding.opened() for holding in holdings]
        # Otherwise two runs could each hold the thread that the other needs.
        secede()
        worker = get_worker()
        if not all(resumed):
            return LinkBroken("the checkpoint was lost")
        host, start = Host(self.job, holdings), Bundle.merge(list(filter(None, resumed)))
        liaison = _Liaison(self, worker, host)
        try:
            with Connector(worker, self.token, self.homes, host.ranks) as connector:
                result = host.run(inputs, start, liaison, connector.connect)
                self._add_places(result, holdings)
                liaison.tell_outcome(result)
                hand_over(worker, result)
                return result
        except (LinkBroken, Stopped) as error:
            # Not raised: it is no fault of this worker's, and needs no trace in its log.
            return LinkBroken(f"on worker {worker.address}, {str(error) or 'the run was stopped'}")
        except Exception as error:
            if not isinstance(error, HamaError):
                error.add_note(f"Raised on worker {worker.address}.")
            raise
        finally:
            liaison.withdraw_offer()

    def _add_places(self, result: Bundle, holdings: list[Holding]) -> None:
        """Lets the result be put in the caller's order without the matrix."""
        for side in self.dealt_sides.keys() & {side for side, _, _ in result.vectors.values()}:
            matrix, stored = self.dealt_sides[side]
            for holding in holdings:
                result.owned[side, holding.number] = holding.parts[matrix].halo(stored).owned


def listen_for_peers() -> None:
    """A task that readies its worker for hosts."""
    listen(worker := get_worker())
    serve_results(worker)


class _Liaison:
    """Stops a host task that is not wanted, and tells the client how its peers fare."""

    def __init__(self, host_task: HostTask, worker: Any, host: Host) -> None:
        self.name, self.worker, self.host = host_task.name, worker, host
        self.rank = host.ranks[0]
        self.reported = None if self.rank else host_task.report_from
        self.generation, self.complained, self.stall_after = 0, 0.0, host_task.stall_after

    def __call__(self) -> None:
        stop_if_unwanted()
        if self.reported is not None and (fresh := self.host.history[self.reported :]):
            self._tell("residuals", self.reported, [float(r) for r in fresh])
            self.reported += len(fresh)
        generation, bundle = self.host.checkpoint
        if generation > self.generation:
            self.withdraw_offer()
            self.generation = generation
            offered[offer_key(self.name, generation, self.rank)] = bundle
            self._tell("checkpoint", generation, self.rank)
        now = time.monotonic()
        if now > self.complained + STALL_REPORTS and self.host.stalled(self.stall_after):
            self.complained = now
            self._tell("stalled", self.worker.address)

    def tell_outcome(self, result: Bundle) -> None:
        """The first host sends the result's small values, which spares the client a task."""
        if not self.rank:
            head = dumps(result.head())
            self._tell("outcome", head if len(head) <= _LARGEST_EVENT else None)

    def withdraw_offer(self) -> None:
        offered.pop(offer_key(self.name, self.generation, self.rank), None)

    def _tell(self, *event: Any) -> None:
        self.worker.log_event(TOPIC, (self.name, *event))


def offer_key(name: str, generation: int, rank: int) -> tuple[str, int]:
    """Where the host task whose first peer is ``rank`` offers a checkpoint."""
    return f"{name}-{generation}", rank
