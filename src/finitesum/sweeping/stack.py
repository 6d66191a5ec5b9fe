"""Runs that advance as one array, through the same rule and loop as a single run."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from finitesum.rules.base import own_fields
from finitesum.running.loop import drive
from finitesum.running.objective import Objective, Value
from finitesum.running.result import Result
from finitesum.running.run import Run
from finitesum.running.state import RunState
from finitesum.running.timetable import Timetable
from finitesum.stepping import blocks
from finitesum.stepping.stepper import Snapshot, Stepper

#: The most scores, points times samples, that a vectorised function is asked for at once.
_MOST_SCORES = 1 << 23
_MOST_RUNS = 128


def stack_key(start: RunState) -> Hashable | None:
    """Return what runs must share to advance as one, or None if this one must go alone."""
    o = start.options
    extras = o.bounds, o.checkpoint, o.gtol, o.callback
    if any(extra is not None for extra in extras) or start.log.size:
        return None
    if o.variance_reduction or o.progress or callable(o.alpha):
        return None
    fields = [getattr(o, name) for name in own_fields(o)]
    switches = tuple(value for value in fields if not isinstance(value, float))
    steps = Timetable(o, start.N).end, o.log_every
    return type(o), switches, steps, o.batchsize, o.sampling, start.seed


def most_runs(start: RunState) -> int:
    """Return the size of the largest stack. Beyond the cache, stacking saves nothing."""
    by_cache = blocks.BLOCK_BYTES // start.snapshot.x.nbytes
    by_scores = _MOST_SCORES // max(start.N, start.options.batchsize)
    return max(1, min(by_cache, by_scores, _MOST_RUNS))


class Stack:
    """Steps are taken together. Each run is still judged by itself, and leaves if it diverges."""

    def __init__(self, starts: Sequence[RunState], objective: Objective) -> None:
        self._objective, self.is_torn = objective, False
        self._runs = self._live = [Run(start, objective, tables=False) for start in starts]
        self.batches, self.gradient = self._runs[0].batches, objective.pgfun
        self._join()

    def complete(self) -> list[Result]:
        """Run to the end."""
        try:
            drive(self)
        except BaseException as error:
            if not self.is_torn:
                self._share_out()
            for run in reversed(self._live):
                run.rescue(error)
            vars(error)["unfinished"] = [run.result() for run in self._live]
            raise
        return [run.result() for run in self._runs]

    def next_pause(self) -> tuple[int, float]:
        """Return the step at which to be judged again; a stack has no deadline."""
        return self._live[0].next_pause()[0], math.inf

    def judge(self) -> bool:
        """Hand each run its part, with one call of `fun` for all. Say whether any goes on."""
        if self.stepper.has_seen_sparse:
            raise ValueError("pgfun returned a sparse gradient for a stack; use vectorized=False")
        self._share_out()
        k, count = self.stepper.k, len(self._live)
        known: dict[Run, Value] = {}
        if self._live[0].evaluates_at(k):
            sound = [run for run in self._live if run.stepper.fault() is None]
            if sound:
                values = self._objective.values(np.stack([run.stepper.x for run in sound]))
                known = dict(zip(sound, values, strict=True))
        self.is_torn = True
        self._live = [run for run in self._live if run.judge(known.get(run))]
        if 0 < len(self._live) < count:
            self._join()
        self.is_torn = False
        return bool(self._live)

    def _share_out(self) -> None:
        k, x, state, _ = self.stepper.snapshot()
        for i, run in enumerate(self._live):
            run.stepper.restore(Snapshot(k, x[i], state[:, i], None))

    def _join(self) -> None:
        rules = [run.state.options for run in self._live]
        self.stepper = Stepper.stacked(rules, [run.stepper.snapshot() for run in self._live])
        self.stepper.source = "pgfun"
