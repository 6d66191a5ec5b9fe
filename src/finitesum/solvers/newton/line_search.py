"""Finding a step along a line at which f is lower and its slope is small."""

import math
from collections.abc import Callable

from finitesum.solvers.newton.oracle import Trial

_MOST_TRIALS = 30


def search(
    line: Callable[[float], Trial], start: Trial, longest: float, accuracy: float, noise: float
) -> Trial | None:
    """Return a step of at most `longest` that meets the strong Wolfe conditions, or the best seen.

    Where f changes by less than `noise`, the slope decides. Return None if no step is lower.
    """
    low, high, best, t = start, None, None, min(1.0, longest)
    for _ in range(_MOST_TRIALS):
        trial, before = line(t), low
        fall = start.f - trial.f
        is_lower = fall >= -1e-4 * t * start.slope - noise and trial.f <= low.f + noise
        if not (is_lower and math.isfinite(trial.f + trial.slope)):
            high = trial
        elif abs(trial.slope) <= -accuracy * start.slope or (t >= longest and trial.slope < 0):
            return trial
        else:
            low, high = (trial, high) if trial.slope < 0 else (low, trial)
            best = trial if fall > noise and trial.f < (best or start).f else best
        if high is None:
            t = min(_extrapolated(before, low), longest)
        elif (high.t - low.t) * -start.slope <= noise or high.t - low.t <= 1e-3 * high.t:
            break
        else:
            t = _interpolated(low, high)
    return best


def _extrapolated(a: Trial, b: Trial) -> float:
    """Return where the slope would reach zero, within reason."""
    rise = b.slope - a.slope
    t = b.t - b.slope * (b.t - a.t) / rise if rise > 0 else math.inf
    return min(max(t, 1.1 * b.t), (4 if rise > -0.01 * a.slope else 30) * b.t)


def _interpolated(a: Trial, b: Trial) -> float:
    """Return the minimum of the cubic through two trials, kept away from both."""
    width, share = b.t - a.t, 0.05
    if math.isfinite(b.f + b.slope):
        excess = (b.f - a.f) / width / -a.slope + 1  # over the tangent, in units of the first slope
        end = b.slope / -a.slope + 1
        square, cube = 3 * excess - end, end - 2 * excess
        root = square + math.sqrt(max(square * square + 3 * cube, 0))
        share = 1 / root if root > 0 else 0.5
        if excess > 10:  # f grows faster than any cubic, so trust only a parabola
            share = min(share, max(0.5 / excess, 0.01))
    return a.t + width * min(max(share, 0.01), 0.9)
