"""The ways in which a run ends, and what it then says."""

from finitesum.running.objective import RANDOM_FUN
from finitesum.running.state import Outcome, Point, RunState, Status, better
from finitesum.running.variance import PATIENCE

_SMALLER_STEPS = (
    "Try a smaller alpha, scaled data, float64 or variance_reduction=True, "
    "and test the gradient with check_gradient."
)


def at_logged_point(state: RunState, stopped: bool, random: bool) -> Outcome | None:
    """Return the outcome if the last logged point ends the run."""
    last, gtol = state.last, state.options.gtol
    if gtol is not None and last.norm <= gtol:
        return _ended(
            state, last, Status.CONVERGED, f"The gradient norm reached gtol at step {last.k}"
        )
    if stopped:
        return _ended(
            state,
            last,
            Status.STOPPED,
            f"The callback ended the run at step {last.k}",
            "To go on, pass the result as x0.",
        )
    if random:
        return _ended(
            state, last, Status.STALLED, "Variance reduction cannot compare values of f", RANDOM_FUN
        )
    if state.anchor and state.anchor.misses >= PATIENCE:
        advice = (
            "Rounding, or columns of unlike size or with large offsets, can stall it far from a "
            "minimum: try float64 and centred, scaled columns."
        )
        if last.f == state.log[0, 0]:
            advice = "Since f never fell, the gradient may be wrong: try check_gradient."
        return _ended(
            state,
            last,
            Status.STALLED,
            f"Stalled, with no fall in f at the last {PATIENCE} logged points",
            advice,
        )
    return None


def out_of_steps(state: RunState, point: Point) -> Outcome:
    """Return the outcome of a run that took all its steps and returns `point`."""
    k, limit = state.snapshot.k, "maxit" if state.options.epochs is None else "epochs"
    return _ended(
        state,
        point,
        Status.MAXIT,
        f"Used up the {k} steps that {limit} allows",
        f"To go on, pass the result as x0 and raise {limit}.",
    )


def _ended(state: RunState, point: Point, status: Status, cause: str, advice: str = "") -> Outcome:
    first_f, first_norm = state.log[:2, 0].tolist()
    if point.f - first_f > 100 * (1 + abs(first_f)):
        status, cause, advice = Status.DIVERGED, "The run diverged", _SMALLER_STEPS
    message = f"{cause}."
    if status is not Status.CONVERGED:
        message += f" f went from {first_f:.6g} to {point.f:.6g}"
        if first_norm > 0:
            share = float(f"{100 * point.norm / first_norm:.2g}")
            message += f", and the gradient norm is {share:g}% of its first value"
        message += f". {advice}"
    return Outcome(status, message, state.snapshot.k, point, better(state.best, point))


def diverged(state: RunState, k: int, fault: str) -> Outcome:
    """Return the outcome of a run in which `fault` was found after step k."""
    if state.log.size:
        when = f"between steps {state.last.k} and {k}"
        advice = _SMALLER_STEPS
    else:
        when, advice = "at x0", "Check fun and the data, or try another x0."
    message = f"The run diverged {when}: {fault}. {advice}"
    return Outcome(Status.DIVERGED, message, k, state.last, state.best)
