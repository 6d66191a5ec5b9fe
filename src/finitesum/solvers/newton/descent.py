"""The iteration, and the proof that it has converged."""

import enum
import math
from typing import NamedTuple

import numpy as np

from finitesum.arrays import Array, dot
from finitesum.solvers.newton import probes
from finitesum.solvers.newton.curvature import Curvature, Diagonal
from finitesum.solvers.newton.directions import Memory, longest_step, minimum_in_box, projected
from finitesum.solvers.newton.line_search import search
from finitesum.solvers.newton.oracle import Iterate, Oracle, Trial
from finitesum.stepping.region import Region

#: Along collinear columns a longer step would only magnify rounding errors.
_LONGEST_STEP = 1e4
#: Iterations in a row without a visible fall in f after which the method is stuck.
_PATIENCE = 5


class Verdict(enum.Enum):
    """Why the iteration ends."""

    CONVERGED = enum.auto()
    STUCK = enum.auto()  # no step is lower
    MISLED = enum.auto()  # f falls again and again where the gradient says that it cannot


class Plan(NamedTuple):
    """A step d from x, within the box in which the objective is smooth."""

    slope: Array  # the gradient with l1's share, and zero where x is held
    free: Array | None
    box: tuple[Array, Array] | None
    d: Array
    gap: float  # the estimate of f - f*


class Descent:
    """Quasi-Newton steps from `start`. `values` lists f, l1 included, at each iterate."""

    def __init__(
        self, oracle: Oracle, region: Region | None, start: Iterate, ftol: float, first_f: float
    ) -> None:
        self._oracle, self._region, self._ftol = oracle, region, ftol
        self.at, self._x0 = start, start.x
        self.values = [self._objective(start)]
        self._first_f = self.values[0] if math.isnan(first_f) else first_f
        self._curvature: Curvature | None = None
        self._memory = Memory()
        self._age, self._progress, self._escapes = 0, 0.0, 0
        self._has_asked = False  # for a proof at this point
        self._second_chances = 3
        self.plan: Plan | None = None

    def step(self) -> Verdict | None:
        """Move to a lower point, or give a verdict, or both."""
        oracle = self._oracle
        if self._curvature is None or oracle.is_outdated(self.at, self._age, self._progress):
            self._refresh()
        is_stuck = self._is_idle()
        while True:
            self.plan = plan = self._plan()
            tolerance = self.tolerance()
            is_close = plan.gap <= tolerance
            if is_close and self._undamp():
                continue
            if is_close and not self._is_sound(plan, tolerance):
                if not self._has_asked and oracle.prepare_proof(self._ftol):
                    self._refresh()
                    self._has_asked = True
                    continue
                is_close = (is_stuck or self._stands_still(plan, tolerance)) and self._scales_agree(
                    plan, tolerance
                )
            trial = None if is_stuck and not is_close else self._search(plan)
            if is_close and (trial is None or self.values[-1] - trial.f <= tolerance):
                return self._finish(plan, trial, tolerance)
            if trial is not None:
                self._take(plan, trial)
                return None
            if oracle.try_harder() or (self._age and not isinstance(self._curvature, Diagonal)):
                self._refresh()
            elif not self._undamp() and not self._rescale():
                return self._give_up(plan)
            if is_stuck and self._second_chances:
                is_stuck, self._second_chances = False, self._second_chances - 1

    def jump(self, x: Array) -> bool:
        """Move to x if f is lower there."""
        there = self._oracle.evaluate(x)
        if is_lower := self._objective(there) < self.values[-1]:
            self._move(there)
        return is_lower

    def tolerance(self) -> float:
        """Return the gap at which the run has converged."""
        f = self.values[-1]
        return max(self._ftol * min(abs(f), self._first_f - f), self._rounding())

    def is_at_rounding(self) -> bool:
        """Say whether f is so near zero that the rounding of x explains it."""
        return self._curvature is not None and abs(self.values[-1]) <= self._rounding() > 0

    def _rounding(self) -> float:
        """Return the least change in f that its rounding, and that of x, lets show."""
        assert self._curvature is not None
        eps, x = self._oracle.eps, self.at.x
        sizes = x * x + np.square(1e-4 * self._x0)  # x0 gives a scale to a minimum at zero
        return 4 * eps * (abs(self.values[-1]) + eps * dot(self._curvature.diagonal, sizes))

    def _is_idle(self) -> bool:
        values = self.values[-1 - _PATIENCE :]
        return len(values) > _PATIENCE and values[0] - values[-1] <= 4 * self._oracle.eps * abs(
            values[0]
        )

    def _undamp(self) -> bool:
        """Drop the damping, which shrinks the estimate of the gap. Say whether there was any."""
        damping, self._oracle.damping = self._oracle.damping, 0.0
        if damping and self._oracle.is_trusted:  # then it is part of the curvature
            self._refresh()
        return damping > 0

    def _is_sound(self, plan: Plan, tolerance: float) -> bool:
        """Say whether the curvature is good enough to show that the gap is within the tolerance."""
        assert self._curvature is not None
        staleness = self._oracle.staleness(self.at, tolerance) if self._age else 1
        return self._curvature.is_sound and plan.gap * staleness <= tolerance

    def _stands_still(self, plan: Plan, tolerance: float) -> bool:
        """Say whether f has hardly moved for a good part of the run: the next best proof."""
        span = max(3, len(self.values) // 6)
        is_still = len(self.values) > span and self.values[-1 - span] - self.values[-1] <= tolerance
        return is_still and 30 * plan.gap <= tolerance

    def _scales_agree(self, plan: Plan, tolerance: float) -> bool:
        """Make sure that no coordinate only looks converged because of its units."""
        assert self._curvature is not None
        scales = None if self._curvature.is_sound else self._oracle.scales(self.at)
        if scales is None or plan.slope @ scales.solve(plan.slope, None) / 2 <= tolerance:
            return True
        self._curvature = scales
        return False

    def _rescale(self) -> bool:
        """Go on with measured scales and no memory. Say whether that changes anything."""
        if not isinstance(self._curvature, Diagonal):
            return False
        scales = self._oracle.scales(self.at) or self._curvature
        is_new = scales is not self._curvature or bool(self._memory.pairs)
        self._curvature = scales
        self._memory.pairs.clear()
        return is_new

    def _refresh(self) -> None:
        slope, movable, _ = self._constraints()
        tolerance = self.tolerance() if self._curvature else 0.0
        self._curvature = self._oracle.curvature(self.at, movable, slope, tolerance)
        self._age = 0
        if not isinstance(self._curvature, Diagonal):
            self._memory.pairs.clear()

    def _constraints(self) -> tuple[Array, Array | None, tuple[Array, Array] | None]:
        x, g = self.at.x, self.at.g
        if self._region is None:
            return g, None, None
        slope = self._region.slope(g, x)
        low, high = self._region.smooth_box(slope, x)
        slope = np.where(((x <= low) & (slope > 0)) | ((x >= high) & (slope < 0)), 0, slope)
        return slope, (slope != 0) | ((low < x) & (x < high)), (low, high)

    def _plan(self) -> Plan:
        slope, free, box = self._constraints()
        assert self._curvature is not None
        left_out = self._left_out(free)
        if left_out and self._age:
            self._refresh()
            left_out = self._left_out(free)
        curvature = self._curvature
        if free is not None and curvature.covered is not None:
            free = free & curvature.covered
        d = -self._memory.solve(curvature, slope, free)
        gap = -dot(slope, d) / 2 * (1 + left_out)  # each has less to gain than those taken
        if not 0 <= gap < math.inf:
            gap = math.inf
        if box is not None and free is not None:
            low, high = box[0] - self.at.x, box[1] - self.at.x
            if longest_step(d, low, high) < 1:
                if curvature.times is None:
                    d = projected(d, slope, low, high)
                else:
                    d = minimum_in_box(curvature, slope, low, high, free)
        return Plan(slope, free, box, d, gap)

    def _left_out(self, movable: Array | None) -> int:
        covered = self._curvature.covered if self._curvature else None
        return 0 if movable is None or covered is None else int((movable & ~covered).sum())

    def _search(self, plan: Plan) -> Trial | None:
        """Return a step along the plan, with l1 included in its f."""
        at, d, f = self.at, plan.d, self.values[-1]
        slope = dot(plan.slope, d)
        if not -math.inf < slope < 0:
            return None
        longest = _LONGEST_STEP if self._oracle.is_trusted else math.inf
        if plan.box is not None:
            longest = min(longest, max(1, longest_step(d, plan.box[0] - at.x, plan.box[1] - at.x)))
        smooth = self._oracle.line(at, d, lambda t: self._moved(plan, t))
        l1, l1_slope = f - at.f, dot(plan.slope - at.g, d) if self._region else 0.0

        def line(t: float) -> Trial:
            trial = smooth(t)
            return Trial(t, trial.f + l1 + t * l1_slope, trial.slope + l1_slope, trial.complete)

        noise = 4 * self._oracle.eps * abs(f)
        if self._oracle.is_trusted and self._curvature:  # the scores are rounded too
            noise += self._oracle.eps * math.sqrt(
                abs(f) * dot(self._curvature.diagonal, at.x**2) / self._oracle.N
            )
        return search(line, Trial(0.0, f, slope), longest, self._oracle.line_accuracy, noise)

    def _moved(self, plan: Plan, t: float) -> Array:
        x, step = self.at.x, t * plan.d
        if plan.box is None:
            return x + step
        low, high = plan.box  # a step that reaches a wall lands exactly on it
        return np.where(step <= low - x, low, np.where(step >= high - x, high, x + step))

    def _take(self, plan: Plan, trial: Trial) -> None:
        assert self._curvature is not None
        before, fall = self.at, self.values[-1] - trial.f
        self._move(trial.complete(self._moved(plan, trial.t)))
        if self._curvature.learns:
            self._memory.add(self.at.x - before.x, self.at.g - before.g)
        if len(self.values) > 2 and (earlier := self.values[-3] - self.values[-2]) > 0:
            self._progress = fall / earlier
        self._oracle.adapt(trial.t, self._age, self._progress)

    def _move(self, to: Iterate) -> None:
        self.at = to
        self.values.append(self._objective(to))
        self._age, self._has_asked = self._age + 1, False

    def _objective(self, at: Iterate) -> float:
        return at.f if self._region is None else at.f + self._region.penalty(at.x)

    def _finish(self, plan: Plan, trial: Trial | None, tolerance: float) -> Verdict | None:
        if self._escapes_from(plan, tolerance):
            return None if self._escapes <= 8 else Verdict.MISLED
        if trial is not None and trial.t < 10:
            self._take(plan, trial)
        return Verdict.CONVERGED

    def _give_up(self, plan: Plan) -> Verdict | None:
        """No step is lower. That is convergence if f is too noisy to show the gap."""
        assert self._curvature is not None
        noise = probes.noise(self._oracle, self.at, plan.d, self._region)
        tolerance = max(10 * noise, self.tolerance())
        if plan.gap <= tolerance and self._scales_agree(plan, tolerance):
            return self._finish(plan, None, tolerance)
        return Verdict.STUCK

    def _escapes_from(self, plan: Plan, tolerance: float) -> bool:
        """Move to a lower point that the gradient does not point to, if one is found."""
        if self._oracle.is_trusted:
            return False
        assert self._curvature is not None
        f, least = self.values[-1], tolerance
        for x in probes.neighbours(
            self.at, self._x0, self._curvature, plan.free, tolerance, self.values[0] - f
        ):
            if self._region is not None:
                self._region.clip(x)
            fall = f - self._objective(there := self._oracle.try_at(x))
            if least < fall < math.inf and np.isfinite(there.g).all():
                least = max(least, 10 * probes.noise(self._oracle, self.at, plan.d, self._region))
                if fall > least:
                    self._move(there)
                    self._refresh()
                    self._escapes += 1
                    return True
        return False
