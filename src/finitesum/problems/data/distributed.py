"""Samples in a Dask array. The data stays on the workers, and only x and sums travel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from finitesum.arrays import Array
from finitesum.problems.data.dask_tasks import compute, constant, joined, task
from finitesum.problems.data.dataset import Dataset, Samples, add_up, as_matrix
from finitesum.problems.data.sliced import sorted_rows
from finitesum.problems.data.survey import Survey, pasted

#: Sums are added up on the workers, so many at a time.
_FAN_IN = 16


class Reading(NamedTuple):
    """How a worker makes a chunk's samples from the raw values."""

    encode: Callable[[Array], Array]
    weight_scale: float
    intercept: bool


class Distributed:
    """It has the calls of a `Dataset`. Each is one task for each chunk that it needs."""

    is_streamed = True

    def __init__(self, survey: Survey, reading: Reading, least_weight: float) -> None:
        self.matrix, self.intercept = survey.outline, reading.intercept
        self._edges, self._least_weight = survey.edges, least_weight
        self._reading = constant(reading)
        weights = survey.pieces.get("sample_weight", [None] * len(survey.rows))
        starts = survey.edges[:-1].tolist()
        self._chunks = list(zip(survey.rows, survey.pieces["b"], weights, starts, strict=True))

    def total(self, job: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        """Add up ``job(chunk, *arguments)``, in an order that only the chunks decide."""
        shared = constant((job, *arguments))
        sums = [task(_total)(*chunk, self._reading, shared) for chunk in self._chunks]
        while len(sums) > _FAN_IN:
            sums = [task(add_up)(sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)]
        return add_up(compute(sums))

    def subset(self, idx: Array) -> Dataset:
        """Fetch some of the samples."""
        wanted, order = sorted_rows(idx, self.matrix.shape[0])
        places = np.split(wanted, np.searchsorted(wanted, self._edges[1:-1]))
        pairs = zip(self._chunks, places, strict=True)
        parts = compute(
            [task(_subset)(*chunk, self._reading, own) for chunk, own in pairs if own.size]
        )
        rows, targets, shares = zip(*parts, strict=True)
        stack = scipy.sparse.vstack if self.matrix.is_sparse else np.vstack
        weights = None if shares[0] is None else np.concatenate(shares)
        fetched = Dataset(as_matrix(stack(rows)), np.concatenate(targets), weights, self.intercept)
        return fetched.subset(order)

    def batch(self, idx: Array, is_single: bool) -> Samples:
        return self.subset(idx).batch(np.arange(len(idx)), is_single)

    def listed(self, idx: Array) -> Samples:
        return self.subset(idx).listed(np.arange(len(idx)))

    def first_rows(self) -> Any:
        rows = self.matrix.first_rows
        return self.subset(np.zeros(1, int)).first_rows() if rows is None else rows

    def least_weight(self) -> float:
        return self._least_weight

    def detached(self) -> "Distributed":
        return self

    in_float64 = detached


def _local(
    blocks: list[Any], b: list[Any], weights: list[Any] | None, start: int, reading: Reading
) -> Dataset:
    matrix = as_matrix(joined(blocks), detach=False)
    own = (
        None
        if weights is None
        else (pasted(weights).astype(float) * reading.weight_scale).astype(matrix.dtype)
    )
    return Dataset(matrix, reading.encode(pasted(b)), own, reading.intercept, start)


def _total(*parts: Any) -> tuple[Any, ...]:
    *chunk, (job, *arguments) = parts
    return _local(*chunk).total(job, *arguments)


def _subset(*parts: Any) -> tuple[Any, Array, Array | None]:
    data = _local(*parts[:-1])
    some = data.subset(parts[-1] - data.start)
    return some.matrix.whole(), some.targets, some.weights
