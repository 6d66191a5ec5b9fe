"""Huber's default delta, which follows the scale of the fit's own residuals."""

from typing import Any

import numpy as np

from finitesum.data.dataset import Samples
from finitesum.inputs.arrays import Array
from finitesum.losses import HuberLoss
from finitesum.newton.descent import Descent
from finitesum.newton.linear import LinearFit

#: Huber's 1.345 keeps 95% of least squares' efficiency on normal noise, whose median size is
#: 0.6745 standard deviations.
_FACTOR = 1.345 / 0.6744897501960817
#: The median is of at most so many rows, evenly spaced.
_MOST_ROWS = 1 << 20
#: If most rows fit exactly, delta would vanish. It stops at this share of b's own scale.
_LEAST = 1e-8
_MOST_FITS, _MOST_ITERATIONS, _TOLERANCE = 60, 200, 1e-8


def robust_delta(data: Any, mu: float) -> float:
    """Return the delta that is 1.345 times the scale of the residuals of its own fit."""
    N, columns = data.matrix.shape
    x = np.zeros(columns + data.intercept)

    def residuals(x: Array) -> tuple[Array, Array]:
        parts = data.total(_residuals, x, N // _MOST_ROWS + 1)
        return np.concatenate(parts[0]), np.concatenate(parts[1])

    b, weights = residuals(x)
    spread = np.abs(b - _median(b, weights))
    is_off = (spread > 0) & (weights > 0)
    if not is_off.any():
        return float(np.abs(b).max()) or 1.0
    delta = _FACTOR * (_median(spread, weights) or _median(spread[is_off], weights[is_off]))
    if 2 * x.size > np.count_nonzero(weights):  # a fit could zero the median, whatever the noise
        return delta
    least, last = _LEAST * delta, None
    for _ in range(_MOST_FITS):
        fit = LinearFit(data, HuberLoss(delta), mu, None, _TOLERANCE)
        descent = Descent(fit, fit.evaluate(x))
        with np.errstate(all="ignore"):
            descent.complete(_MOST_ITERATIONS)
        x = descent.at.x
        r, weights = residuals(x)
        gap = max(_FACTOR * _median(np.abs(r), weights), least) - delta
        if abs(gap) <= _TOLERANCE * delta:
            break
        # The gap is piecewise linear in delta, so a secant step often lands on its zero.
        slope = (gap - last[1]) / (delta - last[0]) if last else -1
        last, step = (delta, gap), gap / -slope if slope < 0 else gap
        delta = max(delta + step, (delta + gap) / 10, least)
    return float(delta)


def _residuals(samples: Samples, x: Array, every: int) -> tuple[list[Array], list[Array]]:
    some = slice(-samples.start % every, None, every)
    r = samples.targets - samples.scores(x)
    return [r[some]], [samples.weighted(np.ones(len(r)))[some]]


def _median(values: Array, weights: Array) -> float:
    """Return the median of the values, each repeated by its weight."""
    if weights.min() == weights.max():
        return float(np.median(values))
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    middle = np.searchsorted(shares, [0.5 - 1e-12, 0.5 + 1e-12])  # two values, if it is a tie
    return float(values[order[middle]].mean())
