"""Bounds and l1, which are one mechanism.

Around each coordinate lies an interval that is within the bounds, and on which the l1 penalty is
linear. A method is given the slope on that interval, and its step is clipped to it.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from finitesum.inputs.arrays import Array, frozen, quiet, real_array, shaped
from finitesum.inputs.structure import is_structure, plain
from finitesum.settings import fitted_weights

Limit = float | Array


def checked_bounds(name: str, value: Any) -> Any:
    """Return ``(lower, upper)``, or a copy of bounds that only x's structure can explain."""
    parts = value if type(value) in (tuple, list) else ()
    skips_some = type(value) is list and {tuple, type(None)} <= set(map(type, parts))
    if skips_some or any(map(is_structure, parts or [value])):
        return plain(name, value)
    return _for_array(name, value)


def _for_array(name: str, value: Any) -> tuple[Limit, Limit]:
    """Read bounds as ``(lower, upper)`` or else as SciPy's pairs, and refuse what could be both."""
    if hasattr(value, "lb") and hasattr(value, "ub"):  # scipy.optimize.Bounds, without importing it
        value = np.asanyarray(value.lb), np.asanyarray(value.ub)
    if any(isinstance(part, Mapping) for part in (value if isinstance(value, tuple) else [value])):
        raise TypeError(f"{name} must hold numbers, since x is an array and not a structure")
    pairs = _unzipped(value)
    try:
        sides = _sides(name, value)
    except TypeError, ValueError:
        if pairs is None:
            raise
        return _sides(name, pairs)
    # Nobody fixes every coordinate, so such pairs are no rival reading.
    is_rival = pairs is not None and (pairs[0] <= pairs[1]).all() and (pairs[0] < pairs[1]).any()
    if is_rival and not all(map(np.array_equal, sides, pairs or (), strict=False)):
        raise ValueError(
            f"{name} could be (lower, upper) or SciPy's list of pairs; got {value!r:.60}. Write "
            "(np.array(lower), np.array(upper)) or scipy.optimize.Bounds(lower, upper), where "
            "lower holds the least value of each coordinate."
        )
    return sides


def _unzipped(value: Any) -> tuple[Array, Array] | None:
    """Return the sides of one (low, high) for each coordinate, if the value has that form."""
    if isinstance(value, tuple) and all(isinstance(side, np.ndarray) for side in value):
        return None
    try:
        ends = [(-np.inf if a is None else a, np.inf if b is None else b) for a, b in value]
        lower, upper = real_array([[np.squeeze(end) for end in pair] for pair in ends], "").T
    except TypeError, ValueError:
        return None
    return (lower, upper) if lower.ndim == 1 else None


def _sides(name: str, value: Any) -> tuple[Limit, Limit]:
    demand = f"{name} must be a tuple (lower, upper) of numbers or arrays, or as SciPy takes them"
    try:
        low, high = value
    except TypeError, ValueError:
        raise ValueError(f"{demand}; got {value!r:.60}") from None
    lower, upper = _limit(low, -np.inf, demand), _limit(high, np.inf, demand)
    if np.isnan(lower).any() or np.isnan(upper).any():
        raise ValueError(f"{name} must not hold NaN; use infinity for an open side")
    if np.ndim(lower) and np.ndim(upper) and np.size(lower) != np.size(upper):
        raise ValueError(f"{name} have unequal shapes, {np.shape(lower)} and {np.shape(upper)}")
    if (np.ravel(lower) > np.ravel(upper)).any():
        raise ValueError(f"{name} are crossed: lower must not exceed upper")
    return lower, upper


def _limit(side: object, open_end: float, demand: str) -> Limit:
    return frozen(open_end if side is None else side, demand)


class Region(NamedTuple):
    """The bounds and the weights of l1, in x's dtype. Each is 0-d or has x's shape."""

    lower: Array
    upper: Array
    l1: Array | None

    def part(self, select: Callable[[Array], Array]) -> Region:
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
    l1 = fitted_weights("l1", l1, x) if type(l1) is not float or l1 else None
    l1 = l1.astype(x.dtype) if l1 is not None and l1.any() else None
    if bounds is None and l1 is None:
        return None
    low, high = (-np.inf, np.inf) if bounds is None else _for_array("bounds", bounds)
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
