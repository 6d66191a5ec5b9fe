"""The record that a run starts from: a new one, or a resumed one with its options checked."""

import math
import warnings

import numpy as np

from finitesum.arrays import as_point
from finitesum.running.options import MethodOptions
from finitesum.running.result import Result
from finitesum.running.sampling import draw_seed
from finitesum.running.state import Point, RunState
from finitesum.running.storage import unsaved_schedule
from finitesum.running.timetable import Timetable
from finitesum.settings import checks_of
from finitesum.stepping.stepper import Stepper

_FREE_ON_RESUMING = {
    *("alpha", "rng"),
    *("maxit", "epochs", "gtol", "callback"),
    *("verbose", "progress"),
    *("checkpoint", "checkpoint_every"),
}


def start_from(x0: object, N: int, options: MethodOptions, seed: int | None = None) -> RunState:
    """Return the record to start from, with every check made that needs no user's function."""
    if isinstance(x0, Result):
        return _resumed(x0._state, N, options)
    if options.alpha is unsaved_schedule:
        unsaved_schedule(0)
    snapshot = Stepper(as_point(x0, "x0"), options, threads=1, bounds=options.bounds).snapshot()
    unknown = Point(0, snapshot.x, math.nan, math.nan)
    seed = draw_seed(options.rng) if seed is None else seed
    return RunState(options, N, seed, snapshot, np.empty((4, 0)), unknown, unknown, None, 0.0)


def _resumed(saved: RunState, N: int, options: MethodOptions) -> RunState:
    before = saved.options
    if options.title != before.title:
        raise ValueError(
            f"cannot resume with another method: the run is {before.title.lower()}'s, not "
            f"{options.title.lower()}'s. To start anew from its point, pass its x."
        )
    pairs = {"N": (saved.N, N)} | {
        name: (getattr(before, name, None), getattr(options, name))
        for name in checks_of(type(options))
        if name not in _FREE_ON_RESUMING
    }
    changes = [f"{name} was {a!r}, not {b!r}" for name, (a, b) in pairs.items() if not _same(a, b)]
    if changes:
        raise ValueError(
            f"cannot resume with other settings: {'; '.join(changes)}. Start from the run's own "
            "options, or pass its x to start anew from its point."
        )
    lacks_schedule = before.alpha is unsaved_schedule and not callable(options.alpha)
    if lacks_schedule or options.alpha is unsaved_schedule:
        unsaved_schedule(0)
    if saved.log.size and saved.snapshot.k >= Timetable(options, N).end:
        warnings.warn(
            f"the run has already taken {saved.snapshot.k} steps, and maxit and epochs count "
            "in all; raise one to go on",
            stacklevel=5,
        )
    options.rng = before.rng
    return saved._replace(options=options)


def _same(a: object, b: object) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return all(map(_same, a, b))
    return np.array_equal(np.asarray(a), np.asarray(b))
