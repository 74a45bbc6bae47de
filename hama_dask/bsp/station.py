"""The long task that hosts an attempt's peers on one worker."""

from dataclasses import dataclass
from typing import Any

from distributed import get_worker, secede
from distributed.worker import thread_state

from .bundle import Bundle
from .dialling import Switchboard, listen
from .host import Host, Job
from .part import Part
from .post import LinkBroken, Stopped
from .twins import shelf

#: One topic for all runs, since the scheduler never forgets a topic.
TOPIC = "hama-dask"


@dataclass(frozen=True)
class Station:
    job: Job
    #: The attempt's secret, which opens links, and its public name, which labels events.
    token: str
    name: str
    #: The worker of each peer.
    homes: list[str]
    #: Whether to report residuals as they come.
    reports: bool

    def __call__(
        self, parts: dict[int, Part], inputs: Bundle, resumed: Bundle
    ) -> Bundle | LinkBroken:
        # Otherwise two runs could each hold the thread that the other needs.
        secede()
        worker, key = get_worker(), thread_state.key
        host, rank = Host(self.job, parts), min(self.job.neighbours)
        reported, saved = len(resumed.values.get("history", ())), 0

        def watch() -> None:
            nonlocal reported, saved
            # Cancelling a future only marks its running task.
            task = worker.state.tasks.get(key)
            if (
                task is None
                or task.state in ("cancelled", "released")
                or "clos" in worker.status.name
            ):
                raise Stopped
            if self.reports and not rank and (fresh := host.history[reported:]):
                _tell(worker, self.name, "residuals", reported, [float(r) for r in fresh])
                reported += len(fresh)
            generation, bundle = host.checkpoint
            if generation > saved:
                shelf.pop((f"{self.name}-{saved}", rank), None)
                shelf[f"{self.name}-{generation}", rank], saved = bundle, generation
                _tell(worker, self.name, "checkpoint", generation, rank)

        local = self.job.neighbours
        calls = [(o, r) for r, others in local.items() for o in others if o < r and o not in local]
        try:
            with Switchboard(worker, self.token, self.homes, calls) as switchboard:
                return host.run(inputs, resumed, watch, switchboard.connect)
        except (LinkBroken, Stopped) as error:
            # Not raised: it is no fault of this worker's, and needs no trace in its log.
            return LinkBroken(str(error) or f"{worker.address} was stopped")
        finally:
            shelf.pop((f"{self.name}-{saved}", rank), None)


def prepare() -> None:
    """A task that readies its worker for stations."""
    listen(get_worker())


def _tell(worker: Any, *event: Any) -> None:
    worker.log_event(TOPIC, event)
