"""Better starts than zero for a linear model. The iteration still has the last word."""

import math
from functools import partial

import numpy as np
import scipy

from finitesum.data.dense import DenseMatrix
from finitesum.inputs.arrays import Array
from finitesum.newton.descent import Descent
from finitesum.newton.factor import EPS
from finitesum.newton.linear import LinearFit
from finitesum.newton.point import Scored
from finitesum.newton.sums import Chunk

#: A rough start comes from one row in so many, if that is enough for each column and in all. It
#: holds at most so many entries, and its iterations stop at this relative fall in f.
_THINNING, _ROWS_PER_COLUMN, _LEAST_ROWS, _MOST_ENTRIES, _ROUGH_FALL = 20, 50, 1000, 1 << 22, 0.01
#: ``A Aᵀ`` costs a pass for every 40 rows, so it pays up to so many, with so many columns for each.
_MOST_ROWS, _COLUMNS_PER_ROW = 1000, 4
_MOST_ITERATIONS = 100


def begin(fit: LinearFit, at: Scored) -> Descent[Scored]:
    """Return the iteration from the best start, where `at` is at zero."""
    data, x, (N, columns) = fit.data, at.x.copy(), fit.data.matrix.shape
    if data.intercept and fit.loss.has_log_link:  # Newton steps are slow to find the best constant
        total, expected = at.sums.total(_targets_and_rates)
        x[-1] = math.log(total / expected) if total > 0 else 0
    if fit.region is not None:
        fit.region.clip(x)
    rows, is_dense = min(N // _THINNING, _MOST_ENTRIES // columns), not data.matrix.is_sparse
    is_wide = min(_MOST_ROWS, columns / _COLUMNS_PER_ROW) >= N and data.matrix.is_small
    if is_wide := is_wide and is_dense and fit.mu > 0 and fit.region is None:
        x = _in_row_space(fit, x)
    # A sample of sparse data would miss its rare features.
    elif is_dense and rows >= max(_ROWS_PER_COLUMN * columns, _LEAST_ROWS):
        x = x if fit.loss.is_quadratic else _on_a_sample(fit, x, rows)
    there = fit.evaluate(x) if x.any() else at
    return Descent(fit, there, is_wide) if fit.total(there) < fit.total(at) else Descent(fit, at)


def _targets_and_rates(chunk: Chunk) -> tuple[float, float]:
    """Return the sums of the targets, and of their expected values under a log link."""
    weighted = chunk.samples.weighted
    return weighted(chunk.samples.targets).sum(), weighted(np.exp(chunk.scores)).sum()


def _on_a_sample(fit: LinearFit, x: Array, rows: int) -> Array:
    """Return a rough fit of so many random rows."""
    idx = np.sort(np.random.default_rng(fit.seed).integers(fit.design.N, size=rows))
    small = LinearFit(fit.data.subset(idx), fit.loss, fit.mu, fit.region, _ROUGH_FALL**2)
    descent, fall = Descent(small, small.evaluate(x)), math.inf
    while fall > _ROUGH_FALL * abs(f := small.total(descent.at)):
        fall = 0 if descent.iterate() else f - small.total(descent.at)
    fit.design.passes += small.passes * rows / fit.design.N
    return descent.at.x


def _in_row_space(fit: LinearFit, x: Array) -> Array:
    """Return the fit of wide data, from N columns L for which ``L Lᵀ = A Aᵀ``.

    mu keeps x among the combinations of A's rows, and ``x = Aᵀ L⁻ᵀ w`` has w's scores and length.
    """
    A, (N, columns) = fit.data.matrix.as_array(), fit.data.matrix.shape
    fit.design.passes += 2
    products = A @ A.T
    products.flat[:: N + 1] += EPS * products.trace()  # so that rows may repeat
    try:
        L = np.linalg.cholesky(products)
    except np.linalg.LinAlgError:
        return x
    small = LinearFit(fit.data._replace(matrix=DenseMatrix(L)), fit.loss, fit.mu, None, fit.ftol)
    start = x.reshape(fit.shape)[..., columns - N :].ravel()
    descent = Descent(small, small.evaluate(start))
    descent.complete(_MOST_ITERATIONS)
    w = descent.at.x.reshape(small.shape)
    shares = np.apply_along_axis(partial(scipy.linalg.blas.dtrsv, L.T), -1, w[..., :N])
    return np.concatenate((shares @ A, w[..., N:]), -1).ravel()
