"""The Newton method as a solver: each iteration is a logged point."""

import math

import numpy as np

from finitesum.arrays import Array, norm
from finitesum.objective import RANDOM_FUN, Objective
from finitesum.options.table import NewtonOptions
from finitesum.problems.linear_model import LinearModel
from finitesum.record import Point, RunState, Status
from finitesum.solvers.base import Ending, Solver, Unsound
from finitesum.solvers.newton import probes
from finitesum.solvers.newton.descent import Descent, Verdict
from finitesum.solvers.newton.linear import Linear
from finitesum.solvers.newton.oracle import Oracle
from finitesum.solvers.newton.own import OwnFunctions
from finitesum.solvers.newton.streamed import Streamed
from finitesum.stepping.region import Region, region_of
from finitesum.stepping.updater import Snapshot

#: Growth of x, and fall of f, beyond which f is taken to have no minimum.
_FAR = 1e50


def _oracle_for(
    objective: Objective, x: Array, region: Region | None, rng: np.random.Generator
) -> Oracle:
    """Use a ready-made problem's data and loss, if `fun` is still what they make it."""
    model = getattr(objective.fun, "__self__", None)
    if isinstance(model, LinearModel) and model.gives(objective.fun, x) and not objective.hessian:
        kind = Streamed if model.data.is_streamed else Linear
        return kind(model.data.in_float64(), model.loss, model.mu, region, rng)
    return OwnFunctions(objective, x, region, rng)


class Newton(Solver):
    """It works in float64 whatever x0 is, and silences overflow at the points that it tries."""

    def __init__(self, start: RunState, options: NewtonOptions, objective: Objective) -> None:
        self._options, self._objective, self._start = options, objective, start
        self._k, self._like = start.snapshot.k, start.snapshot.x
        self._last = start.last if start.log.size else None
        region = region_of(self._like, options.bounds, options.l1)
        self._region = region and region.flat()
        rng = np.random.default_rng([start.setup.seed, self._k])
        self._oracle = _oracle_for(objective, self._like, self._region, rng)
        self._oracle.passes = start.last.passes
        self._descent: Descent | None = None
        self._ending: Ending | None = None
        self._kept = start.snapshot
        self._reach = 0.0  # the size of x after the first step

    @property
    def k(self) -> int:
        return self._k

    def advance(self, deadline: float) -> None:
        with np.errstate(all="ignore"):
            descent = self._descent or self._begin()
            count = len(descent.values)
            has_jumped = self._k == 0 and self._jump_to_rough_minimum(descent)
            self._ending = self._judge(descent, None if has_jumped else descent.step())
        self._k += len(descent.values) - count

    def is_due_to_log(self) -> bool:
        return self._last is None or self._last.k < self._k

    def is_torn(self) -> bool:
        return True  # there is nothing to keep between logged points

    def log(self) -> tuple[Point, Snapshot]:
        with np.errstate(all="ignore"):
            descent = self._descent or self._begin()
            at, f = descent.at, descent.values[-1]
            size = norm(at.g if self._region is None else self._region.projected(at.g, at.x))
        exact = at.x.reshape(self._like.shape)
        x, passes = exact.astype(self._like.dtype, copy=False), self._oracle.passes
        # A step that the slope shows to be downhill can still raise f by its rounding.
        f = min(f, self._last.f) if self._last else f
        self._last = Point(self._k, x, f, size, passes, passes)
        self._kept = Snapshot(self._k, x, {} if x is exact else {"x_in_float64": exact})
        return self._last, self._kept

    def snapshot(self) -> Snapshot:
        return self._kept

    def ending(self) -> Ending | None:
        if self._ending or self._k < self._options.maxit:
            return self._ending
        advice = "To go on, pass the result as x0 and raise maxit."
        return Ending(Status.MAXIT, f"Ran out of iterations at maxit={self._k}", advice, True)

    def last_point(self) -> Point:
        assert self._last is not None
        return self._last

    def _begin(self) -> Descent:
        x = self._kept.state.get("x_in_float64", self._like)
        at = self._oracle.evaluate(x.astype(np.float64).ravel())
        if not math.isfinite(at.f):
            raise Unsound(f"fun returned f = {at.f}")
        if not np.isfinite(at.g).all():
            raise Unsound("fun returned a gradient with NaN or infinity")
        self._descent = Descent(
            self._oracle, self._region, at, self._options.ftol, self._start.first_f
        )
        return self._descent

    def _jump_to_rough_minimum(self, descent: Descent) -> bool:
        """From zero, go first to a guess or, on tall data, to a rough minimum of a sample."""
        if descent.at.x.any():
            return False
        guess = self._oracle.guess()
        if (smaller := self._oracle.smaller()) is None:
            return guess is not None and descent.jump(guess)
        start = smaller.evaluate(descent.at.x if guess is None else guess)
        rough = Descent(smaller, self._region, start, 0, math.nan)
        for _ in range(12):
            if rough.step() or rough.values[-2] - rough.values[-1] < 3e-3 * abs(rough.values[-1]):
                break
        self._oracle.passes += smaller.passes * smaller.N / self._objective.N
        return descent.jump(rough.at.x)

    def _judge(self, descent: Descent, verdict: Verdict | None) -> Ending | None:
        at, oracle = descent.at, self._oracle
        is_suspect = len(descent.values) <= 2 or verdict in (Verdict.STUCK, Verdict.MISLED)
        if is_suspect and not oracle.is_trusted and self._is_random(descent):
            return Ending(Status.STALLED, "Cannot compare values of f", RANDOM_FUN, True)
        if oracle.is_separated(at) and (self._region is None or self._region.is_open_along(at.x)):
            cause = "There is no finite minimum, since the classes are separable"
            return Ending(Status.STALLED, cause, "Give mu a value above 0.", True)
        if self._runs_away(descent):
            cause = "There seems to be no finite minimum, since f goes on falling as x grows"
            advice = "f may be unbounded below, or the classes separable: add a penalty or bounds."
            return Ending(Status.STALLED, cause, advice, True)
        if verdict is Verdict.CONVERGED:
            return Ending(
                Status.CONVERGED,
                f"Converged to f = {descent.values[-1]:.12g}. The estimate of f - f* is within "
                "ftol, or too small for rounding to show",
            )
        if verdict is Verdict.MISLED:
            return Ending(Status.STALLED, "Stalled", probes.MISMATCH, True)
        if verdict is Verdict.STUCK:
            advice = probes.why_stuck(oracle, at, descent.plan.d, self._region)
            return Ending(Status.STALLED, "Stalled, since no step lowers f", advice, True)
        return None

    def _is_random(self, descent: Descent) -> bool:
        x = descent.at.x.astype(self._like.dtype).reshape(self._like.shape)
        return self._objective.is_random(x, descent.at.f, descent.values[0])

    def _runs_away(self, descent: Descent) -> bool:
        size, values = float(np.abs(descent.at.x).max()), descent.values
        self._reach = self._reach or size
        first, f = max(abs(values[0]), 1), values[-1]
        if size > _FAR * max(np.abs(self._like).max(), 1) or f < -_FAR * first:
            return True
        if f < -1e9 * first and len(values) > 100:  # and it is not slowing down
            return values[-51] - f > (values[-101] - values[-51]) / 2
        has_vanished = 0 <= f < abs(values[0]) / _FAR and not descent.is_at_rounding()
        return has_vanished and size > 10 * self._reach
