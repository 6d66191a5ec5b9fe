"""The ways in which a run ends, and what it then says."""

from finitesum.running.state import Outcome, Point, RunState, Status, better
from finitesum.running.variance import PATIENCE


def at_logged_point(state: RunState, stopped: bool) -> Outcome | None:
    """Return the outcome if the last logged point ends the run."""
    last, gtol = state.last, state.options.gtol
    if gtol is not None and last.norm <= gtol:
        status, message = Status.CONVERGED, f"The gradient norm reached gtol at step {last.k}."
    elif stopped:
        status, message = Status.STOPPED, f"The callback ended the run at step {last.k}."
    elif state.anchor and state.anchor.misses >= PATIENCE:
        status, message = Status.STALLED, f"f did not fall at the last {PATIENCE} logged points."
        if last.f == state.log[0, 0]:
            message = (
                "f never fell. Unless x0 is a minimum, the gradient may be wrong: "
                "try check_gradient(x0, N, pgfun, fun)."
            )
    else:
        return None
    return Outcome(status, message, last.k, last, state.best)


def out_of_steps(state: RunState, point: Point) -> Outcome:
    """Return the outcome of a run that took all its steps and returns `point`."""
    k, limit = state.snapshot.k, "maxit" if state.options.epochs is None else "epochs"
    best = better(state.best, point)
    return Outcome(Status.MAXIT, f"Took the {k} steps that {limit} allows.", k, point, best)


def diverged(state: RunState, k: int, fault: str) -> Outcome:
    """Return the outcome of a run in which `fault` was found after step k."""
    if state.log.size:
        when = f"between steps {state.last.k} and {k}"
        advice = (
            "Try a smaller alpha, scaled data, float64 or variance_reduction=True, "
            "and test the gradient with check_gradient."
        )
    else:
        when, advice = "at x0", "Check fun and the data, or try another x0."
    message = f"The run diverged {when}: {fault}. {advice}"
    return Outcome(Status.DIVERGED, message, k, state.last, state.best)
