"""A linear model as the Newton method sees it. It is judged by its scores, and not by f.

One huge term can hide the rest of f, and one huge row the rest of the curvature. But a step that
is still needed moves some score.
"""

import math
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array, dot
from finitesum.losses import Loss
from finitesum.newton import separation
from finitesum.newton.descent import IMPRECISE, Smooth, Step, Verdict
from finitesum.newton.directions import Directions
from finitesum.newton.factor import EPS
from finitesum.newton.hessian import Hessian
from finitesum.newton.point import ROUNDING, Scored
from finitesum.newton.preconditioners import Matrix
from finitesum.newton.quadratic import negligible_slope
from finitesum.newton.sums import Design
from finitesum.stepping.region import Region

#: After a step that moves the scores by less than this, the next may be the last.
_NEAR = 0.03
#: Rounding excuses a step only if it is within these shares of a unit and of a typical score.
_EXCUSED = 0.1, 1e-6
#: With `l1`, the working set takes in at least so many coordinates at a time, or else doubles.
#: It has the second share of columns to spare.
_NEWCOMERS, _SPARE = 100, 0.4
#: A close search saves iterations. But once a step promises less than the next number, rows may
#: be running off, and only whole Newton steps leave the other rows at their limits.
_LINE_ACCURACY, _ALMOST_STILL = (0.1, 0.4), 1e-6


class LinearFit(Smooth[Scored]):
    """``mean(loss(A @ x)) + mu |x|²``. x is flat, with all of one class's coordinates together."""

    patience = 30

    def __init__(
        self, data: Any, loss: Loss, mu: float, region: Region | None, ftol: float, seed: int = 0
    ) -> None:
        self.data, self.loss, self.mu, self.seed = data, loss, mu, seed
        self.design = Design(data, loss, mu)
        self.shape, self._is_far, self._may_be_last = self.design.shape, False, False
        self._directions = Directions(self.design, seed)
        self.ftol, self._tolerance = ftol, 10 * math.sqrt(ftol)  # f is quadratic in the scores
        self.near = (
            math.inf if loss.is_quadratic and region is None else _NEAR / (self._tolerance or EPS)
        )
        #: The columns' names, for messages.
        self.names: list[Any] | None = None
        self._first_f = math.nan
        # Of the last step: its Hessian, the scores' rounding, what could move, and what it lost.
        self.hessian: Hessian
        self._rounding = 0.0
        self._movable: Any = None
        self._columns: Any = None
        self._lost = np.zeros(self.shape)
        self.set_region(region)

    def set_region(self, region: Region | None) -> None:
        """Take other bounds or another `l1`, and keep what is known of the Hessian."""
        self.region, is_free = region, np.ones(self.shape, bool)
        self._directions.has_walls = region is not None
        #: A step along which rows may run off, where rounding allows no proof either way.
        self._doubt: Array | None = None
        if region is not None:
            is_free = region.is_unconstrained(is_free.size).reshape(self.shape)
        if self.loss.scores:
            self.design.is_shift_free = np.asarray(is_free.all(0))

    @property
    def passes(self) -> float:
        return self.design.passes

    def evaluate(self, x: Array, origin: Scored | None = None) -> Scored:
        # A streamed pass brings the next matrix along, unless the next step is unlikely to need it:
        # zero gives way to a better start, and an exact step is usually the last.
        matrix = not origin if self.loss.is_quadratic else x.any() and not self._may_be_last
        matrix = matrix and self.data.is_streamed and self._directions.is_matrix_cheap()
        at = Scored(self.design, x, origin, not (origin and self._is_far), bool(matrix))
        self._is_far = self._may_be_last = False
        self._first_f = at.f if math.isnan(self._first_f) else self._first_f
        return at

    def between(self, at: Scored, end: Scored, t: float, x: Array) -> Scored:
        # The scores at t carry 1 - t times the rounding of those at 0, which must not grow.
        if t > 2 or self.data.is_streamed or "g" in vars(end) or not end.move < math.inf:
            return self.evaluate(x, at)
        return Scored(self.design, x, at, gradient=False, line=(t, end))

    def constant_hessian(self, at: Scored, fits: int) -> Matrix | None:
        """Return the Hessian of least squares as a matrix, if so many fits would pay for it."""
        if not self.loss.is_quadratic:
            return None
        return self._directions.buy_whole(Hessian(at.sums), at.gram, fits)

    def step(self, at: Scored, exactly: bool) -> Step:
        directions, self._may_be_last = self._directions, exactly
        self._is_far = not (exactly or self.data.is_streamed) and at.move > at.unit
        directions.note(at.move)
        columns, self._movable = self._working_set(at)
        hessian = self.hessian = Hessian(at.sums, columns)
        own: Any = slice(None)
        if columns is not None:
            own = np.arange(at.x.size).reshape(self.shape)[..., columns].ravel()
        walls = self.region and (self.region.part(lambda array: array[own]), self._movable[own])
        unit = max(at.unit, EPS * at.typical_score) if exactly else None
        known, target = at.gram if columns is None else None, at.x.copy()
        target[own], is_exact, self._lost = directions.find(
            hessian, at.x[own], at.g[own], walls, unit, known
        )
        self._rounding = _score_rounding((directions.matrix or self).hessian, at.x)
        if self.loss.is_quadratic and directions.matrix and directions.matrix.is_whole:
            self.near = math.inf  # the model is f itself
        if self.design.is_shift_free is not None:
            w = target.reshape(self.shape)
            w -= self.design.is_shift_free * w.mean(0)
        self.line_accuracy = _LINE_ACCURACY[abs(dot(at.g, target - at.x)) < _ALMOST_STILL]
        return Step(target, is_exact)

    def _working_set(self, at: Scored) -> tuple[Array | None, Any]:
        """Return the columns that matter to this step, and a mask of what may move."""
        if (region := self.region) is None:
            return None, None
        if self._directions.can_afford_all_columns():
            return None, np.ones(at.x.size, bool)
        movable, pull = region.is_inside(at.x), np.abs(region.projected(at.g, at.x))
        (wanting,) = (~movable & (pull > 0)).nonzero()
        if len(wanting) > (most := max(_NEWCOMERS, int(movable.sum()))):
            wanting = wanting[np.argpartition(-pull[wanting], most)[:most]]
        movable[wanting] = True
        is_used = np.asarray(movable.reshape(-1, self.shape[-1]).any(0))
        is_used[-1] |= self.data.intercept or not is_used.any()
        # The last columns come with their copy and their matrix, so they serve while they can.
        last, count = self._columns, int(is_used.sum())
        if last is None or is_used[last].sum() < count or len(last) > 2 * count + _NEWCOMERS:
            if region.l1 is not None:  # the columns that are closest to moving will be next
                closeness = np.abs(at.g / region.l1).reshape(-1, self.shape[-1]).max(0)
                spare = min(int(count * _SPARE) + 1, len(closeness) - 1)
                closeness[is_used] = 0
                is_used[np.argpartition(-np.nan_to_num(closeness), spare)[:spare]] = True
            self._columns = np.flatnonzero(is_used if is_used.mean() <= 1 / 2 else is_used | True)
        if len(self._columns) == self.shape[-1]:
            return None, np.ones(at.x.size, bool)
        movable = np.zeros(self.shape, bool)
        movable[..., self._columns] = True
        return self._columns, movable.ravel()

    def size(self, at: Scored, end: Scored) -> float:
        region = self.region
        excused = _EXCUSED[0] * end.unit + _EXCUSED[1] * end.typical_score
        allowed = max(self._tolerance * end.unit, min(self._rounding, excused))
        size = float(end.excess / np.float64(allowed)) if end.excess else 0.0
        if self.mu:  # where the scores are blind, x must settle too
            d = (end.x - at.x).reshape(self.shape)
            gain = dot(d, self.design.ridge * d)
            size = max(size, math.sqrt(gain / (self.ftol * abs(end.f) + self.noise(at) or 1)))
        # The step is not the exact one if a coordinate outside the working set wants to move.
        if size <= 1 and region:
            is_pulled = np.abs(region.projected(end.g, end.x)) > negligible_slope(region)
            size = 2.0 if (is_pulled & ~self._movable).any() else size
        return size if self._doubt is None else math.inf

    def noise(self, at: Scored) -> float:
        return ROUNDING * abs(self.total(at)) + self._rounding * at.unit

    def obstacle(self, at: Scored, end: Scored) -> Verdict | None:
        if not self.loss.has_link:
            return None
        # Either f is on its way to zero, or it stands still while the steps go on moving scores.
        is_vanishing = at.f < separation.ALMOST_ZERO * self._first_f and not self.loss.has_log_link
        if is_vanishing and (verdict := self._runs_off(at.x, strictly=True)):
            return verdict
        d = end.x - at.x
        slope = dot(at.g, d) + (self.region.penalty_slope(at.x, d, True) if self.region else 0)
        # Soon after their slope sinks below the rounding, the steps lose sight of such rows.
        still = separation.STILL + self._rounding
        if end.move > separation.MOVING and abs(slope) <= still:
            is_running = end.move > separation.RUNNING
            if is_running and _score_rounding(self.hessian, at.x) > separation.BLURRED:
                self._doubt = d
            return self._runs_off(d / end.move, strictly=False)
        return None

    def _runs_off(self, d: Array, strictly: bool) -> Verdict | None:
        d = d if self.region is None else d * self.region.is_open_along(d)
        d = d.reshape(self.shape) * (self.design.ridge == 0)
        if not d.any():
            return None
        self.design.passes += 1
        ray = separation.endless_descent(self.data, self.loss, d, strictly)
        return None if ray is None else separation.no_minimum(self.loss, self._named(ray))

    def _named(self, d: Array) -> list[str]:
        names = self.names or range(self.data.matrix.shape[1])
        columns = np.flatnonzero(d.reshape(-1, self.shape[-1]).any(0))
        return [f"column {names[j]!r}" if j < len(names) else "the intercept" for j in columns]

    def why_stuck(self, at: Scored, end: Scored) -> Verdict:
        advice = "Centre or drop columns that are almost collinear, and look for huge values."
        d = end.x - at.x if separation.MOVING < end.move < math.inf else self._doubt
        d = self._lost if self._lost.any() else d
        if self.loss.has_link and d is not None:
            part = separation.main_part(self.data, d.reshape(self.shape))
            names = separation.listing(self._named(part))
            advice += (
                f" Or there is no finite minimum, and {names} run off: give mu a value above 0."
            )
        return Verdict(False, IMPRECISE, advice)


def _score_rounding(hessian: Hessian, x: Array) -> float:
    """Return the rounding of a typical score, among the rows that have curvature."""
    (diagonal, mean), w = hessian.moments(), x.reshape(hessian.design.shape)
    w = w if hessian.columns is None else w[..., hessian.columns]
    return ROUNDING * math.sqrt(dot(diagonal, w * w) / mean) if mean else 0.0
