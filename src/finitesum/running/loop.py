"""The one loop, for single runs and for stacks of them."""

import itertools
import math
from collections.abc import Iterator
from time import perf_counter
from typing import Protocol

from finitesum.arrays import Array, quiet
from finitesum.running.objective import BatchGradient
from finitesum.stepping.stepper import Stepper


class Course(Protocol):
    """What the loop needs of a run."""

    stepper: Stepper
    batches: Iterator[Array]
    gradient: BatchGradient
    is_torn: bool  # whether an exception fell in mid-step

    def judge(self) -> bool:
        """Evaluate, log, stop or save, as this step calls for. Say whether to go on."""

    def next_pause(self) -> tuple[int, float]:
        """Return the step, and the clock reading, at which to be judged again."""


def drive(course: Course) -> None:
    """Advance from one point of interest to the next until the course ends."""
    while course.judge():
        until, deadline = course.next_pause()
        stepper, gradient, silently = course.stepper, course.gradient, quiet().run
        x, step, timed = stepper.x, stepper.step, deadline < math.inf
        schedule = stepper.alpha if callable(stepper.alpha) else None
        for idx in itertools.islice(course.batches, until - stepper.k):
            # A copy of x would cost a sparse step more than all the rest.
            lent = stepper.read_only_x.view() if stepper.has_seen_sparse else x.copy()
            g = gradient(lent, idx)
            if schedule:
                stepper.prepare_next()  # outside the silence, in the caller's own context
            try:
                silently(step, g)
            except BaseException:
                course.is_torn = True
                raise
            if timed and perf_counter() >= deadline:
                break
