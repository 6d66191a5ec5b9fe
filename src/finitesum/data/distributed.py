"""Samples in a Dask array. The data stays on the workers, and only x and sums travel."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from finitesum.data.dask_tasks import compute, constant, joined, stacked, task
from finitesum.data.dataset import Dataset, Samples, add_up, as_matrix
from finitesum.data.matrix import Matrix
from finitesum.data.sliced import sorted_rows
from finitesum.data.survey import Survey, cut, pasted
from finitesum.inputs.arrays import Array

#: Sums are added up on the workers, so many at a time.
_FAN_IN = 16

#: Makes samples from a matrix and the raw values of its columns, such as b.
Reading = Callable[[Matrix, dict[str, Any]], Dataset]


class Distributed:
    """It has the calls of a `Dataset`. Each is one task for each chunk that it needs."""

    is_streamed = True

    def __init__(self, survey: Survey, reading: Reading, intercept: bool) -> None:
        self.matrix, self.intercept, self._edges = survey.outline, intercept, survey.edges
        self._reading, shared = reading, constant(reading)
        self._chunks: list[tuple[Any, ...]] = [
            (rows, {name: own[i] for name, own in survey.pieces.items()}, int(start), shared)
            for i, (rows, start) in enumerate(zip(survey.rows, survey.edges, strict=False))
        ]

    def total(self, job: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        """Add up ``job(chunk, *arguments)``, in an order that only the chunks decide."""
        shared = constant((job, arguments))
        sums = [task(_total)(*chunk, shared) for chunk in self._chunks]
        while len(sums) > _FAN_IN:
            sums = [task(add_up)(sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)]
        return add_up(compute(sums))

    def subset(self, idx: Array) -> Dataset:
        """Fetch some of the samples."""
        wanted, order = sorted_rows(idx, self.matrix.shape[0])
        places = np.split(wanted, np.searchsorted(wanted, self._edges[1:-1]))
        pairs = zip(self._chunks, places, strict=True)
        tables, parts = zip(
            *compute([task(_fetch)(*c, own) for c, own in pairs if own.size]), strict=True
        )
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return self._reading(as_matrix(stacked(list(tables), 0)), columns).subset(order)

    def reweighted(self, factors: Array) -> Distributed:
        twin, parts = copy.copy(self), cut(factors, None, [], self._edges)
        twin._chunks = [
            (rows, pieces | {"factor": part}, *rest)
            for (rows, pieces, *rest), part in zip(self._chunks, parts, strict=True)
        ]
        return twin

    def batch(self, idx: Array, is_single: bool) -> Samples:
        return self.subset(idx).batch(np.arange(len(idx)), is_single)

    def listed(self, idx: Array) -> Samples:
        return self.subset(idx).listed(np.arange(len(idx)))

    def detached(self) -> Distributed:
        return self

    in_float64 = detached


def _total(
    blocks: list[Any], pieces: dict[str, Any], start: int, reading: Reading, call: Any
) -> tuple[Any, ...]:
    columns = {name: pasted(own) for name, own in pieces.items()}
    data = reading(as_matrix(joined(blocks), detach=False), columns)
    return data._replace(start=start).total(call[0], *call[1])


def _fetch(
    blocks: list[Any], pieces: dict[str, Any], start: int, reading: Reading, idx: Array
) -> tuple[Any, dict[str, Array]]:
    rows = as_matrix(joined(blocks), detach=False).subset(idx - start).whole()
    return rows, {name: pasted(own)[idx - start] for name, own in pieces.items()}
