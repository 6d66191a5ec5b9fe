"""Where x may go: the one home of bounds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from finitesum.arrays import Array, check_shape, quiet, real_array

Limit = float | Array


def checked_bounds(name: str, value: Any) -> tuple[Limit, Limit]:
    """Return ``(lower, upper)``, each a float or a read-only float64 array."""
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
        a, c = (-np.inf if low is None else float(low) for low in (a, c))
        b, d = (np.inf if high is None else float(high) for high in (b, d))
    except (TypeError, ValueError):
        return False
    # Nobody fixes every coordinate, and with b == c both readings agree.
    return bool(a <= b and c <= d and (a < b or c < d) and b != c)


def _limit(side: object, open_end: float, demand: str) -> Limit:
    array = real_array(open_end if side is None else side, demand)
    if array.size == 1:
        return float(array.item())
    # In this order, since asking a broadcast view whether it is writeable can warn.
    if not array.flags.owndata or array.flags.writeable or array.dtype != np.float64:
        array = array.astype(np.float64)
        array.flags.writeable = False  # so that copies of the options can share it
    return array


class Region(NamedTuple):
    """Bounds in x's dtype, each either 0-d or of x's shape."""

    lower: Array
    upper: Array

    def part(self, select: Callable[[Array], Array]) -> "Region":
        """Return the region of the coordinates that `select` takes from an array like x."""
        return Region(*(select(array) if array.ndim else array for array in self))

    def clip(self, x: Array) -> None:
        """Move x into the box, in place."""
        np.maximum(x, self.lower, out=x)
        np.minimum(x, self.upper, out=x)

    def projected(self, g: Array, x: Array) -> Array:
        """Return the part of the gradient that the box lets x follow."""
        return np.asarray(np.minimum(np.maximum(g, x - self.upper), x - self.lower))


def region_of(x: Array, bounds: object) -> Region | None:
    """Fit a user's bounds to x. Return None if there are none."""
    if bounds is None:
        return None
    low, high = checked_bounds("bounds", bounds)
    lower, upper = quiet().run(_inward, low, x, 1), quiet().run(_inward, high, x, -1)
    if np.any((lower > upper) | (lower == np.inf) | (upper == -np.inf)):
        raise ValueError(f"bounds leave no finite {x.dtype} value between lower and upper")
    return Region(lower, upper)


def _inward(limit: Limit, x: Array, sign: int) -> Array:
    """Round a limit to x's dtype towards the inside, so that the limit as written holds."""
    exact = np.asarray(limit)
    if exact.ndim:
        check_shape(exact.shape, x.shape, "an array in bounds")
        exact = np.ascontiguousarray(exact.reshape(x.shape))
    nearest = exact.astype(x.dtype)
    outside = nearest < exact if sign > 0 else nearest > exact
    return np.where(outside, np.nextafter(nearest, x.dtype.type(sign * np.inf)), nearest)
