"""One step: which coordinates may move, in which direction, and how far."""

import math
from typing import NamedTuple

import numpy as np

from finitesum.arrays import Array, dot
from finitesum.solvers.newton.curvature import Curvature
from finitesum.solvers.newton.directions import Memory, longest_step, minimum_in_box, projected
from finitesum.solvers.newton.line_search import search
from finitesum.solvers.newton.oracle import Iterate, Oracle, Trial
from finitesum.stepping.region import Region

#: Along collinear columns a longer step would only magnify rounding errors.
_LONGEST_STEP = 1e4


class Room(NamedTuple):
    """The box around x in which the objective is smooth. Without a region it is everywhere."""

    slope: Array  # the gradient with l1's share, and zero where x is held
    movable: Array | None = None
    box: tuple[Array, Array] | None = None

    def left_out(self, curvature: Curvature) -> int:
        """Count the movable coordinates that the curvature does not know of."""
        if self.movable is None or curvature.covered is None:
            return 0
        return int(np.count_nonzero(self.movable & ~curvature.covered))


def room_at(at: Iterate, region: Region | None) -> Room:
    """Return the room that bounds and l1 leave for the next step."""
    if region is None:
        return Room(at.g)
    x, slope = at.x, region.slope(at.g, at.x)
    low, high = region.smooth_box(slope, x)
    slope = np.where(((x <= low) & (slope > 0)) | ((x >= high) & (slope < 0)), 0, slope)
    return Room(slope, (slope != 0) | ((low < x) & (x < high)), (low, high))


class Plan:
    """A quasi-Newton step d within the room, and the estimate `gap` of f - f*."""

    def __init__(self, at: Iterate, room: Room, curvature: Curvature, memory: Memory) -> None:
        self._at, self._curvature = at, curvature
        self.slope, self.free, self._box = room
        if self.free is not None and curvature.covered is not None:
            self.free = self.free & curvature.covered
        self.d = -memory.solve(curvature, self.slope, self.free)
        # Each coordinate that is left out has less to gain than those that were taken.
        gap = -dot(self.slope, self.d) / 2 * (1 + room.left_out(curvature))
        self.gap = gap if 0 <= gap < math.inf else math.inf
        self._longest = math.inf
        if self._box is not None and self.free is not None:
            low, high = (side - at.x for side in self._box)
            if longest_step(self.d, low, high) < 1:
                if curvature.times is None:
                    self.d = projected(self.d, self.slope, low, high)
                else:
                    self.d = minimum_in_box(curvature, self.slope, low, high, self.free)
            self._longest = max(1, longest_step(self.d, low, high))

    def point(self, t: float) -> Array:
        """Return x after t times the step. One that reaches a wall lands exactly on it."""
        x, step = self._at.x, t * self.d
        if self._box is None:
            return x + step
        low, high = self._box
        return np.where(step <= low - x, low, np.where(step >= high - x, high, x + step))

    def search(self, oracle: Oracle, f: float) -> Trial | None:
        """Return a good length of the step, if any is lower. f, here and there, includes l1."""
        at, slope = self._at, dot(self.slope, self.d)
        if not -math.inf < slope < 0:
            return None
        smooth = oracle.line(at, self.d, self.point)
        l1, l1_slope = f - at.f, 0.0 if self._box is None else dot(self.slope - at.g, self.d)

        def line(t: float) -> Trial:
            trial = smooth(t)
            return Trial(t, trial.f + l1 + t * l1_slope, trial.slope + l1_slope, trial.complete)

        noise, longest = 4 * oracle.eps * abs(f), self._longest
        if oracle.is_trusted:  # a linear model, whose scores are rounded too
            squared_scores = dot(self._curvature.diagonal, at.x**2)
            noise += oracle.eps * math.sqrt(abs(f) * squared_scores / oracle.N)
            longest = min(longest, _LONGEST_STEP)
        return search(line, Trial(0.0, f, slope), longest, oracle.line_accuracy, noise)
