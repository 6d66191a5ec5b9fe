"""From a gradient and curvature to a step: L-BFGS's corrections, and steps within a box."""

from collections import deque

import numpy as np

from finitesum.arrays import Array
from finitesum.solvers.newton.curvature import Curvature, Diagonal

_PAIRS = 15
_MOST_ROUNDS = 50


class Memory:
    """The latest steps s and the changes y in the gradient, which correct the curvature."""

    def __init__(self) -> None:
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_PAIRS)

    def add(self, s: Array, y: Array) -> None:
        """Note a step, unless f bent the wrong way along it."""
        if (bend := float(s @ y)) > 0:
            self.pairs.append((s, y, bend))

    def solve(self, curvature: Curvature, g: Array, free: Array | None) -> Array:
        """Return the corrected ``H⁻¹ g``, by the two-loop recursion of L-BFGS."""
        pairs = list(self.pairs)
        if free is not None:
            masked = ((s * free, y * free) for s, y, _ in pairs)
            pairs = [(s, y, bend) for s, y in masked if (bend := float(s @ y)) > 0]
        if not pairs:
            return curvature.solve(g, free)
        q, weights = g.copy(), []
        for s, y, bend in reversed(pairs):
            weights.append(s @ q / bend)
            q -= weights[-1] * y
        d = curvature.solve(q, free)
        if isinstance(curvature, Diagonal):
            _, y, bend = pairs[-1]
            d *= bend / (y @ curvature.solve(y, free))
        for (s, y, bend), weight in zip(pairs, reversed(weights), strict=True):
            d += (weight - y @ d / bend) * s
        return d


def longest_step(d: Array, low: Array, high: Array) -> float:
    """Return the largest t for which ``low <= t d <= high``."""
    return float(np.where(d == 0, np.inf, np.where(d > 0, high, low) / d).min())


def projected(d: Array, g: Array, low: Array, high: Array) -> Array:
    """Clip a step to a box, after shortening it until the clipped step still leads downhill."""
    for _ in range(60):
        step = np.clip(d, low, high)
        if g @ step <= 0.1 * (g @ d):
            break
        d = d / 2
    return step


def minimum_in_box(
    curvature: Curvature, g: Array, low: Array, high: Array, movable: Array
) -> Array:
    """Minimise ``g @ d + d @ H @ d / 2`` for ``low <= d <= high``, by active sets."""
    places = movable.nonzero()[0]
    d, slope, free, value = np.zeros(g.size), g, movable, 0.0
    for _ in range(_MOST_ROUNDS):
        step = -curvature.solve(slope, free)
        blocked = free & (((d <= low) & (step < 0)) | ((d >= high) & (step > 0)))
        if blocked.any():
            free = free & ~blocked
            continue
        reach = longest_step(step[places], (low - d)[places], (high - d)[places])
        # The model falls up to the first wall, and may go on falling along the clipped path.
        lengths = np.ones(1) if reach >= 1 else (reach * (1 + 1e-12)) ** np.linspace(1, 0, 6)
        trials = np.zeros((len(lengths), g.size))
        moved = d[places] + lengths[:, None] * step[places]
        trials[:, places] = np.clip(moved, low[places], high[places])
        bent = curvature.times(trials)
        values = np.vecdot(trials[:, places], g[places] + bent[:, places] / 2)
        best = np.argmin(values)
        d, slope, gain, value = trials[best], g + bent[best], value - values[best], values[best]
        inside = movable & (d > low) & (d < high)
        if reach >= 1:
            pulled_in = movable & (((d <= low) & (slope < 0)) | ((d >= high) & (slope > 0)))
            if not (pulled_in & ~free).any() or gain <= -0.03 * value:
                break
            inside |= pulled_in
        free = inside
    return d
