"""The record that a run starts from: a new one, or a resumed one with its options checked."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from finitesum.errors import warn_caller
from finitesum.inputs.arrays import as_point, differ, precision
from finitesum.inputs.objective import Objective
from finitesum.options.shared import Options, RunOptions
from finitesum.options.table import NewtonOptions
from finitesum.results.record import COLUMNS, Point, Record, Status
from finitesum.results.result import Result, record_of
from finitesum.settings import traits_of
from finitesum.stepping.region import region_of
from finitesum.stepping.updater import Snapshot


def start_from(
    x0: object, objective: Objective, options: RunOptions, seed: int | None = None
) -> Record:
    """Return the record to start from, with every check made. It takes `options` as its own."""
    if isinstance(options, NewtonOptions):
        objective.require_fun("The Newton method")
    options.fill_in(objective.N)
    if isinstance(x0, Result):
        _take_over(start := record_of(x0), objective.N, options)
    for name in "gtol", "variance_reduction":
        if getattr(options, name, None) is not getattr(Options, name):
            objective.require_fun(name)
    flat = options.flattened(objective.layout)
    x = start.snapshot.x if isinstance(x0, Result) else as_point(x0, "x0")
    flat.check_for(x)
    if isinstance(x0, Result):
        _check_resumable(start, objective, options, flat.l1)
    else:
        if region := region_of(x, flat.bounds, flat.l1):
            region.clip(x)
        unknown, log = Point(0, x, math.nan, math.nan, 0.0, 0.0), np.empty((len(COLUMNS), 0))
        seed = options.draw_seed() if seed is None else seed
        snapshot = Snapshot(0, x, {})
        start = Record(
            options, objective.N, seed, objective.layout, "", snapshot, log, unknown, unknown
        )
    if options.checkpoint is not None:  # a worker, or the user's functions, may change directory
        options.checkpoint = Path(options.checkpoint).absolute()
    chosen = start.chosen if getattr(options, "validation", None) is not None else None
    call = os.urandom(8).hex()
    return start._replace(options=options, layout=objective.layout, call=call, chosen=chosen)


def _check_resumable(saved: Record, objective: Objective, options: RunOptions, l1: Any) -> None:
    """Refuse another problem, and warn if no step is left."""
    point = saved.end if saved.end and math.isfinite(saved.end.f) else saved.last
    if objective.fun is not None and not math.isnan(point.f):
        f, g = objective.value(point.x)
        eps = precision(point.x, point.x if g is None else g)
        region = region_of(point.x, None, l1)
        smooth = point.f - (region.penalty(point.x) if region else 0)
        has_changed = differ(smooth, f, eps, np.nan_to_num(saved.first_f))
        if has_changed and all(objective.value(point.x)[0] == f for _ in range(3)):  # not by chance
            raise ValueError(
                f"cannot resume: fun no longer gives the saved value. At the run's point f was "
                f"{point.f!r} and is now {f!r}, so the data, mu or delta differ. To start anew "
                "from that point, pass the run's x."
            )
    has_ended = saved.status not in (Status.RUNNING, Status.INTERRUPTED)
    if has_ended and saved.log.size and saved.snapshot.k >= options.last_step(saved.N):
        text = f"the run has already taken {saved.snapshot.k} steps, and maxit and epochs count "
        warn_caller(UserWarning(f"{text}in all; raise one to go on"))


def _take_over(saved: Record, N: int, options: RunOptions) -> None:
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


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) or isinstance(b, dict):
        has_same_keys = isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys()
        return has_same_keys and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_same, a, b, strict=True))
    return np.array_equal(np.asarray(a), np.asarray(b))
