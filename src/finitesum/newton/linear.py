"""A linear model as the Newton method sees it. It is judged by its scores, and not by f.

One huge term can hide the rest of f, and one huge row the rest of the curvature. But a step that
is still needed moves some score.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.losses import Loss
from finitesum.newton import separation, sums
from finitesum.newton.descent import IMPRECISE, Descent, Iterate, Smooth, Step, Verdict
from finitesum.newton.directions import Directions
from finitesum.newton.factor import EPS
from finitesum.newton.hessian import Design, Hessian
from finitesum.newton.preconditioners import Matrix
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
#: A rough start comes from one row in so many, if that is enough for each column and in all. It
#: holds at most so many entries, and its iterations stop at this relative fall in f.
_THINNING, _ROWS_PER_COLUMN, _LEAST_ROWS, _MOST_ENTRIES, _ROUGH_FALL = 20, 50, 1000, 1 << 22, 0.01


class Found(NamedTuple):
    """What an evaluation found, beside f and the gradient."""

    sums: sums.Sums
    move: float  # the largest change of a score on the way here
    excess: float  # the same, less what the scores' own sizes excuse
    unit: float
    typical_score: float
    gram: Any  # the Hessian's sums, if they came with this pass


class LinearFit(Smooth):
    """``mean(loss(A @ x)) + mu |x|²``. x is flat, with all of one class's coordinates together."""

    patience = 30

    def __init__(
        self, data: Any, loss: Loss, mu: float, region: Region | None, ftol: float, seed: int = 0
    ) -> None:
        self.data, self.loss, self._mu, self._seed = data, loss, mu, seed
        N, columns = data.matrix.shape
        self.shape = (*loss.scores, columns + data.intercept)
        ridge = np.full(self.shape[-1], 2 * mu)
        ridge[columns:] = 0
        self._design = Design(N, self.shape, ridge, data.intercept, None)
        self._directions = Directions(data, loss, seed)
        self._ftol, self._tolerance = ftol, 10 * math.sqrt(ftol)  # f is quadratic in the scores
        self.near = (
            math.inf if loss.is_quadratic and region is None else _NEAR / (self._tolerance or EPS)
        )
        #: The columns' names, for messages.
        self.names: list[Any] | None = None
        self._first_f = math.nan
        # Of the last step: its Hessian, the coordinates that it could move, and any that it lost.
        self.hessian: Hessian
        self._movable: Any = None
        self._columns: Any = None
        self._copies: dict[int, Any] = {}
        self._lost = np.zeros(self.shape)
        self.set_region(region)

    def set_region(self, region: Region | None) -> None:
        """Take other bounds or another `l1`, and keep what is known of the Hessian."""
        self.region, is_free = region, np.ones(self.shape, bool)
        self._directions.has_walls = region is not None
        if region is not None:
            is_free = region.is_unconstrained(is_free.size).reshape(self.shape)
        if self.loss.scores:
            self._design = self._design._replace(is_shift_free=np.asarray(is_free.all(0)))

    def evaluate(self, x: Array, origin: Iterate | None = None) -> Iterate:
        self.passes += 1
        w, design, data = x.reshape(self.shape), self._design, self.data
        before: Any = None if origin is None else w - origin.x.reshape(self.shape)
        if origin is not None and not data.is_streamed:
            before = {start: chunk.scores for start, chunk in origin.kept.sums.chunks.items()}
        with_gram = data.is_streamed and self._directions.is_matrix_cheap(self.shape[-1])
        with_gram = with_gram and not (self.loss.is_quadratic and origin)
        reach = math.inf if origin is None else origin.kept.move
        at = sums.Sums(data, self.loss, w, partial(self.loss.curvature, reach=reach), self._copies)
        total, g, sizes, *gram = at.total(sums.evaluation, before, with_gram)
        moves, excesses, residuals, scores = zip(*sizes, strict=True)
        move = math.inf if origin is None else float(np.max(moves))
        unit = min(*residuals, self.loss.largest_unit)
        found = Found(
            at,
            move,
            float(np.max(excesses)),
            unit,
            min(scores) if min(scores) < math.inf else 0,
            gram,
        )
        pull = design.ridge * w
        f = float(total) / design.N + float(np.vdot(w, pull)) / 2
        self._first_f = f if math.isnan(self._first_f) else self._first_f
        return Iterate(x, f, np.ravel(g / design.N + pull), found)

    def start(self, at: Iterate) -> Iterate:
        """Return a better start than zero: the best constant or, on tall data, a sample's fit."""
        x = at.x.copy()
        if self.data.intercept and self.loss.has_log_link:  # Newton steps are slow to find it
            total, expected = at.kept.sums.total(sums.targets_and_rates)
            x[-1] = math.log(total / expected) if total > 0 else 0
        if self.region is not None:
            self.region.clip(x)
        N, columns = self._design.N, self.shape[-1]
        rows = min(N // _THINNING, _MOST_ENTRIES // columns)
        # A sample of sparse data would miss its rare features.
        is_tall = rows >= max(_ROWS_PER_COLUMN * columns, _LEAST_ROWS)
        if is_tall and not (self.data.matrix.is_sparse or self.loss.is_quadratic):
            idx = np.sort(np.random.default_rng(self._seed).integers(N, size=rows))
            small = LinearFit(
                self.data.subset(idx), self.loss, self._mu, self.region, _ROUGH_FALL**2
            )
            descent, fall = Descent(small, small.evaluate(x)), math.inf
            while fall > _ROUGH_FALL * abs(f := small.total(descent.at)):
                fall = 0 if descent.iterate() else f - small.total(descent.at)
            x, self.passes = descent.at.x, self.passes + small.passes * rows / N
        there = self.evaluate(x) if x.any() else at
        return there if self.total(there) < self.total(at) else at

    def constant_hessian(self, at: Iterate, fits: int) -> Matrix | None:
        """Return the Hessian of least squares as a matrix, if so many fits would pay for it."""
        if not self.loss.is_quadratic:
            return None
        return self._directions.buy_whole(Hessian(self._design, at.kept.sums), at.kept.gram, fits)

    def step(self, at: Iterate, exactly: bool) -> Step:
        directions, found = self._directions, at.kept
        if directions.matrix and not self.loss.is_quadratic:
            directions.matrix.drift += (
                found.move if self.loss.has_link else math.inf
            )  # Huber's jumps
        columns, self._movable = self._working_set(at)
        hessian = self.hessian = Hessian(self._design, found.sums, columns)
        own: Any = slice(None)
        if columns is not None:
            own = np.arange(at.x.size).reshape(self.shape)[..., columns].ravel()
        walls = self.region and (self.region.part(lambda array: array[own]), self._movable[own])
        unit = max(found.unit, EPS * found.typical_score) if exactly else None
        known, target = found.gram if columns is None else None, at.x.copy()
        target[own], is_exact = directions.find(hessian, at.x[own], at.g[own], walls, unit, known)
        self.passes += hessian.passes
        if self._design.is_shift_free is not None:
            w = target.reshape(self.shape)
            w -= self._design.is_shift_free * w.mean(0)
        self._lost = self._lost_directions(own)
        self.line_accuracy = _LINE_ACCURACY[abs(float(at.g @ (target - at.x))) < _ALMOST_STILL]
        return Step(target, is_exact and not self._lost.any())

    def _working_set(self, at: Iterate) -> tuple[Array | None, Any]:
        """Return the columns that matter to this step, and a mask of what may move."""
        if (region := self.region) is None:
            return None, None
        if self._directions.can_afford(self.shape[-1]):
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

    def _lost_directions(self, own: Any) -> Array:
        """Return what the step left out for lack of curvature, although it changes some scores."""
        null = self._directions.matrix.null if self._directions.matrix else None
        if null is None or null is self._directions.null:
            return np.zeros(self.shape)
        V = np.zeros((null.shape[1], *self.shape))
        V.reshape(len(V), -1)[:, own] = null.T
        self.passes += 1
        is_lost = separation.changes_scores(self.data, V)
        if self.region is None and not is_lost.any():
            self._directions.null = null
        return np.asarray(np.abs(V[is_lost]).sum(0))

    def size(self, at: Iterate, end: Iterate) -> float:
        found, region = end.kept, self.region
        excused = _EXCUSED[0] * found.unit + _EXCUSED[1] * found.typical_score
        allowed = max(self._tolerance * found.unit, min(self._score_rounding(at), excused))
        size = float(found.excess / np.float64(allowed)) if found.excess else 0.0
        if self._mu:  # where the scores are blind, x must settle too
            d = (end.x - at.x).reshape(self.shape)
            gain = float(np.vdot(d, self._design.ridge * d))
            size = max(size, math.sqrt(gain / (self._ftol * abs(end.f) + self.noise(at) or 1)))
        # The step is not the exact one if a coordinate outside the working set wants to move.
        if region is not None and region.projected(end.g, end.x)[~self._movable].any():
            return max(size, 2.0)
        return size

    def _score_rounding(self, at: Iterate) -> float:
        """Return the rounding of a typical score, among the rows that have curvature."""
        diagonal, mean = (self._directions.matrix or self).hessian.moments()
        w = at.x.reshape(self.shape)
        w = w if self.hessian.columns is None else w[..., self.hessian.columns]
        return sums.ROUNDING * math.sqrt(float(np.vdot(diagonal, w * w)) / mean) if mean else 0.0

    def noise(self, at: Iterate) -> float:
        return sums.ROUNDING * abs(self.total(at)) + self._score_rounding(at) * float(at.kept.unit)

    def obstacle(self, at: Iterate, end: Iterate) -> Verdict | None:
        if not self.loss.has_link:
            return None
        # Either f is on its way to zero, or it stands still while the steps go on moving scores.
        is_vanishing = at.f < separation.ALMOST_ZERO * self._first_f and not self.loss.has_log_link
        if is_vanishing and (verdict := self._runs_off(at.x, strictly=True)):
            return verdict
        d = end.x - at.x
        slope = float(at.g @ d) + (self.region.penalty_slope(at.x, d, True) if self.region else 0)
        if abs(slope) <= separation.STILL and end.kept.move > separation.MOVING:
            return self._runs_off(d / end.kept.move, strictly=False)
        return None

    def _runs_off(self, d: Array, strictly: bool) -> Verdict | None:
        d = d if self.region is None else d * self.region.is_open_along(d)
        d = d.reshape(self.shape) * (self._design.ridge == 0)
        if not d.any():
            return None
        self.passes += 1
        ray = separation.endless_descent(self.data, self.loss, d, strictly)
        return None if ray is None else separation.no_minimum(self.loss, self._named(ray))

    def _named(self, d: Array) -> list[str]:
        names = self.names or range(self.data.matrix.shape[1])
        columns = np.flatnonzero(d.reshape(-1, self.shape[-1]).any(0))
        return [f"column {names[j]!r}" if j < len(names) else "the intercept" for j in columns]

    def why_stuck(self, at: Iterate, end: Iterate) -> Verdict:
        advice = "Centre or drop columns that are almost collinear, and look for huge values."
        d = self._lost if self._lost.any() else (end.x - at.x).reshape(self.shape)
        is_moving = self._lost.any() or separation.MOVING < end.kept.move < math.inf
        if self.loss.has_link and is_moving:
            names = separation.listing(self._named(separation.main_part(self.data, d)))
            advice += (
                f" Or there is no finite minimum, and {names} run off: give mu a value above 0."
            )
        return Verdict(False, IMPRECISE, advice)
