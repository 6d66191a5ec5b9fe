"""A linear model's Hessian is ``Aᵀ diag(h) A``. These are its pieces, for one chunk of rows."""

from typing import Any, NamedTuple

import numpy as np

from finitesum.arrays import Array
from finitesum.problems.data.dataset import Samples
from finitesum.problems.data.rows import CompressedRows, DenseRows, with_ones
from finitesum.problems.losses import Loss
from finitesum.solvers.newton.centring import Centring

#: Fresh memory is slow to touch, so rows are copied in blocks of this many entries.
_BLOCK_ENTRIES = 1 << 18


def dense_row_cost(n: float) -> float:
    """Return the rough nanoseconds that one row adds to a Gram matrix. Only ratios matter."""
    return 1.5 * n + 0.008 * n * n


def sparse_row_cost(nonzeros: Any) -> Any:
    """Return the same for SciPy's sparse product."""
    return 3 * nonzeros * (nonzeros + 10)


class Recipe(NamedTuple):
    """How to make a Gram matrix."""

    share: float  # of the rows to sample, or infinity for every one
    diagonal: Array | None  # an earlier one, by which to find the rows that have rare features
    columns: Array | None  # in order, the intercept's last; None for all
    classes: Array | None  # with several scores to a sample, the class that goes with each column
    centring: Centring | None
    dtype: type


def diagonal_share(
    chunk: Samples, curvature: Array, loss: Loss, centring: Centring | None
) -> tuple[Array]:
    """Return the chunk's share of the Hessian's diagonal, with a row for each class."""
    return (_squares(chunk, centring).combined(chunk.weighted(loss.diagonal(curvature))),)


def product_share(chunk: Samples, curvature: Array, loss: Loss, d: Array) -> tuple[Array]:
    """Return the chunk's share of the Hessian times d."""
    return (chunk.rows.combined(chunk.weighted(loss.bend(curvature, chunk.rows.times(d)))),)


def gram_share(
    chunk: Samples, curvature: Array, loss: Loss, recipe: Recipe, seed: int
) -> tuple[Array, int]:
    """Return the chunk's share of the Hessian from a sample of its rows, and the sample's size.

    Each row is kept with a chance that grows with its curvature h, and is divided by that chance.
    """
    h = chunk.weighted(loss.diagonal(curvature))
    h, idx = h.sum(0) if loss.scores else h, None
    if recipe.share < np.inf:
        importance = h
        if recipe.diagonal is not None:
            rarity = 1 / np.where(recipe.diagonal > 0, recipe.diagonal, np.inf)
            importance = h * _squares(chunk, recipe.centring).times(rarity)
        unit = importance.sum() / len(h) / recipe.share or 1
        idx, chances = _draw(importance, unit, np.random.default_rng([seed, chunk.start]))
        h = h[idx] / chances
    rows, intercept = chunk.rows.array, chunk.rows.has_ones
    width = rows.shape[1] + intercept if recipe.columns is None else len(recipe.columns)
    if is_sparse := not isinstance(rows, np.ndarray):
        rows = _prepared(rows if idx is None else rows[idx], intercept, recipe)
        cost = sparse_row_cost(np.diff(rows.indptr).astype(float)).sum()
        if recipe.classes is None and cost < len(h) * dense_row_cost(width):
            return _sparse_gram(rows, h), len(h)
        rows = rows.astype(recipe.dtype, copy=False)
    # Dense blocks of rows, one after another in the same space.
    step = max(_BLOCK_ENTRIES // max(width, 1), 2 * width)
    G, space = np.zeros((width, width)), np.empty((min(step, len(h)), width), recipe.dtype)
    for start in range(0, len(h), step):
        part = slice(start, start + step)
        own, block = part if idx is None else idx[part], space[: len(h[part])]
        if is_sparse:
            source = (rows if len(h) <= step else rows[part]).toarray(out=block)
        else:
            source = _prepared(rows[own], intercept, recipe)
        if recipe.classes is None:
            G += _gram(source, h[part], block)
        else:
            G += _softmax_gram(source, h[part], curvature[:, own], recipe.classes)
    return G, len(h)


def _draw(importance: Array, unit: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Keep each row with the chance ``min(1, importance / unit)``."""
    draws = rng.random(len(importance))
    draws *= unit
    idx = np.flatnonzero(draws < importance)
    return idx, np.minimum(importance[idx] / unit, 1)


def _squares(chunk: Samples, centring: Centring | None) -> Any:
    if centring is None:
        return chunk.rows.squared()
    rows = chunk.rows.array
    rows = centring.applied(with_ones(rows) if chunk.rows.has_ones else rows)
    return (DenseRows if isinstance(rows, np.ndarray) else CompressedRows)(rows).squared()


def _prepared(rows: Any, intercept: bool, recipe: Recipe) -> Any:
    """Return the recipe's columns of these rows, centred."""
    columns = recipe.columns
    if recipe.centring is None and columns is not None and recipe.classes is None:
        own = columns[columns < rows.shape[1]]  # taking these first leaves less to copy
        return with_ones(rows[:, own]) if len(own) < len(columns) else rows[:, own]
    rows = with_ones(rows) if intercept else rows
    rows = rows if recipe.centring is None else recipe.centring.applied(rows)
    return rows if columns is None else rows[:, columns]


def _gram(rows: Array, h: Array, space: Array | None = None) -> Any:
    scaled = np.multiply(rows, np.sqrt(h)[:, None], out=space, casting="same_kind")
    return scaled.T @ scaled


def _sparse_gram(rows: Any, h: Array) -> Any:
    parts = rows.data * np.repeat(h, np.diff(rows.indptr)), rows.indices, rows.indptr
    return (rows.T.tocsr() @ type(rows)(parts, rows.shape)).toarray()


def _softmax_gram(rows: Array, h: Array, p: Array, classes: Array) -> Any:
    """One sample's Hessian is ``diag(p) - p pᵀ`` times its row's outer product. h is the trace."""
    spread = p * np.abs(1 - p)
    weights = h / np.maximum(spread.sum(0), 1e-300)
    G = -_gram(rows * p.T[:, classes], weights)
    for k in np.unique(classes):
        own = np.flatnonzero(classes == k)
        G[own[:, None], own] = _gram(rows[:, own], weights * spread[k])
    return G
