"""A linear model at a point: sums over the chunks of its data.

Coordinates lie along the last axis, after an axis of classes if the loss has one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy

from finitesum.data.dataset import Samples, add_up
from finitesum.data.rows import with_ones
from finitesum.inputs.arrays import Array
from finitesum.losses import Loss
from finitesum.stepping.threads import in_turns

#: Entries of the rows that go into a Gram matrix at a time, so that they stay in the cache.
_BLOCK_ENTRIES = 1 << 16
#: Nanoseconds, roughly: to copy a dense entry, for a product in BLAS, and for one in SciPy's
#: sparse matrix product. Only their ratios matter.
COPY_COST, DENSE_COST, SPARSE_COST = 1.5, 0.014, 3.0
#: A sum is taken to be right to 16 roundings of its terms.
ROUNDING = 16 * float(np.finfo(float).eps)
#: The typical size of a chunk's values is the median of about so many.
_FOR_MEDIAN = 256

Job = Callable[..., tuple[Any, ...]]
#: Gives the second derivatives, from the scores and the targets.
Curvature = Callable[[Array, Array], Any]


class Chunk:
    """Some samples at a point. `rows` is set anew for each pass, since it may have to be read."""

    def __init__(self, samples: Samples, loss: Loss, x: Array, curvature: Curvature) -> None:
        self.samples, self.loss, self.rows = samples._replace(rows=None), loss, samples.rows
        self.scores = samples.scores(x)
        self._find_curvature, self._curvature = curvature, None
        self.selected: tuple[Any, Any] = None, None  # some columns, and the rows' part in them

    @property
    def curvature(self) -> Any:
        if self._curvature is None:
            self._curvature = self._find_curvature(self.scores, self.samples.targets)
        return self._curvature

    def rows_in(self, columns: Array | None) -> Any:
        """Return the rows with only these columns, the intercept's being the last."""
        if columns is None:
            return self.rows
        if self.selected[0] is not columns:
            self.selected = columns, self.rows.select(columns)
        return self.selected[1]

    def weights(self) -> Array:
        """Return the second derivative by each score."""
        return self.samples.weighted(self.loss.diagonal(self.curvature))


class Sums:
    """The data at one point. In memory it keeps the scores, and otherwise each pass finds them."""

    def __init__(
        self, data: Any, loss: Loss, x: Array, curvature: Curvature, copies: Any = None
    ) -> None:
        self._copies = {} if copies is None else copies  # of some columns, for other points too
        self._data, self._point = data, (loss, x, curvature)
        self.chunks: dict[int, Chunk] = {}  # by their first rows

    def total(self, job: Job, *arguments: Any) -> tuple[Any, ...]:
        """Add up ``job(chunk, *arguments)``."""
        if self._data.is_streamed:
            return tuple(self._data.total(_anew, self._point, job, arguments))
        jobs = (partial(self._run, samples, job, arguments) for samples in self._data.chunks())
        # BLAS has its own threads, but SciPy's sparse products have none.
        return add_up(in_turns(jobs) if self._data.matrix.is_sparse else (job() for job in jobs))

    def _run(self, samples: Samples, job: Job, arguments: Any) -> tuple[Any, ...]:
        if samples.start not in self.chunks:
            self.chunks[samples.start] = Chunk(samples, *self._point)
        chunk = self.chunks[samples.start]
        chunk.rows, chunk.selected = samples.rows, self._copies.get(samples.start, (None, None))
        part = job(chunk, *arguments)
        if self._data.matrix.is_small:
            self._copies[samples.start] = chunk.selected
        chunk.rows, chunk.selected = None, (None, None)
        return part


def _anew(samples: Samples, point: Any, job: Job, arguments: Any) -> tuple[Any, ...]:
    with np.errstate(all="ignore"):  # a worker does not have the caller's setting
        return job(Chunk(samples, *point), *arguments)


def evaluation(chunk: Chunk, before: Any, with_gram: bool) -> tuple[Any, ...]:
    """Return the sums of the losses and of their gradients, and four sizes of the scores.

    `before` is the step that led here, or each chunk's scores before it. The sizes are the largest
    move, the same less what the scores' own sizes excuse, a typical residual and a typical target.
    """
    samples, loss, scores = chunk.samples, chunk.loss, chunk.scores
    values, slopes = map(samples.weighted, loss.value_and_slope(scores, samples.targets))
    counted: Any = ... if samples.weights is None else samples.weights > 0
    move, excess, residual, target = 0.0, 0.0, 1.0, 0.0
    if before is not None:
        change = (
            scores - before[samples.start] if type(before) is dict else chunk.rows.times(before)
        )
        change, own = np.abs(change, out=change), np.abs(scores)
        change = change if samples.weights is None else change * counted
        move = change.max()
        if loss.has_link:  # a score above 1 is its own unit
            change /= np.maximum(own, 1, out=own)
        else:
            change -= np.multiply(own, ROUNDING, out=own)
        excess = max(change.max(), 0)
    if not loss.has_link:
        b, t = samples.targets[counted], scores[counted]
        some = slice(None, None, len(b) // _FOR_MEDIAN + 1)
        residual, target = _median_size(t[some] - b[some]), _median_size(b[some][b[some] != 0])
    parts = values.sum(), chunk.rows.combined(slopes), [(move, excess, residual, target)]
    return (*parts, *gram(chunk, None, 1, 0)) if with_gram else parts


def _median_size(values: Array) -> float:
    middle = len(values) // 2
    return float(np.partition(np.abs(values), middle)[middle]) if len(values) else np.inf


def targets_and_rates(chunk: Chunk) -> tuple[float, float]:
    """Return the sums of the targets, and of their expected values under a log link."""
    weighted = chunk.samples.weighted
    return weighted(chunk.samples.targets).sum(), weighted(np.exp(chunk.scores)).sum()


def product(chunk: Chunk, columns: Array | None, v: Array) -> tuple[Array]:
    """Return the Hessian times v."""
    rows = chunk.rows_in(columns)
    return (rows.combined(chunk.samples.weighted(chunk.loss.bend(chunk.curvature, rows.times(v)))),)


def along(chunk: Chunk, columns: Array | None, V: Array) -> tuple[Array, Array]:
    """Return the Hessian times each direction in V, and their Gram matrix."""
    rows = chunk.rows_in(columns)
    changes = rows.times(V)
    bent = chunk.samples.weighted(chunk.loss.bend(chunk.curvature, changes))
    return rows.combined(bent), changes.reshape(len(V), -1) @ bent.reshape(len(V), -1).T


def diagonal(chunk: Chunk, columns: Array | None) -> tuple[Array, float]:
    """Return the Hessian's diagonal, and the sum of the rows' curvatures."""
    weights = chunk.weights()
    return chunk.rows_in(columns).combined_squares(weights), weights.sum()


def column_sums(chunk: Chunk, columns: Array | None) -> tuple[Array]:
    """Return the sum of the rows, each times its curvature."""
    return (chunk.rows_in(columns).combined(chunk.weights()),)


def gram(chunk: Chunk, columns: Array | None, share: float, seed: int) -> tuple[Array, float]:
    """Return the Hessian from about this share of the rows, and the sum of their curvatures."""
    rows, weights = chunk.rows_in(columns), chunk.weights()
    table, factors, total = rows.array, chunk.samples.weights, weights.sum()
    table = table if isinstance(table, np.ndarray) else table.tocsr()
    probabilities = chunk.loss.coupling(chunk.curvature)
    if share < 1:
        chances = np.minimum(share * len(chunk.samples.targets) * _importance(rows, weights), 1)
        draws = np.random.default_rng([seed, chunk.samples.start]).random(len(chances))
        (idx,) = (draws < chances).nonzero()
        table, weights = table[idx], weights[..., idx] / chances[idx]
        if probabilities is not None:
            probabilities = probabilities[:, idx]
            factors = (1 if factors is None else factors[idx]) / chances[idx]
    if probabilities is None:
        return _weighted_gram(table, weights, rows.has_ones), total
    # Between two classes the second derivative is minus the product of their probabilities.
    roots = probabilities if factors is None else probabilities * np.sqrt(factors)
    H = -_dense_gram(table, roots, rows.has_ones)
    n = len(H) // len(weights)
    for k, own in enumerate(weights):
        H[k * n : (k + 1) * n, k * n : (k + 1) * n] = _weighted_gram(table, own, rows.has_ones)
    return H, total


def _importance(rows: Any, weights: Array) -> Array:
    """Return each row's share of the curvature, which is large if it has a rare feature."""
    weights = weights.sum(0) if weights.ndim > 1 else weights
    if not isinstance(rows.array, np.ndarray):
        squares = rows.squared()
        sizes = squares.combined(weights)
        weights = weights * squares.times(np.where(sizes > 0, 1 / sizes, 0))
    return np.asarray(weights / (weights.sum() or 1))


def gram_cost(columns: int, per_row: float, classes: int) -> tuple[float, float]:
    """Return the cost of one row of a Gram matrix: if it is made dense, and if it stays sparse."""
    n = columns * classes
    dense = COPY_COST * n + DENSE_COST * n * n
    return dense, SPARSE_COST * (per_row + 2) ** 2 if classes == 1 else np.inf


def _weighted_gram(table: Any, weights: Array, has_ones: bool) -> Array:
    if not isinstance(table, np.ndarray):
        dense, sparse = gram_cost(table.shape[1], table.nnz / max(table.shape[0], 1), 1)
        if sparse < dense:
            table = with_ones(table) if has_ones else table
            scaled = table.data * weights.repeat(np.diff(table.indptr))
            weighted = scipy.sparse.csr_array((scaled, table.indices, table.indptr), table.shape)
            return np.asarray((table.T.tocsr() @ weighted).toarray())
    return _dense_gram(table, np.sqrt(weights)[None], has_ones)


def _dense_gram(table: Any, roots: Array, has_ones: bool) -> Array:
    """Return ``Bᵀ B``, where B has a copy of the table, scaled row by row, for each of `roots`."""
    (N, n), copies = table.shape, len(roots)
    width = copies * (n + has_ones)
    H, step = np.zeros((width, width)), max(_BLOCK_ENTRIES // width, 2 * width)
    # Fresh memory is slow, so one block serves throughout.
    block = np.empty((min(step, N), copies, n + has_ones))
    spread = None if isinstance(table, np.ndarray) else np.empty((len(block), n))
    for start in range(0, N, step):
        rows = table if step >= N else table[start : start + step]
        B, own = block[: rows.shape[0]], roots[:, start : start + step].T
        rows = (
            rows if spread is None else rows.astype(float, copy=False).toarray(out=spread[: len(B)])
        )
        np.einsum("ij,ik->ikj", rows, own, out=B[..., :n])
        B[..., n:] = own[..., None]
        B = B.reshape(-1, width)
        H += B.T @ B
    return H
