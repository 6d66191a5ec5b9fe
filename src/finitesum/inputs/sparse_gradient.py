"""Gradients given by their non-zeros, and their checks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from finitesum.inputs.arrays import (
    Array,
    Shape,
    check_shape,
    dense_gradient,
    real_array,
    refuse_masked,
)


@dataclass(frozen=True, eq=False)
class SparseGradient:
    """A gradient that is zero except at `indices`.

    Parameters
    ----------
    indices : array_like of int
        Positions in the flattened x (C order), or rows of x when `values` is 2-D.
        They may come in any order, and repeats are summed.
    values : array_like
        One number, or one row, per index.

    Examples
    --------
    >>> import numpy as np
    >>> from finitesum import SGD, SparseGradient, Stepper
    >>> x = np.zeros(4)
    >>> Stepper(x, SGD(alpha=1, momentum=False)).step(SparseGradient([2, 0, 2], [1.0, 5.0, 1.0]))
    >>> x
    array([-5.,  0., -2.,  0.])
    """

    indices: ArrayLike
    values: ArrayLike


def is_sparse(g: object) -> bool:
    """Say whether g is a SparseGradient or a SciPy sparse array."""
    # Asking for the method first spares dense runs the import of scipy.sparse.
    return isinstance(g, SparseGradient) or (hasattr(g, "tocoo") and scipy.sparse.issparse(g))


def nonzeros(g: Any, x: Array, source: str) -> tuple[Array, Array]:
    """Return the checked flat indices of a sparse gradient, and its values in x's dtype."""
    what = f"the sparse gradient from {source}"
    if not isinstance(g, SparseGradient):
        check_shape(g.shape, x.shape, what)
        entries = g.tocoo()
        g = SparseGradient(np.ravel_multi_index(entries.coords, g.shape), entries.data)
    values = g.values
    if type(values) is not np.ndarray or values.dtype != x.dtype:
        values = real_array(values, f"{what} must have real values").astype(x.dtype)
    by_rows = values.ndim > 1 and x.ndim > 1
    indices = _checked_indices(g.indices, len(x) if by_rows else x.size, what)
    row: Shape = x.shape[1:] if by_rows else ()
    if values.shape != (indices.size, *row):
        raise ValueError(
            f"{what} has values of shape {values.shape}, but {indices.size} indices into an x "
            f"of shape {x.shape} need {(indices.size, *row)}"
        )
    if by_rows:
        width = math.prod(row)
        return (indices[:, None] * width + np.arange(width)).ravel(), values.ravel()
    return indices, values


def _checked_indices(given: ArrayLike, count: int, what: str) -> Array:
    if type(given) is not np.ndarray:
        refuse_masked(given, f"{what} must have integer indices")
    indices = np.asarray(given)
    if indices.ndim != 1:
        raise ValueError(f"{what} must have 1-D indices; got shape {indices.shape}")
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"{what} must have integer indices; got {indices.dtype}")
    positions = indices.astype(np.intp, copy=False)
    unsigned = positions.view(np.uintp)  # negatives turn huge, so one pass checks both ends
    if indices.size and unsigned.item(worst := unsigned.argmax()) >= count:
        raise ValueError(f"{what} has index {indices[worst]}, outside the range 0 to {count - 1}")
    return positions


def as_dense(g: object, x: Array, source: str) -> Array:
    """Return any gradient as a checked array of x's shape. It may share memory with g."""
    if type(g) is np.ndarray or not is_sparse(g):
        return dense_gradient(g, x.shape, source)
    dense = np.zeros(x.size, x.dtype)
    np.add.at(dense, *nonzeros(g, x, source))
    return dense.reshape(x.shape)
