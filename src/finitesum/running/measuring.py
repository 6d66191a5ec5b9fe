"""Evaluating a run's live point, and noticing when it has left the finite numbers."""

import math
from typing import NamedTuple

from finitesum.arrays import Array, norm, quiet
from finitesum.running.objective import Objective, Value
from finitesum.running.state import RunState
from finitesum.stepping.stepper import Stepper


class NotFinite(Exception):
    """Tells the run, from deep inside it, what went out of range. Users never see one."""


class Measured(NamedTuple):
    """f at a point, the norm to log, and the gradient, which is still the user's own array."""

    f: float
    norm: float
    gradient: Array | None


def require_finite(stepper: Stepper) -> None:
    """Raise NotFinite unless x and the method's state are sound."""
    if fault := stepper.fault():
        raise NotFinite(fault)


def measure(
    stepper: Stepper, objective: Objective, state: RunState, known: Value | None
) -> Measured | None:
    """Evaluate the live x, unless its value is `known`.

    With variance reduction, return None where f rose or is not finite. Otherwise raise NotFinite.
    """
    try:
        measured = _finite_value(stepper, objective, known)
    except NotFinite:
        if state.anchor is None:
            raise
        return None
    options = state.options
    if measured.gradient is None and (options.gtol is not None or options.variance_reduction):
        option = "variance_reduction" if options.variance_reduction else "gtol"
        raise ValueError(f"{option} needs the full gradient, but fun returned (f, None)")
    return None if state.anchor and measured.f > state.last.f else measured


def _finite_value(stepper: Stepper, objective: Objective, known: Value | None) -> Measured:
    require_finite(stepper)
    f, g = known or objective.value(stepper.x)
    if not math.isfinite(f):
        raise NotFinite(f"fun returned f = {f}")
    if g is None:
        return Measured(f, math.nan, None)
    size = norm(g)
    if not math.isfinite(size):
        raise NotFinite("fun returned a gradient with NaN or infinity")
    if stepper.box is not None:
        size = norm(quiet().run(stepper.box.projected, g, stepper.x))
    return Measured(f, size, g)
