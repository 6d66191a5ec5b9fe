"""`path`: the fits for many weights of `l1`, and their held-out losses."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from finitesum.data.dataset import Samples
from finitesum.display.reporters import progress_bar, say
from finitesum.errors import warn_caller
from finitesum.inputs.arrays import Array, real_array
from finitesum.inputs.checks import one_of, optional, switch, whole
from finitesum.losses import Loss
from finitesum.newton.walk import Walk
from finitesum.problems.linear_model import LinearModel
from finitesum.problems.models import Classifier
from finitesum.results.path import PenaltyPath
from finitesum.results.result import ConvergenceWarning

#: By default so many weights fall evenly in their logarithm, to this share of the first. With more
#: columns than rows they stop at the last share, below which a fit only follows the noise.
_WEIGHTS, _LEAST_SHARE, _LEAST_SHARE_IF_WIDE = 30, 1e-3, 1e-2


def path(
    problem: Any,
    l1: Any = None,
    folds: int | None = None,
    verbose: int = 0,
    *,
    progress: bool = False,
    rng: Any = 0,
) -> PenaltyPath:
    """Fit a ready-made problem for many weights of the L1 penalty, and cross-validate them.

    `l1` treats all columns alike, so scale them first. It leaves the intercept free.

    Parameters
    ----------
    problem : LeastSquares, Huber, Poisson, Tweedie, Logistic or Softmax
        What to fit.
    l1 : array_like, optional
        The weights, in any order. The default is 30 that go down from the least weight that gives
        all zeros, to 0.001 of it. With more columns than rows they stop at 0.01 of it.
    folds : int, optional
        Cross-validate over so many folds, which are stratified for classes.
    verbose : {0, 1}, default 0
        1 prints a line for each weight.
    progress : bool, default False
        Show a tqdm bar. It needs the extra ``progress``.
    rng : int or numpy.random.Generator, default 0
        The seed of the folds.

    Returns
    -------
    PenaltyPath
        With ``l1``, ``x`` and ``success``, and one entry in each for every weight. With folds, it
        also has the held-out ``loss``, its ``standard_error``, the ``best`` weight and ``x_best``.

    Warns
    -----
    ConvergenceWarning
        If any fit does not converge.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[1, 0], [0, 1]], [4, 1])
    >>> fs.path(p, l1=[2, 1, 0.25]).x.round(6).tolist()
    [[0.0, 0.0], [2.0, 0.0], [3.5, 0.5]]
    """
    if not (isinstance(p := problem, LinearModel) and p.is_plain()):
        raise TypeError(
            f"path takes a ready-made problem such as Logistic(A, b); got {type(p).__name__}. For "
            "your own functions, call minimize(problem, l1=weight, x0=last.x) for each weight."
        )
    weights, folds = optional(_checked_weights)("l1", l1), optional(whole(2))("folds", folds)
    one_of(0, 1, 2)("verbose", verbose)
    data = p.data.in_float64()
    splits = list(_splits(p, data, folds, rng)) if folds else []
    length = _WEIGHTS if weights is None else len(weights)
    count = length * (1 + len(splits))
    bar = progress_bar("path", "fit", count) if switch("progress", progress) else None
    failures = []

    def walked(data: Any, verbose: int = 0) -> tuple[Array, Array]:
        nonlocal weights
        penalized = p.penalized.T.astype(np.float64)
        walk = Walk(data, p.loss, p.mu, penalized.ravel(), p.names, length)
        if weights is None:
            least = _LEAST_SHARE if len(p.x0) < p.N else _LEAST_SHARE_IF_WIDE
            weights = walk.largest * np.geomspace(1, least, _WEIGHTS)
        x, success = np.empty((len(weights), *penalized.shape)), np.empty(len(weights), bool)
        for i in np.argsort(-weights):
            flat, (success[i], cause, advice) = walk.to(weights[i])
            x[i] = flat.reshape(penalized.shape)
            if not success[i]:
                failures.append(f"At l1={weights[i]:.3g}: {cause}. {advice}")
            if bar is not None:
                bar.update()
            elif verbose:
                say(f"l1 = {weights[i]:<10.4g} {np.count_nonzero(x[i] * penalized)} non-zeros")
        return x, success

    with np.errstate(all="ignore"), contextlib.nullcontext() if bar is None else bar:
        (x, success), losses = walked(data, verbose), []
        for is_held_out, share in splits:
            fits, is_minimum = walked(data.reweighted(~is_held_out / (1 - share)))
            losses.append(
                data.reweighted(is_held_out / share).total(_losses, p.loss, fits)[0] / p.N
            )
            success &= is_minimum
    if failures:
        text = f"{len(failures)} of the path's {count} fits did not converge. {failures[0]}"
        warn_caller(ConvergenceWarning(text))
    loss = error = None
    if splits:
        shares, (raw, least) = np.array([share for _, share in splits]), np.swapaxes(losses, 0, 1)
        # Under a log link, a term in b alone would make the folds differ, whatever the fit.
        loss, excess = shares @ raw, raw - least
        error = np.sqrt(shares @ (excess - shares @ excess) ** 2 / (len(splits) - 1))
    x = np.ascontiguousarray(x.swapaxes(1, -1))
    return PenaltyPath(weights, x, success, p.coefficient_names(), p.penalized, loss, error)


def _checked_weights(name: str, value: Any) -> Array:
    demand = f"{name} must be a list of finite weights, 0 or more"
    weights = np.array(real_array(value, demand), np.float64, ndmin=1)
    if weights.ndim != 1 or not weights.size or not np.all((weights >= 0) & (weights < np.inf)):
        raise ValueError(f"{demand}; got {value!r:.60}")
    return weights


def _splits(p: LinearModel, data: Any, folds: int, rng: Any) -> Iterator[tuple[Array, float]]:
    """Yield each fold as a mask of the rows, with its share of the weight."""
    targets, weights = map(np.concatenate, data.total(_targets_and_weights))
    rows = np.random.default_rng(rng).permutation(np.flatnonzero(weights))
    if folds > len(rows):
        raise ValueError(
            f"folds must be at most the {len(rows)} rows that have weight; got {folds}"
        )
    if isinstance(p, Classifier):  # dealt out class by class, each is spread evenly
        rows = rows[np.argsort(targets[rows], kind="stable")]
    for fold in range(folds):
        is_held_out = np.zeros(p.N, bool)
        is_held_out[rows[fold::folds]] = True
        yield is_held_out, weights[is_held_out].sum() / p.N


def _targets_and_weights(samples: Samples) -> tuple[list[Array], list[Array]]:
    return [samples.targets], [samples.weighted(np.ones(len(samples.targets)))]


def _losses(samples: Samples, loss: Loss, fits: Array) -> tuple[Array]:
    """Return each fit's sum of losses, and in a second row the least sum that is possible."""

    def total(scores: Array) -> float:
        return float(samples.weighted(loss.value_and_slope(scores, samples.targets)[0]).sum())

    least = 0.0
    if loss.has_log_link:
        least = total(np.log(np.maximum(samples.targets, np.finfo(float).tiny)))
    return (np.array([[total(samples.scores(x)) for x in fits], [least] * len(fits)]),)
