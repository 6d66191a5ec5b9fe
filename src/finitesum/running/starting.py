"""The record that a run starts from: a new one, or a resumed one with its options checked."""

import math
import os
from pathlib import Path

import numpy as np

from finitesum.arrays import as_point, differ, precision
from finitesum.failures import warn_caller
from finitesum.running.objective import Objective
from finitesum.running.options import MethodOptions
from finitesum.running.result import Result
from finitesum.running.sampling import draw_seed
from finitesum.running.state import Point, RunState, Status
from finitesum.running.storage import unsaved_schedule
from finitesum.running.timetable import Timetable
from finitesum.settings import checks_of
from finitesum.stepping.stepper import Stepper

_FRESH_ON_RESUMING = {"rng", "maxit", "epochs", "gtol", "callback", "verbose", "progress"}
_FREE_ON_RESUMING = {"alpha", "checkpoint", "checkpoint_every", *_FRESH_ON_RESUMING}


def start_from(
    x0: object, objective: Objective, options: MethodOptions, seed: int | None = None
) -> RunState:
    """Return the record to start from, with every check made."""
    if isinstance(x0, Result):
        start = _resumed(x0, objective, options)
    else:
        snapshot = Stepper(as_point(x0, "x0"), options, threads=1, bounds=options.bounds).snapshot()
        unknown = Point(0, snapshot.x, math.nan, math.nan)
        seed = draw_seed(options.rng) if seed is None else seed
        start = RunState(
            options, objective.N, seed, snapshot, np.empty((4, 0)), unknown, unknown, None, 0.0
        )
    if options.alpha is unsaved_schedule:
        unsaved_schedule(0)
    if options.checkpoint is not None:  # a worker, or the user's functions, may change directory
        options.checkpoint = Path(options.checkpoint).absolute()
    return start._replace(call=os.urandom(8).hex())


def _resumed(out: Result, objective: Objective, options: MethodOptions) -> RunState:
    saved, N = out._state, objective.N
    before = saved.options
    if options.title != before.title:
        raise ValueError(
            f"cannot resume with another method: the run is {before.title.lower()}'s, not "
            f"{options.title.lower()}'s. To start anew from its point, pass its x."
        )
    for name in vars(before).keys() - options.named() - _FRESH_ON_RESUMING:
        setattr(options, name, getattr(before, name))
    pairs = {"N": (saved.N, N)} | {
        name: (getattr(before, name, None), getattr(options, name))
        for name in checks_of(type(options))
        if name not in _FREE_ON_RESUMING
    }
    changes = [f"{name} was {a!r}, not {b!r}" for name, (a, b) in pairs.items() if not _same(a, b)]
    if changes:
        raise ValueError(
            f"cannot resume with other settings: {'; '.join(changes)}. Leave them out, "
            "or pass the run's x to start anew from its point."
        )
    if options.alpha is unsaved_schedule:
        unsaved_schedule(0)
    if saved.log.size:
        _check_same_problem(out, objective)
    finished = out.status not in (Status.RUNNING, Status.INTERRUPTED)
    if finished and saved.log.size and saved.snapshot.k >= Timetable(options, N).end:
        warn_caller(
            UserWarning(
                f"the run has already taken {saved.snapshot.k} steps, and maxit and epochs count "
                "in all; raise one to go on"
            )
        )
    options.rng = before.rng
    return saved._replace(options=options)


def _check_same_problem(out: Result, objective: Objective) -> None:
    point = out._outcome.point if math.isfinite(out._outcome.point.f) else out._state.last
    f, g = objective.value(point.x)
    eps, first = precision(point.x, point.x if g is None else g), out._state.log[0, 0]
    if differ(point.f, f, eps, first) and all(objective.value(point.x)[0] == f for _ in range(3)):
        raise ValueError(
            f"cannot resume: fun no longer gives the saved value. At the run's point f was "
            f"{point.f!r} and is now {f!r}, so the data or the objective differ. To start anew "
            "from that point, pass the run's x."
        )


def _same(a: object, b: object) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return all(map(_same, a, b))
    return np.array_equal(np.asarray(a), np.asarray(b))
