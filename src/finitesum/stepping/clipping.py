"""Scaling a gradient down to a largest norm. It needs the whole gradient, so it comes first."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array, quiet

#: BLAS sums this many on one thread, so the result does not depend on how many it has.
_RUN = 8192


def _squares(part: Array) -> float:
    entries = part.ravel()
    if entries.size <= _RUN:
        return float(entries.dot(entries))
    even = entries.size - entries.size % _RUN
    runs = entries[:even].reshape(-1, _RUN)
    return float(np.vecdot(runs, runs).sum(dtype=np.float64)) + _squares(entries[even:])


def _shrinkage(parts: Sequence[Array], limit: float) -> float:
    unit, squares = 1.0, sum(map(_squares, parts))
    if squares == math.inf or (squares < 1e-30 and limit < 1e-15):  # they overflow or vanish
        unit = max(float(np.abs(part).max(initial=0)) for part in parts) or 1.0
        squares = sum(_squares(part.astype(np.float64) / unit) for part in parts)
    return min(1.0, limit / unit / math.sqrt(squares)) if squares else 1.0


def shrinkage(parts: Sequence[Array], limit: float) -> float:
    """Return the factor, at most 1, that brings the norm over all parts down to `limit`."""
    return quiet().run(_shrinkage, parts, limit)


def summed(indices: Any, values: Any) -> Array:
    """Return a sparse gradient's values with the repeats added up."""
    return np.bincount(np.unique(indices, return_inverse=True)[1], values)
