"""Finding a point on a line at which f is no higher and its slope is small.

These are Hager and Zhang's approximate Wolfe conditions (2005). They rest on the slope, so they
still work where rounding, or one huge term, hides the change in f.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

_MOST_TRIALS = 40
#: A step grows by a factor within these limits, until the minimum is bracketed.
_GROWTH = 1.1, 10.0
#: The next trial lies within these shares of the bracket.
_SHARES = 0.01, 0.9
#: The share of the fall that the first slope predicts which must come true (Armijo's condition).
_SUFFICIENT = 1e-4


class Trial(NamedTuple):
    """f and its slope at the step length t."""

    t: float
    f: float
    slope: float
    point: Any = None


def search(
    along: Callable[[float], Trial],
    start: Trial,
    full: Trial,
    longest: Callable[[], float],
    accuracy: float,
    noise: float,
) -> tuple[Trial, bool]:
    """Return a trial whose slope is within `accuracy` of the first, and True, or the best seen.

    `full` is the trial at t = 1, and changes in f within `noise` mean nothing.
    """
    if not start.slope < 0:  # at a saddle, or the slope is all rounding
        return (full, True) if full.f <= start.f + noise else (start, False)
    low, high, trial = start, None, full
    for _ in range(_MOST_TRIALS):
        ceiling = min(start.f + _SUFFICIENT * trial.t * start.slope, low.f) + noise
        is_lower, before = -math.inf < trial.f <= ceiling and math.isfinite(trial.slope), low
        if is_lower and abs(trial.slope) <= -accuracy * start.slope:
            return trial, True
        low, high = (trial, high) if is_lower and trial.slope < 0 else (low, trial)
        if high is None:
            if (t := min(_extrapolated(before, low), longest())) <= low.t:
                return low, True
        elif high.t - low.t <= _SHARES[0] ** 2 * high.t or _is_invisible(start, low, high, noise):
            break
        else:
            t = _interpolated(low, high, noise)
        trial = along(t)
    sound = [seen for seen in (low, trial, full) if math.isfinite(seen.f + seen.slope)]
    return min(sound, key=lambda seen: seen.f), False


def _is_invisible(start: Trial, low: Trial, high: Trial, noise: float) -> bool:
    """Say whether f cannot show a fall within the bracket, and the slopes promise no minimum."""
    return high.slope < 0 and (high.t - low.t) * -start.slope <= noise


def _extrapolated(a: Trial, b: Trial) -> float:
    """Return where the slope would reach zero, within the limits of growth."""
    rise = b.slope - a.slope
    t = b.t - b.slope * (b.t - a.t) / rise if rise > 0 else math.inf
    return min(max(t, _GROWTH[0] * b.t), _GROWTH[1] * b.t)


def _interpolated(a: Trial, b: Trial, noise: float) -> float:
    """Return the minimum of the cubic through two trials, or of the parabola of their slopes."""
    if not math.isfinite(b.f + b.slope):  # the edge of f's domain may be at any scale
        return math.sqrt(a.t) * math.sqrt(b.t) if a.t else b.t * min(_SHARES[0], b.t)
    width, end = b.t - a.t, b.slope / -a.slope + 1  # in units of the first slope, above its tangent
    excess = (b.f - a.f) / width / -a.slope + 1 if abs(b.f - a.f) > noise else end / 2
    square, cube = 3 * excess - end, end - 2 * excess
    root = square + math.sqrt(max(square * square + 3 * cube, 0))
    share = 1 / root if root > 0 else 0.5
    if excess > 1:  # f rose, perhaps faster than any cubic, so heed the parabola too
        share = math.sqrt(share * min(share, 0.5 / excess))
    return a.t + width * min(max(share, _SHARES[0]), _SHARES[1])
