"""A chunk's part of the Hessian as a matrix, from all its rows or from a sample of them."""

from typing import Any

import numpy as np
import scipy

from finitesum.data.rows import DenseRows, with_ones
from finitesum.inputs.arrays import Array
from finitesum.newton.sums import Chunk

#: Entries of the rows that go into a Gram matrix at a time, so that they stay in the cache.
_BLOCK_ENTRIES = 1 << 18
#: Nanoseconds, roughly: to copy a dense entry, for a product in BLAS, and for one in SciPy's
#: sparse matrix product. Only their ratios matter.
COPY_COST, DENSE_COST, SPARSE_COST = 2.5, 0.02, 6.0


def gram(
    chunk: Chunk, columns: Array | None, k: int | None, share: float, seed: int
) -> tuple[Array, float]:
    """Return the Hessian from `share` draws per row, and the sum of the rows' curvatures."""
    rows, weights = chunk.rows_in(columns), chunk.weights(k)
    table, factors, total = rows.array, chunk.samples.weights, weights.sum()
    table = table if isinstance(table, np.ndarray) else table.tocsr()
    probabilities = chunk.loss.coupling(chunk.curvature) if k is None else None
    if share < np.inf:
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
    for j, own in enumerate(weights):
        H[j * n : (j + 1) * n, j * n : (j + 1) * n] = _weighted_gram(table, own, rows.has_ones)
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
    elif table.dtype == np.float64 and (weights == 1).all():  # least squares needs no copy
        H = table.T @ table
        if has_ones:
            totals = DenseRows(table).combined(weights)
            H = np.block([[H, totals[:, None]], [totals, len(table)]])
        return np.asarray(H)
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
