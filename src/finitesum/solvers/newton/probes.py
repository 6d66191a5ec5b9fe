"""Values of f near a point, which test what the gradient and the curvature say of it."""

import math
from collections.abc import Iterator

import numpy as np

from finitesum.arrays import Array
from finitesum.solvers.newton.curvature import Curvature
from finitesum.solvers.newton.oracle import Iterate, Oracle
from finitesum.stepping.region import Region

MISMATCH = "The gradient does not match f: test it with check_gradient."


def neighbours(
    at: Iterate, x0: Array, curvature: Curvature, free: Array | None, tolerance: float, fall: float
) -> Iterator[Array]:
    """Yield points at which f is no lower if `at` is a local minimum."""
    x, path = at.x, at.x - x0
    # A saddle or a maximum.
    if (d := curvature.downhill(free)) is not None:
        height = max(abs(at.f), tolerance) or 1.0
        for shrink in 0.1 ** np.arange(8):
            yield from (x + sign * shrink * math.sqrt(height) * d for sign in (1, -1))
    # Coordinates that mattered on the way here, and hardly do now: a plateau, or an inflection.
    weights = curvature.diagonal * path**2
    if curvature.is_sound and (flat := (path != 0) & (weights <= tolerance)).any():
        yield from (np.where(flat, x0 + path * 0.5**i, x) for i in range(1, 20))
    if curvature.is_sound and (weak := (path != 0) & (weights <= 1e-3 * fall)).any():
        yield x + 0.01 * weak * path
    # Coordinates of which the gradient knows nothing.
    if (dead := curvature.diagonal == 0).any():
        yield from (x + sign * 1e-3 * dead * np.maximum(np.abs(x), 1) for sign in (1, -1))
    # A wrong gradient, such as one with another penalty. Here f should rise by twice the tolerance.
    for pull in x, np.random.default_rng(0).standard_normal(x.size) * np.sqrt(curvature.diagonal):
        d = curvature.solve(pull, free)
        if 0 < (bend := float(d @ pull)) < math.inf:
            yield from (x + sign * math.sqrt(4 * tolerance / bend) * d for sign in (1, -1))


def near(oracle: Oracle, x: Array, region: Region | None) -> Iterate:
    """Evaluate x, or the nearest point within the bounds."""
    if region is not None:
        region.clip(x)
    return oracle.try_at(x)


def noise(oracle: Oracle, at: Iterate, d: Array, region: Region | None) -> float:
    """Measure how far rounding moves f."""
    rng, errors = np.random.default_rng(0), [0.0]
    for size in 2, 8, 32, 128:
        there = near(oracle, at.x * (1 + size * oracle.eps * rng.uniform(-1, 1, d.size)), region)
        errors.append(abs(there.f - at.f - (there.x - at.x) @ (there.g + at.g) / 2))
    # An f that is the difference of large numbers moves in jumps, which its last digits give away.
    values = {near(oracle, at.x + size * math.pi * d, region).f for size in (0.1, 1, 10, 1e2, 1e4)}
    if len(values := {f for f in values if math.isfinite(f) and f}) > 1:
        errors.append(min(map(_last_digit, values)))
    return max(error for error in errors if math.isfinite(error))


def _last_digit(value: float) -> float:
    numerator, denominator = value.as_integer_ratio()
    return (numerator & -numerator) / denominator


def why_stuck(oracle: Oracle, at: Iterate, d: Array, region: Region | None) -> str:
    """Name the likely reason why f does not fall along d, as the gradient says that it should."""
    if not oracle.is_trusted:
        for t in 1e-2, 1e-4, 1e-6, 1e-8:
            behind, ahead = (near(oracle, at.x + step * d, region) for step in (-t, t))
            if not math.isfinite(ahead.f):
                continue
            before, after = float(behind.g @ d), float(ahead.g @ d)
            claimed, found = (ahead.x - behind.x) @ (behind.g + ahead.g) / 2, ahead.f - behind.f
            if abs(after - before) <= 0.1 * abs(before):  # so the gradient is smooth here
                is_visible = abs(claimed) + abs(found) > 1e3 * oracle.eps * abs(at.f)
                if is_visible and abs(found - claimed) > 0.3 * abs(claimed):
                    return MISMATCH
                break
        else:
            if not math.isfinite(ahead.f):
                return "f is not finite just beyond x: give bounds that keep x where it is."
            return "f seems to have kinks: use l1 or bounds for them, or a smooth loss."
    return (
        "Rounding hides the way on, or f has kinks or a wrong gradient: try float64, centred and "
        "scaled columns, and check_gradient."
    )
