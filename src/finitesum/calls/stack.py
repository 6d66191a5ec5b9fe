"""Runs that advance as one array, through the same rule and loop as a single run."""

import copy
import math
from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np

from finitesum.inputs.objective import Objective, Value
from finitesum.results.record import Record
from finitesum.results.result import Result
from finitesum.rules.base import Rule
from finitesum.running.run import Run
from finitesum.settings import traits_of
from finitesum.solvers.minibatch import Minibatch, take_steps
from finitesum.stepping import blocks
from finitesum.stepping.updater import Snapshot, Updater

#: The most scores, points times samples, that a vectorised function is asked for at once.
_MOST_SCORES = 1 << 23
_MOST_RUNS = 128


def stack_key(start: Record) -> Hashable | None:
    """Return what runs must share to advance as one, or None if this one must go alone."""
    options = start.options
    if start.log.size or not isinstance(options, Rule):
        return None
    shared = [type(options), start.seed]
    for name, traits in traits_of(type(options)).items():
        value = getattr(options, name)
        if traits.stacking == "same":
            shared.append(value)
        elif (traits.stacking == "varies" and not isinstance(value, float)) or (
            traits.stacking == "alone" and not traits.is_default(value)
        ):
            return None
    return tuple(shared)


def most_runs(start: Record) -> int:
    """Return the size of the largest stack. Beyond the cache, stacking saves nothing."""
    by_cache = blocks.BLOCK_BYTES // start.snapshot.x.nbytes
    by_scores = _MOST_SCORES // max(start.N, getattr(start.options, "batchsize", 1))
    return max(1, min(by_cache, by_scores, _MOST_RUNS))


class _Member:
    """A run whose steps are taken for it, and whose `fun` gives what the stack has worked out."""

    def __init__(self, start: Record, objective: Objective) -> None:
        self.value: Value = math.nan, None
        self.run = Run(start, objective._replace(fun=lambda x: self.value), tables=False)
        self.solver = cast(Minibatch, self.run.solver)


class Stack:
    """Steps are taken together. Each run still logs and ends by itself, and may leave early."""

    def __init__(self, starts: Sequence[Record], objective: Objective) -> None:
        self._objective = objective
        self._members = self._live = [_Member(start, objective) for start in starts]
        self._samples = self._members[0].solver.samples
        self._updater = self._joined()

    def complete(self) -> list[Result]:
        """Run to the end. An exception leaves with the runs so far as its ``unfinished``."""
        try:
            while self._attend():
                until, pgfun = self._live[0].solver.next_pause(), self._objective.pgfun
                try:
                    take_steps(self._updater, pgfun, self._samples, None, until, math.inf)
                finally:
                    self._share_out()
        except BaseException as error:
            for member in reversed(self._live):
                member.run.rescue(error)
            vars(error)["unfinished"] = [member.run.result() for member in self._members]
            raise
        return [member.run.result() for member in self._members]

    def _attend(self) -> bool:
        """Let each run do what is due, with one call of `fun` for all. Say whether any goes on."""
        if self._updater.has_seen_sparse:
            raise ValueError("pgfun returned a sparse gradient for a stack; use vectorized=False")
        first, count = self._live[0].solver, len(self._live)
        if first.is_due_to_log() or first.ending():
            sound = [member for member in self._live if member.solver.updater.fault() is None]
            points = np.array([member.solver.updater.x for member in sound])
            values = self._objective.values(points) if sound else []
            for member, value in zip(sound, values, strict=True):
                member.value = value
        self._live = [member for member in self._live if member.run.attend()]
        if 0 < len(self._live) < count:
            self._updater = self._joined()
        return bool(self._live)

    def _joined(self) -> Updater:
        """Return one updater for the live runs, along a new first axis."""
        parts = [member.solver.updater.snapshot() for member in self._live]
        x = np.array([part.x for part in parts])
        rules = [cast(Rule, member.run.record.options) for member in self._live]
        joint = copy.copy(rules[0])
        for name, traits in traits_of(type(joint)).items():
            values = [getattr(rule, name) for rule in rules]
            if traits.stacking == "varies" and len(set(values)) > 1:
                setattr(joint, name, np.reshape(values, (-1,) + (1,) * (x.ndim - 1)))
        state = {name: np.array([part.state[name] for part in parts]) for name in parts[0].state}
        updater = Updater(x, joint, None, "pgfun", threads=1)
        updater.restore(Snapshot(parts[0].k, x, state))
        return updater

    def _share_out(self) -> None:
        if not self._updater.is_torn:
            k, x, state = self._updater.snapshot()
            for i, member in enumerate(self._live):
                own = {name: array[i] for name, array in state.items()}
                cast(Updater, member.solver.updater).restore(Snapshot(k, x[i], own))
