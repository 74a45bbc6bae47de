"""The iterative choices that suit a matrix, best first."""

from typing import NamedTuple

from .choices import DIRECT, METHODS, Choice, Preferences

_RESTART, _LONG_RESTART, _SHORTEST_RESTART = 30, 500, 5


class Traits(NamedTuple):
    """What the order of choices depends on. See ``Analysis`` and ``Character``."""

    n: int
    hermitian: bool = True
    positive: bool = True
    saddle: bool = False
    has_entries: bool = True
    sparse: bool = True
    flow_dominates: bool = False
    favours_multigrid: bool = True
    slow_for_jacobi: bool = False


def candidates(preferences: Preferences, traits: Traits) -> list[Choice]:
    """Whatever the budget. A name that the caller gave replaces ours."""
    method, preconditioner = preferences.method, preferences.preconditioner
    if method == "direct":
        return [DIRECT]
    listed = _automatic(traits) if method == "auto" else _for_method(method, traits)
    if method == "jacobi" and preconditioner is None:
        preconditioner = "jacobi"
    if preconditioner != "auto" or not traits.has_entries:
        named = None if preconditioner == "auto" else preconditioner
        listed = [choice._replace(preconditioner=named, trial=False) for choice in listed]
    elif not traits.sparse:  # ILU would be a complete factorisation, and a slow one.
        listed = [choice for choice in listed if choice.preconditioner != "ilu"]
    listed = [
        choice._replace(restart=min(traits.n, preferences.restart or choice.restart or _RESTART))
        if choice.method == "gmres"
        else choice
        for choice in listed
    ]
    return list(dict.fromkeys(listed))


def within_budget(preferences: Preferences, listed: list[Choice]) -> list[Choice]:
    """Those that fit, with shorter restarts if need be. If none does, the one that needs least."""
    fitted = list(dict.fromkeys(_shortened(preferences, choice) for choice in listed))
    fitting = [choice for choice in fitted if preferences.need(choice) <= preferences.room]
    return fitting or [min(reversed(fitted), key=preferences.need)]


def _automatic(traits: Traits) -> list[Choice]:
    """The method that the matrix points to; and GMRES, which cannot break down, if that fails."""
    if traits.hermitian and traits.positive:
        first = [*_for_method("cg", traits), Choice("minres", "jacobi")]
    else:
        first = _for_method("minres" if traits.hermitian else "bicgstab", traits)
    return [*first, Choice("gmres", "ilu"), Choice("gmres", None, _LONG_RESTART)]


def _for_method(method: str, traits: Traits) -> list[Choice]:
    jacobi, multigrid, ilu = (Choice(method, name) for name in ("jacobi", "amg", "ilu"))
    if method == "jacobi":
        return [jacobi]
    symmetric = METHODS[method].hermitian
    listed = [jacobi] if method == "minres" else [ilu, jacobi]
    if not symmetric:
        listed.append(Choice(method, None))
    blocks, whole = traits.saddle and method != "cg", traits.positive and method != "minres"
    if traits.sparse and (blocks or whole):
        listed.insert(0 if blocks or traits.favours_multigrid else 1, multigrid)
        # Along a flow, ILU is nearly exact.
        if traits.flow_dominates and not symmetric and listed[0] != ilu:
            listed = [ilu._replace(trial=True), *listed]
    # A few steps with Jacobi cost little, and show whether any set-up is worth its price.
    worth_a_trial = traits.sparse and len(listed) > 1 and not traits.slow_for_jacobi
    return [jacobi._replace(trial=True), *listed] if worth_a_trial else listed


def _shortened(preferences: Preferences, choice: Choice) -> Choice:
    excess = (preferences.need(choice) - preferences.room) / preferences.vector
    if preferences.restart is not None or excess <= 0:
        return choice
    shortest = min(_SHORTEST_RESTART, choice.restart)
    return choice._replace(restart=max(shortest, int(choice.restart - excess)))
