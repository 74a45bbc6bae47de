"""The long task that hosts an attempt's peers on one worker."""

import time
from dataclasses import dataclass
from typing import Any

from distributed import get_worker, secede

from ..errors import HamaError
from .bundle import Bundle
from .dialling import Switchboard, listen
from .host import Host, Job
from .part import Part
from .post import LinkBroken, Stopped
from .steward import TOPIC
from .twins import shelf
from .watch import still_wanted

#: Seconds between a stalled station's reports.
STALL_REPORTS = 1.0


@dataclass(frozen=True)
class Station:
    job: Job
    #: The attempt's secret, which opens links, and its public name, which labels events.
    token: str
    name: str
    #: The worker of each peer.
    homes: list[str]
    #: The first iteration whose residual the client wants to hear of, if any.
    report_from: int | None
    #: The seconds for which all peers may wait before the client is told.
    patience: float

    def __call__(
        self, parts: dict[int, Part], inputs: Bundle, resumed: list[Bundle | None]
    ) -> Bundle | LinkBroken:
        parts = {number: part.opened() for number, part in parts.items()}
        # Otherwise two runs could each hold the thread that the other needs.
        secede()
        worker, local = get_worker(), self.job.neighbours
        if not all(resumed):
            return LinkBroken("the checkpoint was lost")
        host, start = Host(self.job, parts), Bundle.merge(list(filter(None, resumed)))
        lookout = _Lookout(self, worker, host)
        calls = [(o, r) for r, others in local.items() for o in others if o < r and o not in local]
        try:
            with Switchboard(worker, self.token, self.homes, calls) as switchboard:
                return host.run(inputs, start, lookout, switchboard.connect)
        except (LinkBroken, Stopped) as error:
            # Not raised: it is no fault of this worker's, and needs no trace in its log.
            return LinkBroken(f"on worker {worker.address}, {str(error) or 'the run was stopped'}")
        except Exception as error:
            if not isinstance(error, HamaError):
                error.add_note(f"Raised on worker {worker.address}.")
            raise
        finally:
            lookout.clear_shelf()


def prepare() -> None:
    """A task that readies its worker for stations."""
    listen(get_worker())


class _Lookout:
    """Stops a station that is not wanted, and tells the client how its peers fare."""

    def __init__(self, station: Station, worker: Any, host: Host) -> None:
        self.name, self.worker, self.host = station.name, worker, host
        self.rank = min(station.job.neighbours)
        self.reported = None if self.rank else station.report_from
        self.generation, self.complained, self.patience = 0, 0.0, station.patience

    def __call__(self) -> None:
        if not still_wanted() or self.worker.status.name.startswith("clos"):
            raise Stopped
        if self.reported is not None and (fresh := self.host.history[self.reported :]):
            self._tell("residuals", self.reported, [float(r) for r in fresh])
            self.reported += len(fresh)
        generation, bundle = self.host.checkpoint
        if generation > self.generation:
            self.clear_shelf()
            self.generation = generation
            shelf[shelf_key(self.name, generation, self.rank)] = bundle
            self._tell("checkpoint", generation, self.rank)
        now = time.monotonic()
        if now > self.complained + STALL_REPORTS and self.host.stalled(self.patience):
            self.complained = now
            self._tell("stalled", self.worker.address)

    def clear_shelf(self) -> None:
        shelf.pop(shelf_key(self.name, self.generation, self.rank), None)

    def _tell(self, *event: Any) -> None:
        self.worker.log_event(TOPIC, (self.name, *event))


def shelf_key(name: str, generation: int, rank: int) -> tuple[str, int]:
    """Where the station whose first peer is ``rank`` offers a checkpoint."""
    return f"{name}-{generation}", rank
