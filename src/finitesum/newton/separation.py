"""Proving that a linear model has no finite minimum, by a direction along which no loss rises."""

from typing import Any

import numpy as np

from finitesum.data.dataset import Samples
from finitesum.inputs.arrays import Array
from finitesum.losses import Loss
from finitesum.newton.descent import Verdict
from finitesum.newton.sums import score_changes

#: The signs to look for such a direction. A step that promises less than the first, and yet moves
#: a score by the second, or an f that is down to this share of its first value.
STILL, MOVING, ALMOST_ZERO = 1e-12, 0.1, 1e-4
#: Rows that run off move by 1/2 or more in a step. If the scores' rounding is above the second
#: number, the proof can fail, so one step of the first size rules out success.
RUNNING, BLURRED = 0.45, 1e-5
#: A score counts as at rest if it moves by less than this share of its terms, and of the step.
_AT_REST = 1e-6
#: A step also holds what is left of the other columns' errors. These sizes are cut out in turn.
_CUTS = 1e-7, 1e-5, 1e-3
_ROUNDING = 1e-14
_LISTED = 8


def _column_sizes(data: Any) -> Array:
    return np.asarray(np.sqrt(data.total(_squares)[0] / data.matrix.shape[0]))


def _squares(samples: Samples) -> tuple[Array]:
    return (samples.rows.combined_squares(samples.weighted(np.ones(len(samples.targets)))),)


def main_part(data: Any, d: Array) -> Array:
    """Return d without the coordinates that hardly change the scores."""
    effects = np.abs(d) * _column_sizes(data)
    return np.asarray(d * (effects >= _CUTS[-1] * effects.max()))


def changes_scores(data: Any, V: Array) -> Array:
    """Say of each direction whether it changes the scores by more than rounding would."""
    squares, changes = data.total(_changes, V)
    terms = (V * V * squares).reshape(len(V), -1).sum(1)
    return np.asarray(changes > _CUTS[0] ** 2 * terms)


def _changes(samples: Samples, V: Array) -> tuple[Array, Array]:
    changes = score_changes(samples.rows, V)
    return *_squares(samples), samples.weighted(changes**2).reshape(len(V), -1).sum(1)


def endless_descent(data: Any, loss: Loss, d: Array, strictly: bool) -> Array | None:
    """Return the part of d along which f falls for ever, if any. It moves a score by about 1.

    `strictly` asks that every sample's loss falls along all of d.
    """
    if strictly:
        return d if max(data.total(_harm, loss, d, 0)[0]) < 0 else None
    effects = np.abs(d) * _column_sizes(data)
    for cut in _CUTS:
        ray = d * (effects > cut)
        harms, moves = data.total(_harm, loss, ray, _AT_REST)
        if max(harms) <= 0 and max(moves) > MOVING:
            return np.asarray(ray)
    return None


def _harm(samples: Samples, loss: Loss, d: Array, slack: float) -> tuple[list[float], list[float]]:
    """Return the largest move of a score that in the end raises its loss, and of any score."""
    counted: Any = True if samples.weights is None else samples.weights > 0
    change = samples.rows.times(d)
    harm = loss.harm(change, samples.targets)
    if slack:
        terms = np.sqrt(samples.rows.squared().times(d * d)).reshape(-1, len(harm)).max(0)
        harm -= slack * np.minimum(terms, 1) + _ROUNDING * terms
    move = np.ptp(change, 0) if loss.scores else np.abs(change)
    return [harm.max(where=counted, initial=-np.inf)], [move.max(where=counted, initial=0)]


def listing(names: list[str]) -> str:
    """Show the first few names."""
    return ", ".join(names[:_LISTED]) + f" and {len(names) - _LISTED} more" * (len(names) > _LISTED)


def no_minimum(loss: Loss, names: list[str]) -> Verdict:
    """Return the verdict on a fit in which these columns run off."""
    why = "the classes are separable, wholly or in part"
    why = "some rows that are all zero can be fitted apart" if loss.has_log_link else why
    cure = "Give mu a value above 0, or drop those columns."
    if names == ["the intercept"]:
        why = "b is all zero" if loss.has_log_link else "a class has no samples"
        cure = "mu does not act on the intercept: give bounds, or a column of ones and mu."
    cause = f"There is no finite minimum, since {why}. These run off: {listing(names)}"
    return Verdict(False, cause, cure)
