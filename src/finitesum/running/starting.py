"""The record that a run starts from: a new one, or a resumed one with its options checked."""

import math
import os
from pathlib import Path

import numpy as np

from finitesum.arrays import as_point, differ, precision
from finitesum.failures import warn_caller
from finitesum.objective import Objective
from finitesum.options.shared import RunOptions
from finitesum.record import COLUMNS, Outcome, Point, RunState, Setup, Status
from finitesum.result import Result, record_of
from finitesum.settings import traits_of
from finitesum.stepping.region import region_of
from finitesum.stepping.updater import Snapshot


def start_from(
    x0: object, objective: Objective, options: RunOptions, seed: int | None = None
) -> RunState:
    """Return the record to start from, with every check made. It takes `options` as its own."""
    if isinstance(x0, Result):
        start = _resumed(*record_of(x0), objective, options)
    else:
        x = as_point(x0, "x0")
        options.check_for(x.dtype)
        if region := region_of(x, options.bounds, options.l1):
            region.clip(x)
        setup = Setup(options, objective.N, options.draw_seed() if seed is None else seed)
        unknown, log = Point(0, x, math.nan, math.nan, 0.0, 0.0), np.empty((len(COLUMNS), 0))
        start = RunState(setup, Snapshot(0, x, {}), log, unknown, unknown, 0.0)
    if options.checkpoint is not None:  # a worker, or the user's functions, may change directory
        options.checkpoint = Path(options.checkpoint).absolute()
    return start._replace(setup=start.setup._replace(options=options, call=os.urandom(8).hex()))


def _resumed(
    saved: RunState, outcome: Outcome, objective: Objective, options: RunOptions
) -> RunState:
    _take_over(saved, objective.N, options)
    options.check_for(saved.snapshot.x.dtype)
    if saved.log.size:
        _check_same_problem(saved, outcome, objective)
    has_ended = outcome.status not in (Status.RUNNING, Status.INTERRUPTED)
    if has_ended and saved.log.size and saved.snapshot.k >= options.last_step(saved.N):
        text = f"the run has already taken {saved.snapshot.k} steps, and maxit and epochs count "
        warn_caller(UserWarning(f"{text}in all; raise one to go on"))
    return saved


def _take_over(saved: RunState, N: int, options: RunOptions) -> None:
    """Give `options` the saved values that they do not name, and refuse what may not change."""
    before = saved.options
    if options.title != before.title:
        raise ValueError(
            f"cannot resume with another method: the run is {before.title.lower()}'s, not "
            f"{options.title.lower()}'s. To start anew from its point, pass its x."
        )
    changes = [f"N was {saved.N}, not {N}"] * (N != saved.N)
    for name, traits in traits_of(type(options)).items():
        old, new = getattr(before, name, traits.default), getattr(options, name)
        if traits.resuming != "fresh" and name not in options.named():
            setattr(options, name, old)
        elif traits.resuming == "fixed" and not _same(old, new):
            changes.append(f"{name} was {old!r}, not {new!r}")
    if changes:
        raise ValueError(
            f"cannot resume with other settings: {'; '.join(changes)}. Leave them out, "
            "or pass the run's x to start anew from its point."
        )
    options.rng = before.rng  # the run has drawn its seed


def _check_same_problem(saved: RunState, outcome: Outcome, objective: Objective) -> None:
    point = outcome.point if math.isfinite(outcome.point.f) else saved.last
    f, g = objective.value(point.x)
    eps = precision(point.x, point.x if g is None else g)
    region = region_of(point.x, saved.options.bounds, saved.options.l1)
    has_changed = differ(
        point.f - (region.penalty(point.x) if region else 0), f, eps, saved.first_f
    )
    if has_changed and all(objective.value(point.x)[0] == f for _ in range(3)):  # and not by chance
        raise ValueError(
            f"cannot resume: fun no longer gives the saved value. At the run's point f was "
            f"{point.f!r} and is now {f!r}, so the data or the objective differ. To start anew "
            "from that point, pass the run's x."
        )


def _same(a: object, b: object) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return all(map(_same, a, b))
    return np.array_equal(np.asarray(a), np.asarray(b))
