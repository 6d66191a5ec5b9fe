"""Bounds and l1, which are one mechanism.

Around each coordinate lies an interval that is within the bounds, and on which the l1 penalty is
linear. A method is given the slope on that interval, and its step is clipped to it.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from finitesum.arrays import Array, frozen, quiet, shaped
from finitesum.named import plain
from finitesum.settings import weights

Limit = float | Array


def checked_bounds(name: str, value: Any) -> Any:
    """Return ``(lower, upper)``, each a float or a read-only float64 array, or bounds by name."""
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    if isinstance(value, Mapping) or (is_pair and any(isinstance(v, Mapping) for v in value)):
        return plain(name, value)
    if hasattr(value, "lb") and hasattr(value, "ub"):  # scipy.optimize.Bounds, without importing it
        value = np.asanyarray(value.lb), np.asanyarray(value.ub)
    demand = f"{name} must be a tuple (lower, upper) of numbers or arrays, or a SciPy Bounds"
    if _could_be_pairs(value):
        raise ValueError(
            f"{name} could be (lower, upper) or SciPy's list of pairs; got {value!r:.60}. Write "
            "(np.array(lower), np.array(upper)) or scipy.optimize.Bounds(lower, upper), where "
            "lower holds the least value of each coordinate."
        )
    try:
        low, high = value
    except (TypeError, ValueError):
        raise ValueError(f"{demand}; got {value!r:.60}") from None
    lower, upper = _limit(low, -np.inf, demand), _limit(high, np.inf, demand)
    if np.isnan(lower).any() or np.isnan(upper).any():
        raise ValueError(f"{name} must not hold NaN; use infinity for an open side")
    if np.ndim(lower) and np.ndim(upper) and np.size(lower) != np.size(upper):
        raise ValueError(f"{name} have unequal shapes, {np.shape(lower)} and {np.shape(upper)}")
    if (np.ravel(lower) > np.ravel(upper)).any():
        raise ValueError(f"{name} are crossed: lower must not exceed upper")
    return lower, upper


def _could_be_pairs(value: Any) -> bool:
    """Say whether the value makes sense as one (low, high) per coordinate, with another meaning."""
    if isinstance(value, list) and any(isinstance(side, tuple) for side in value):
        return True
    if isinstance(value, tuple) and all(isinstance(side, np.ndarray) for side in value):
        return False
    try:
        (a, b), (c, d) = value
        if any(np.ndim(end) for end in (a, b, c, d)):
            return False
        a, c = (-np.inf if low is None else float(low) for low in (a, c))
        b, d = (np.inf if high is None else float(high) for high in (b, d))
    except (TypeError, ValueError):
        return False
    # Nobody fixes every coordinate, and with b == c both readings agree.
    return bool(a <= b and c <= d and (a < b or c < d) and b != c)


def _limit(side: object, open_end: float, demand: str) -> Limit:
    return frozen(open_end if side is None else side, demand)


class Region(NamedTuple):
    """The bounds and the weights of l1, in x's dtype. Each is 0-d or has x's shape."""

    lower: Array
    upper: Array
    l1: Array | None

    def part(self, select: Callable[[Array], Array]) -> "Region":
        """Return the region of the coordinates that `select` takes from an array like x."""
        return Region(*(a if a is None or not a.ndim else select(a) for a in self))  # type: ignore[arg-type]

    def clip(self, x: Array) -> None:
        """Move x within the bounds, in place."""
        np.maximum(x, self.lower, out=x)
        np.minimum(x, self.upper, out=x)

    def penalty(self, x: Array) -> float:
        """Return ``sum(l1 * |x|)``."""
        return 0.0 if self.l1 is None else float(np.sum(self.l1 * np.abs(x), dtype=np.float64))

    def slope(self, g: Array, x: Array) -> Array:
        """Return the smallest subgradient: ``g + l1 sign(x)``, and at zero g shrunk by l1."""
        if self.l1 is None:
            return g
        shrinkage = np.minimum(np.maximum(-g, -self.l1), self.l1)
        return np.asarray(g + np.where(x == 0, shrinkage, np.copysign(self.l1, x)))

    def smooth_box(self, slope: Array, x: Array) -> tuple[Array, Array]:
        """Return the interval of each coordinate. One that is zero may only follow its slope."""
        if self.l1 is None:
            return self.lower, self.upper
        side, is_smooth = np.where(x == 0, -slope, x), self.l1 == 0
        low = np.where((side < 0) | is_smooth, self.lower, np.maximum(self.lower, 0))
        return low, np.where((side > 0) | is_smooth, self.upper, np.minimum(self.upper, 0))

    def projected(self, g: Array, x: Array) -> Array:
        """Return the part of the slope that the bounds let x follow."""
        return np.asarray(np.minimum(np.maximum(self.slope(g, x), x - self.upper), x - self.lower))

    def is_unconstrained(self, size: int) -> Array:
        """Return a mask of the coordinates that have neither a bound nor l1."""
        is_open = (self.lower == -np.inf) & (self.upper == np.inf)
        return np.broadcast_to(is_open if self.l1 is None else is_open & (self.l1 == 0), size)

    def is_inside(self, x: Array) -> Array:
        """Return a mask of the coordinates that are neither on a bound nor at the kink of l1."""
        is_inside = (self.lower < x) & (x < self.upper)
        return is_inside if self.l1 is None else is_inside & ((x != 0) | (self.l1 == 0))

    def is_open_along(self, d: Array) -> Array:
        """Return a mask of the coordinates that can follow d for ever, with no bound or penalty."""
        is_open = np.isinf(np.where(d > 0, self.upper, self.lower))
        return np.asarray(is_open if self.l1 is None else is_open & (self.l1 == 0))

    def penalty_slope(self, x: Array, d: Array, is_leaving: bool) -> float:
        """Return the slope of the penalty along d, on leaving x or on arriving there."""
        if self.l1 is None:
            return 0.0
        at_kink = np.abs(d) if is_leaving else -np.abs(d)
        return float(np.sum(self.l1 * np.where(x == 0, at_kink, np.sign(x) * d)))


def distances_to_walls(x: Array, d: Array, low: Array, high: Array) -> Array:
    """Return for each coordinate the t at which ``x + t d`` leaves a box."""
    return np.where(d == 0, np.inf, (np.where(d > 0, high, low) - x) / d)


def region_of(x: Array, bounds: object, l1: Any) -> Region | None:
    """Fit a user's bounds and l1 to x. Return None if there are neither."""
    l1 = shaped(weights("l1", l1), x, "l1") if type(l1) is not float or l1 else None
    l1 = l1.astype(x.dtype) if l1 is not None and l1.any() else None
    if bounds is None and l1 is None:
        return None
    sides = (-np.inf, np.inf) if bounds is None else checked_bounds("bounds", bounds)
    low, high = (sides, sides) if isinstance(sides, Mapping) else sides
    lower, upper = quiet().run(_inward, low, x, 1), quiet().run(_inward, high, x, -1)
    if np.any((lower > upper) | (lower == np.inf) | (upper == -np.inf)):
        raise ValueError(f"bounds leave no finite {x.dtype} value between lower and upper")
    return Region(lower, upper, l1)


def _inward(limit: object, x: Array, sign: int) -> Array:
    """Round a limit to x's dtype towards the inside, so that the limit as written holds."""
    exact = shaped(limit, x, "an array in bounds")
    nearest = exact.astype(x.dtype)
    outside = nearest < exact if sign > 0 else nearest > exact
    return np.where(outside, np.nextafter(nearest, x.dtype.type(sign * np.inf)), nearest)
