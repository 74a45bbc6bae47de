"""Several right-hand sides, each on a course of its own, whose runs of LSQR are shared.

A *course* is a generator. It yields a problem whenever it wants LSQR to run, and is sent the reason
why that stopped. Problems that wait with the same matrix and scaling run together.
"""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any, TypeVar

from ...operators.journal import Journal
from ..linear.system import System, Systems, until_true
from ..stopping import Reason
from .lsqr import lsqr
from .problem import Problem

T = TypeVar("T")
Course = Generator[Problem, Reason, T]
#: The reason to stop, and the true residual.
Outcome = tuple[Reason, float]


def solve_in_groups(
    systems: Systems, width: int, course: Callable[[int, System], Course[Outcome]]
) -> None:
    """Solve ``width`` systems at a time. ``course`` takes a system's number, and the system."""
    journal = systems.journal
    while (first := len(systems.ended)) < len(systems.rows):
        # The first of a group writes to the run's journal, which also saves the others' state.
        states = journal.resumed.pop("others", None)
        if states is None:
            states = [{} for _ in systems.rows[first + 1 : first + width]]
        group = [systems.system(first, journal, systems.first)]
        for number, state in enumerate(states, first + 1):
            own = Journal(journal.comm)
            own.resumed.update(state.get("marks", {}))
            own.history += state.get("history", [])
            group.append(systems.system(number, own, 0))
        courses = [course(number, system) for number, system in enumerate(group, first)]
        for system, outcome in zip(group, _follow(courses, group), strict=True):
            monitor = system.monitor
            history = [] if monitor.journal is journal else monitor.journal.history
            trail = [residual / monitor.unit for residual in history]
            systems.solve_next(lambda _, known=outcome: known, trail)  # type: ignore[misc]


def _follow(courses: list[Course[Outcome]], group: list[System]) -> list[Outcome]:
    waiting = {place: next(course) for place, course in enumerate(courses)}
    outcomes: dict[int, Outcome] = {}
    while waiting:
        _note_others(group)
        model = next(iter(waiting.values()))
        alike = {
            place: problem
            for place, problem in waiting.items()
            if problem.scaling is model.scaling and problem.weighted == model.weighted
        }
        reasons = _run(list(alike.values()), partial(_pause, group))
        for place, reason in zip(alike, reasons, strict=True):
            try:
                waiting[place] = courses[place].send(reason)
            except StopIteration as end:
                outcomes[place] = end.value
                del waiting[place]
    return [outcomes[place] for place in range(len(courses))]


def _run(problems: list[Problem], pause: Callable[[], None]) -> list[Reason]:
    """One that claims a success which its true residual does not show goes on alone."""
    starts = [problem.judged() for problem in problems]
    going = [problem for problem, (reason, _) in zip(problems, starts, strict=True) if not reason]
    claims = dict(zip(going, lsqr(going, pause), strict=True))

    def improve(problem: Problem) -> Reason:
        return claims.pop(problem, None) or lsqr([problem], pause)[0]

    return [
        reason or until_true(partial(improve, problem), problem.judged, gradient)
        for problem, (reason, gradient) in zip(problems, starts, strict=True)
    ]


def _note_others(group: list[System]) -> None:
    group[0].monitor.saved["others"] = [_state(system) for system in group[1:]]


def _state(system: System) -> dict[str, Any]:
    """A copy of its history, and of the marks by which its course knows where it was."""
    monitor = system.monitor
    marks = {name: value for name, value in monitor.saved.items() if isinstance(value, bool)}
    return {"marks": marks, "history": [float(residual) for residual in monitor.journal.history]}


def _pause(group: list[System]) -> None:
    _note_others(group)
    group[0].monitor.journal.pause(**group[0].monitor.saved)
