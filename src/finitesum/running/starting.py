"""The record that a run starts from: a new one, or a resumed one with its options checked."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from finitesum.arrays import as_point, differ, precision
from finitesum.boundary import flat_objective, flat_options, flat_problem
from finitesum.failures import warn_caller
from finitesum.objective import Objective
from finitesum.options.shared import RunOptions
from finitesum.record import COLUMNS, Outcome, Point, RunState, Setup, Status
from finitesum.result import Result, record_of
from finitesum.settings import traits_of
from finitesum.stepping.region import region_of
from finitesum.stepping.updater import Snapshot


def flat_start(x0: Any, objective: Objective) -> tuple[Any, Objective]:
    """Return x0 and the objective for `start_from`, without any names."""
    if isinstance(x0, Result):
        return x0, flat_objective(objective, record_of(x0)[0].setup.layout)
    return flat_problem(x0, objective)


def start_from(
    x0: object, objective: Objective, options: RunOptions, seed: int | None = None
) -> RunState:
    """Return the record to start from, with every check made. It takes `options` as its own."""
    if isinstance(x0, Result):
        start = _resumed(*record_of(x0), objective, options)
    else:
        x = as_point(x0, "x0")
        flat = flat_options(options, objective.layout)
        flat.check_for(x)
        if region := region_of(x, flat.bounds, flat.l1):
            region.clip(x)
        setup = Setup(
            options,
            objective.N,
            options.draw_seed() if seed is None else seed,
            layout=objective.layout,
        )
        unknown, log = Point(0, x, math.nan, math.nan, 0.0, 0.0), np.empty((len(COLUMNS), 0))
        start = RunState(setup, Snapshot(0, x, {}), log, unknown, unknown, 0.0)
    if options.checkpoint is not None:  # a worker, or the user's functions, may change directory
        options.checkpoint = Path(options.checkpoint).absolute()
    return start._replace(setup=start.setup._replace(options=options, call=os.urandom(8).hex()))


def _resumed(
    saved: RunState, outcome: Outcome, objective: Objective, options: RunOptions
) -> RunState:
    _take_over(saved, objective.N, options)
    flat_options(options, objective.layout).check_for(saved.snapshot.x)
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
    region = region_of(point.x, None, flat_options(saved.options, objective.layout).l1)
    has_changed = differ(
        point.f - (region.penalty(point.x) if region else 0), f, eps, saved.first_f
    )
    if has_changed and all(objective.value(point.x)[0] == f for _ in range(3)):  # and not by chance
        raise ValueError(
            f"cannot resume: fun no longer gives the saved value. At the run's point f was "
            f"{point.f!r} and is now {f!r}, so the data, mu or delta differ. To start anew "
            "from that point, pass the run's x."
        )


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) or isinstance(b, dict):
        has_same_keys = isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys()
        return has_same_keys and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_same, a, b))
    return np.array_equal(np.asarray(a), np.asarray(b))
