"""Inexact proximal Newton: minimise a quadratic model, search along the step, and test."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from finitesum.inputs.arrays import Array, dot
from finitesum.newton.line_search import Trial, search
from finitesum.stepping.region import Region, distances_to_walls

IMPRECISE = "Precision ran out before the minimum was certain"


class Iterate:
    """A flat float64 x, with f and its gradient. `l1` is in neither."""

    def __init__(self, x: Array, f: float, g: Array) -> None:
        self.x, self.f, self.g = x, f, g

    def slope(self, d: Array) -> float:
        """Return the slope of f along the step d that led here, or that starts here."""
        return dot(self.g, d)


class Step(NamedTuple):
    """The minimiser of the model. It is exact if the model had the true Hessian, and was solved."""

    target: Array
    is_exact: bool


class Verdict(NamedTuple):
    """Why the iteration ends."""

    is_minimum: bool
    cause: str = ""
    advice: str = ""


class Smooth[P: Iterate](ABC):
    """What the iteration asks of f. It answers, and `Descent` decides."""

    #: A step is long enough once the slope along it is down to this share.
    line_accuracy: float
    #: After a step of this `size` or less, the next may be the last, so it is worked out exactly.
    near: float
    #: Iterations in a row without progress after which precision has run out.
    patience: int
    region: Region | None

    @property
    @abstractmethod
    def passes(self) -> float:
        """The passes over the data so far."""

    @abstractmethod
    def evaluate(self, x: Array, origin: P | None = None) -> P:
        """Evaluate x, which is a trial if there is an origin."""

    @abstractmethod
    def step(self, at: P, exactly: bool) -> Step:
        """Minimise the model at this point, with `l1` and within the bounds."""

    @abstractmethod
    def size(self, at: P, end: P) -> float:
        """Return the size of the last step, which leads to `end`, over what counts as none."""

    @abstractmethod
    def noise(self, at: P) -> float:
        """Return the change in f that rounding can explain."""

    @abstractmethod
    def obstacle(self, at: P, end: P) -> Verdict | None:
        """Return why going on is pointless, if the last step shows that."""

    @abstractmethod
    def why_stuck(self, at: P, end: P) -> Verdict:
        """Explain why exact steps make no progress."""

    def between(self, at: P, end: P, t: float, x: Array) -> P:
        """Evaluate the trial x, which lies the share t of the way to `end`."""
        return self.evaluate(x, at)

    def total(self, at: P) -> float:
        """Return f with `l1`."""
        return at.f if self.region is None else at.f + self.region.penalty(at.x)


class Descent[P: Iterate]:
    """The iteration. `at` is its latest point."""

    def __init__(self, smooth: Smooth[P], start: P, is_near: bool = False) -> None:
        self.smooth, self.at = smooth, start
        self._is_near, self._idle = is_near, 0
        self._least_f, self._least_slope = smooth.total(start), np.inf

    def iterate(self) -> Verdict | None:
        """Take a step, or give a verdict, or both."""
        smooth, at = self.smooth, self.at
        exactly = self._is_near or self._idle > 0
        step = smooth.step(at, exactly)
        end = smooth.evaluate(step.target, at)
        size, noise = smooth.size(at, end), smooth.noise(at)
        if step.is_exact and size <= 1:  # the one test
            self.at = end if smooth.total(end) <= smooth.total(at) + noise else at
            return Verdict(True)
        if verdict := smooth.obstacle(at, end):
            return verdict
        self.at, slope, is_found = self._search(end, noise)
        self._is_near = size <= smooth.near

        # One huge term can hide a fall in f, but the slopes along the steps still shrink.
        f = smooth.total(self.at)
        gains = f < self._least_f - noise or (self.at is not at and slope < self._least_slope / 2)
        self._least_f, self._least_slope = min(self._least_f, f), min(self._least_slope, slope)
        self._idle = 0 if gains and is_found else self._idle + 1
        is_stuck = self._idle > smooth.patience or (exactly and self.at is at)
        return smooth.why_stuck(at, end) if is_stuck else None

    def complete(self, most_iterations: int) -> Verdict | None:
        """Iterate until there is a verdict."""
        return next(filter(None, (self.iterate() for _ in range(most_iterations))), None)

    def _search(self, end: P, noise: float) -> tuple[P, float, bool]:
        """Return the next point on the line to `end`, the first slope, and if the point is good."""
        smooth, at, region = self.smooth, self.at, self.smooth.region
        d = end.x - at.x

        def trial(t: float, point: P) -> Trial:
            slope = point.slope(d)
            if region is not None:
                slope += region.penalty_slope(point.x, d, is_leaving=t == 0)
            return Trial(t, smooth.total(point), slope, point)

        def along(t: float) -> Trial:
            x = at.x + t * d
            if region is not None:
                region.clip(x)
            return trial(t, smooth.between(at, end, t, x))

        def longest() -> float:
            if region is None:
                return np.inf
            box = region.smooth_box(-d, np.where(end.x == 0, at.x, end.x))
            return 1 + float(distances_to_walls(end.x, d, *box).min())

        start = trial(0.0, at)
        found, is_good = search(along, start, trial(1.0, end), longest, smooth.line_accuracy, noise)
        return found.point, abs(start.slope), is_good
