"""The iteration, and the proof that it has converged."""

import enum
import math

import numpy as np

from finitesum.arrays import Array, dot
from finitesum.solvers.newton import probes
from finitesum.solvers.newton.curvature import Curvature, Diagonal
from finitesum.solvers.newton.directions import Memory
from finitesum.solvers.newton.oracle import Iterate, Oracle, Trial
from finitesum.solvers.newton.plans import Plan, room_at
from finitesum.stepping.region import Region

#: Iterations in a row without a visible fall in f after which the method is idle.
_PATIENCE = 5
#: How often a lower point may turn up where the gradient sees none.
_MOST_ESCAPES = 8


class Verdict(enum.Enum):
    """Why the iteration ends."""

    CONVERGED = enum.auto()
    STUCK = enum.auto()  # no step is lower
    MISLED = enum.auto()  # f falls again and again where the gradient says that it cannot


class Descent:
    """Quasi-Newton steps from `start`. `values` lists f, l1 included, at each iterate."""

    #: Both are there from the first step on.
    plan: Plan
    _curvature: Curvature

    def __init__(
        self, oracle: Oracle, region: Region | None, start: Iterate, ftol: float, first_f: float
    ) -> None:
        self._oracle, self._region, self._ftol = oracle, region, ftol
        self.at, self._room, self._x0 = start, room_at(start, region), start.x
        self.values = [self._objective(start)]
        self._first_f = self.values[0] if math.isnan(first_f) else first_f
        self._memory = Memory()
        self._has_begun = False
        self._age = 0  # the steps taken with this curvature
        self._progress = 0.0  # the last fall in f, over the one before
        self._has_asked = False  # for a proof at this point
        self._escapes, self._second_chances = 0, 3

    def step(self) -> Verdict | None:
        """Move to a lower point, or give a verdict, or both."""
        if not self._has_begun or self._oracle.is_outdated(self.at, self._age, self._progress):
            self._refresh()
        is_idle = self._is_idle()
        while True:
            is_close = self._plan_and_judge(is_idle)
            f, tolerance = self.values[-1], self._tolerance()
            trial = self.plan.search(self._oracle, f) if is_close or not is_idle else None
            # The estimate counts only if one more step bears it out.
            if is_close and (trial is None or f - trial.f <= tolerance):
                return self._finish(trial, tolerance)
            if trial is not None:
                self._take(trial)
                return None
            if not self._improve_curvature():
                return self._give_up()
            if is_idle and self._second_chances:
                is_idle, self._second_chances = False, self._second_chances - 1

    def jump(self, x: Array) -> bool:
        """Move to x if f is lower there."""
        there = self._oracle.evaluate(x)
        if is_lower := self._objective(there) < self.values[-1]:
            self._move(there)
        return is_lower

    def is_at_rounding(self) -> bool:
        """Say whether f is so near zero that the rounding of x explains it."""
        return self._has_begun and abs(self.values[-1]) <= self._rounding() > 0

    def _plan_and_judge(self, is_idle: bool) -> bool:
        """Plan a step. Say whether its gap is within the tolerance, and can be believed."""
        while True:
            if self._age and self._room.left_out(self._curvature):
                self._refresh()
            self.plan = Plan(self.at, self._room, self._curvature, self._memory)
            gap, tolerance = self.plan.gap, self._tolerance()
            if gap > tolerance:
                return False
            if self._undamp():
                continue
            staleness = self._oracle.staleness(self.at, tolerance) if self._age else 1
            if self._curvature.is_sound and gap * staleness <= tolerance:
                return True
            if self._has_asked or not self._oracle.prepare_proof(self._ftol):
                return (is_idle or self._stands_still(tolerance)) and self._scales_agree(tolerance)
            self._refresh()
            self._has_asked = True

    def _tolerance(self) -> float:
        f = self.values[-1]
        return max(self._ftol * min(abs(f), self._first_f - f), self._rounding())

    def _rounding(self) -> float:
        """Return the least change in f that its rounding, and that of x, lets show."""
        eps, x = self._oracle.eps, self.at.x
        sizes = x * x + np.square(1e-4 * self._x0)  # x0 gives a scale to a minimum at zero
        return 4 * eps * (abs(self.values[-1]) + eps * dot(self._curvature.diagonal, sizes))

    def _fall_over(self, steps: int) -> float:
        return self.values[-1 - steps] - self.values[-1] if len(self.values) > steps else math.inf

    def _is_idle(self) -> bool:
        return self._fall_over(_PATIENCE) <= 4 * self._oracle.eps * abs(self.values[-1])

    def _stands_still(self, tolerance: float) -> bool:
        """Say whether f has hardly moved for a good part of the run: the next best proof."""
        return max(self._fall_over(max(3, len(self.values) // 6)), 30 * self.plan.gap) <= tolerance

    def _scales_agree(self, tolerance: float) -> bool:
        """Make sure that no coordinate only looks converged because of its units."""
        scales = None if self._curvature.is_sound else self._oracle.scales(self.at)
        slope = self._room.slope
        if scales is None or dot(slope, scales.solve(slope, None)) / 2 <= tolerance:
            return True
        self._curvature = scales
        return False

    def _refresh(self) -> None:
        tolerance = self._tolerance() if self._has_begun else 0.0
        slope, movable, _ = self._room
        self._curvature = self._oracle.curvature(self.at, movable, slope, tolerance)
        self._has_begun, self._age = True, 0
        if not isinstance(self._curvature, Diagonal):
            self._memory.pairs.clear()

    def _undamp(self) -> bool:
        """Drop the damping, which shrinks the estimate of the gap. Say whether there was any."""
        damping, self._oracle.damping = self._oracle.damping, 0.0
        if damping and self._oracle.is_trusted:  # then it is part of the curvature
            self._refresh()
        return damping > 0

    def _improve_curvature(self) -> bool:
        """After a failed search, change something. Return False if all has been tried."""
        is_diagonal = isinstance(self._curvature, Diagonal)
        if self._oracle.try_harder() or (self._age and not is_diagonal):
            self._refresh()
            return True
        if (was_damped := self._undamp()) or not is_diagonal:
            return was_damped
        scales = self._oracle.scales(self.at) or self._curvature
        is_new = scales is not self._curvature or bool(self._memory.pairs)
        self._curvature = scales
        self._memory.pairs.clear()
        return is_new

    def _take(self, trial: Trial) -> None:
        before, last_fall = self.at, self._fall_over(1)
        self._move(trial.complete(self.plan.point(trial.t)))
        if self._curvature.learns:
            self._memory.add(self.at.x - before.x, self.at.g - before.g)
        if 0 < last_fall < math.inf:
            self._progress = self._fall_over(1) / last_fall
        self._oracle.adapt(trial.t, self._age, self._progress)

    def _move(self, to: Iterate) -> None:
        self.at, self._room = to, room_at(to, self._region)
        self.values.append(self._objective(to))
        self._age, self._has_asked = self._age + 1, False

    def _objective(self, at: Iterate) -> float:
        return at.f if self._region is None else at.f + self._region.penalty(at.x)

    def _finish(self, trial: Trial | None, tolerance: float) -> Verdict | None:
        if not self._oracle.is_trusted and self._escape(tolerance):
            return None if self._escapes <= _MOST_ESCAPES else Verdict.MISLED
        if trial is not None and trial.t < 10:  # a longer one follows rounding errors
            self._take(trial)
        return Verdict.CONVERGED

    def _give_up(self) -> Verdict | None:
        """No step is lower. That is convergence if f is too noisy to show the gap."""
        tolerance = max(self._noise(), self._tolerance())
        if self.plan.gap <= tolerance and self._scales_agree(tolerance):
            return self._finish(None, tolerance)
        return Verdict.STUCK

    def _noise(self) -> float:
        return 10 * probes.noise(self._oracle, self.at, self.plan.d, self._region)

    def _escape(self, tolerance: float) -> bool:
        """Move to a lower point that the gradient does not point to, if one is found."""
        f, least, free = self.values[-1], tolerance, self.plan.free
        fall = self.values[0] - f
        for x in probes.neighbours(self.at, self._x0, self._curvature, free, tolerance, fall):
            there = probes.near(self._oracle, x, self._region)
            gain = f - self._objective(there)
            is_lower = least < gain < math.inf and np.isfinite(there.g).all()
            if is_lower and gain > (least := max(least, self._noise())):
                self._move(there)
                self._refresh()
                self._escapes += 1
                return True
        return False
