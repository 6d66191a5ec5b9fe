"""A rule fed with the gradients of small batches: the textbook's five methods, and `train`."""

import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from time import perf_counter

from finitesum.errors import Unsound
from finitesum.inputs.arrays import Array, norm, quiet
from finitesum.inputs.objective import BatchGradient, Objective
from finitesum.options.shared import MethodOptions
from finitesum.results.record import Point, Record, Status
from finitesum.rules.base import scheduled
from finitesum.solvers.base import Ending, Solver
from finitesum.solvers.sampling import batches
from finitesum.stepping.region import region_of
from finitesum.stepping.updater import Snapshot, Updater
from finitesum.stepping.whole import WholeUpdater, updater_for

#: Dense steps between looks for NaN and infinity.
_CHECK_EVERY = 1000
USE_MINIMIZE = "For the minimum of a smooth f, with nothing to tune, call minimize."


def take_steps(
    updater: Updater | WholeUpdater,
    gradient: BatchGradient,
    samples: Iterator[Array],
    schedule: Callable[[int], float] | None,
    until: int,
    deadline: float,
) -> None:
    """The one loop, for single runs and for stacks of them. It stops at step `until`."""
    x, step, silently = updater.x, updater.step, quiet().run
    timed = deadline < math.inf
    for idx in itertools.islice(samples, until - updater.k):
        # A copy of x would cost a sparse step more than all the rest.
        g = gradient(_read_only(x) if updater.has_seen_sparse else x.copy(), idx)
        if schedule is not None:
            updater.set_alpha(schedule(updater.k + 1))
        silently(step, g)
        if timed and perf_counter() >= deadline:
            break


def _read_only(x: Array) -> Array:
    view = x.view()
    view.setflags(write=False)
    return view


class Timetable:
    """Step numbers. `epochs` and `log_every` count as the decimals written, not as floats."""

    def __init__(self, options: MethodOptions, N: int) -> None:
        epoch = Fraction(N, options.batchsize)
        self.end = options.last_step(N)
        self._steps, self._logs = (Fraction(str(options.log_every)) * epoch).as_integer_ratio()

    def next_log(self, k: int) -> int:
        """Return the first step after k that reaches a further multiple of `log_every`."""
        reached = k * self._logs // self._steps
        return -(-(reached + 1) * self._steps // self._logs)


class Minibatch(Solver):
    """Plain batches. `fun` serves only the log."""

    cure = (
        "Try a smaller alpha, scaled data, float64 or variance_reduction=True, "
        "and test the gradient with check_gradient."
    )

    def __init__(self, start: Record, options: MethodOptions, objective: Objective) -> None:
        self._options, self._objective = options, objective
        self._last, k = start.last, start.snapshot.k
        self._region = region_of(start.snapshot.x, options.bounds, options.l1)
        self._gradient = objective.pgfun
        self._first_step = self._last_move = k  # the last step at which a schedule was not zero
        self._needs_gradient = "gtol" if options.gtol is not None else None
        self._timetable = Timetable(options, start.N)
        self._next_log = self._timetable.next_log(start.last.k) if start.log.size else 0

        self.samples = batches(options.sampling, start.N, options.batchsize, start.seed, k)
        x, layout = start.snapshot.x.copy(), start.layout
        shapes = [leaf.shape for leaf in layout.leaves] if layout else None
        self.updater = updater_for(x, options, self._region, "pgfun", shapes=shapes)
        self.updater.go_to(k, start.snapshot.state)
        self._is_averaged = isinstance(self.updater, WholeUpdater)
        if self._is_averaged:
            self.cure = (
                "Try clip_norm or a smaller alpha, and test the gradient with check_gradient."
            )

    @property
    def k(self) -> int:
        return self.updater.k

    def is_torn(self) -> bool:
        return self.updater.is_torn

    def next_pause(self) -> int:
        """Return the step at which `advance` stops."""
        k = self.updater.k
        return min(self._next_log, self._timetable.end, k - k % _CHECK_EVERY + _CHECK_EVERY)

    def advance(self, deadline: float) -> None:
        alpha = self._scheduled if callable(self._options.alpha) else None
        take_steps(self.updater, self._gradient, self.samples, alpha, self.next_pause(), deadline)

    def _scheduled(self, k: int) -> float:
        if alpha := scheduled(self._options.alpha, k):
            self._last_move = k
        return alpha

    def is_due_to_log(self) -> bool:
        return self.updater.k == self._next_log

    def is_due_to_keep(self) -> bool:
        return self.updater.k % _CHECK_EVERY == 0 and not self.updater.is_lazy

    def log(self) -> tuple[Point, Snapshot]:
        snapshot = self.snapshot()
        return self._logged(self._evaluate(self._to_use(snapshot))[0]), snapshot

    def snapshot(self) -> Snapshot:
        if fault := self.updater.fault():
            raise Unsound(fault)
        return self.updater.snapshot()

    def ending(self) -> Ending | None:
        if self.updater.k < self._timetable.end:
            return None
        limit = "maxit" if self._options.epochs is None else "epochs"
        cause = f"Used up the {self.k} steps that {limit} allows"
        if not callable(self._options.alpha) or self._last_move == self.k:
            advice = f"To go on, pass the result as x0 and raise {limit}. {USE_MINIMIZE}"
            return Ending(Status.MAXIT, cause, advice)
        advice = (
            f"The schedule is spent: alpha has been 0 since step {self._last_move + 1}. To go on, "
            "give a longer one. It counts steps, not epochs."
        )
        # A schedule that fits its run is zero at the last step alone.
        is_wasted = self.k - self._last_move > 1 or self._last_move == self._first_step
        return Ending(Status.MAXIT, cause, advice, warns=is_wasted)

    def last_point(self) -> Point:
        return self._evaluate(self._to_use(self.snapshot()))[0]

    def _to_use(self, snapshot: Snapshot) -> Array:
        return self.updater.average() if self._is_averaged else snapshot.x

    def _logged(self, point: Point) -> Point:
        self._last, self._next_log = point, self._timetable.next_log(point.k)
        return point

    def _evaluate(self, x: Array) -> tuple[Point, Array | None]:
        """Return the live point, and its gradient, which is still the user's own array."""
        f, g = self._objective.value(x)
        if g is None and self._needs_gradient:
            raise ValueError(
                f"{self._needs_gradient} needs the full gradient, but fun returned (f, None)"
            )
        if not math.isfinite(f) and self._objective.fun is not None:
            raise Unsound(f"fun returned f = {f}")
        size = math.nan if g is None else norm(g)
        if g is not None and not math.isfinite(size):
            raise Unsound("fun returned a gradient with NaN or infinity")
        if self._region is not None:
            f += self._region.penalty(x)
            size = size if g is None else norm(quiet().run(self._region.projected, g, x))
        return self._point(x, f, size), g

    def _point(self, x: Array, f: float, size: float) -> Point:
        k = self.updater.k
        epoch = k * self._options.batchsize / self._objective.N
        return Point(k, x, f, size, epoch, epoch)
