"""The programs for Ax = b, which every peer runs."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...kernels.vector.packs import WIDTH
from ...operators.journal import Journal
from ...operators.kept import Kept
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Stopping
from .accuracy import ErrorWatch
from .chain import Chain
from .choices import DIRECT, Preferences
from .equipment import Equipment
from .plan import Plan
from .rehearsal import WORTH_REHEARSING, rehearse
from .system import System, Systems
from .together import Pack, route_for_pack


def solve(
    preferences: Preferences,
    stopping: Stopping,
    journal: Journal,
    A: LinOp,
    b: Vector,
    x0: Vector | None = None,
    trans: str = "N",
    **given: Any,
) -> dict[str, Any]:
    """Solve until the true residual and the error, not only a method's estimate, meet the goal."""
    plan = _plan(preferences, A, len(b[0]) if b[0].ndim == 2 else 1, trans != "N", **given)
    # Aᵀx = b is the conjugate of Aᴴx̄ = b̄.
    if conjugated := trans == "T" and A.dtype.kind == "c":
        b, x0 = b.map.make(np.conjugate, b), x0 and x0.map.make(np.conjugate, x0)
    systems = Systems(stopping, journal, plan.equipment.analysis.A, b, x0, "b")
    ahead: list[tuple[list[float], ErrorWatch | None]] = []
    for number in range(len(systems.ended), len(systems.rows)):
        remaining = len(systems.rows) - number
        if plan.served + remaining >= WORTH_REHEARSING and stopping.judges_error:
            rehearse(plan, remaining)
        if not ahead and not journal.resuming:
            ahead = _head_start(plan, systems, number)
        trail, finished = ahead.pop(0) if ahead else ([], None)
        systems.solve_next(partial(_finish, plan, finished), trail)
    found = systems.results()
    if conjugated:
        A.comm.each(np.conjugate, found["x"], found["x"])
    return found | _account(plan)


def prepare(preferences: Preferences, journal: Journal, A: LinOp, **given: Any) -> dict[str, Any]:
    """Choose and set up without a right-hand side."""
    plan = _plan(preferences, A, 0, **given)
    plan.begin(0)
    if plan.current != DIRECT:
        rehearse(plan, 0)
    plan.set_up(plan.equipment.analysis.dtype)
    return _account(plan)


def _account(plan: Plan) -> dict[str, Any]:
    return {"description": plan.describe(), "choice": plan.current, "limits": plan.limits()}


def _plan(
    preferences: Preferences,
    A: LinOp,
    solves: int,
    adjoint: bool = False,
    kept: Kept | None = None,
    A_adjoint: LinOp | None = None,
    M_adjoint: LinOp | None = None,
    **given: Any,
) -> Plan:
    """The one that was kept for A, or for its adjoint; or else a new one."""
    kept = kept or Kept()
    if "plan" not in kept.built:
        kept.built["plan"] = Plan(Equipment(preferences, A, kept.hints, **given), solves)
    plan: Plan = kept.built["plan"]
    forward, analysis = plan.equipment, plan.equipment.analysis
    if not adjoint or (analysis.hermitian and not (analysis.reweighted or analysis.fixed)):
        return plan
    turned: Plan | None = kept.built.get("adjoint plan")
    if turned is None or (plan.current == DIRECT and turned.current != DIRECT):
        assert A_adjoint is not None
        held, given["M"] = forward.nbytes, M_adjoint
        room, process_room = preferences.room - held, preferences.process_room - held
        smaller = replace(preferences, start=None, room=room, process_room=process_room)
        equipment = Equipment(smaller, A_adjoint, [], **given)
        if plan.current == DIRECT:
            equipment.factoring.borrow(forward.factoring)
        kept.built["adjoint plan"] = turned = Plan(equipment, solves)
    return turned


def _finish(plan: Plan, finished: ErrorWatch | None, system: System) -> tuple[Any, float]:
    return Chain(plan, system).run(finished)


def _head_start(
    plan: Plan, systems: Systems, first: int
) -> list[tuple[list[float], ErrorWatch | None]]:
    """Advance the next few systems together, if that can work and pays. See ``Pack.advance``."""
    numbers = range(first, min(first + WIDTH, len(systems.units)))
    if 2 * len(numbers) < WIDTH or not (route := route_for_pack(plan, systems)):
        return []
    pack = Pack(route, systems, plan.current)
    for number in numbers:
        chain = Chain(plan, systems.system(number, Journal(route.A.comm), 0))
        pack.add(chain.goal, chain.new_accuracy(route.reach), chain.r, chain.found)
    return pack.advance()
