"""Samples in a Dask array. The data stays on the workers, and only x and sums travel."""

import itertools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from finitesum.arrays import Array, working_dtype
from finitesum.problems.data.dataset import Dataset, Samples, add_up, as_matrix
from finitesum.problems.data.tables import as_table

#: Sums are added up on the workers, so many at a time.
_FAN_IN = 16
_FIRST_ROWS = 16


def is_dask(value: object) -> bool:
    """Say whether this is one of Dask's arrays, DataFrames or Series."""
    return type(value).__module__.split(".")[0] in ("dask", "dask_expr")


def _task(function: Callable[..., Any]) -> Any:
    return sys.modules["dask"].delayed(function)


def _constant(value: object) -> Any:
    """Return a value that is sent once, however many tasks use it."""
    return sys.modules["dask"].delayed(value, traverse=False)


def compute(tasks: Any) -> Any:
    """Run tasks under whichever scheduler the user has set."""
    return sys.modules["dask"].compute(tasks, optimize_graph=False)[0]


def row_blocks(A: Any) -> list[Any]:
    """Return the tasks that give A's chunks of rows, each as a list of its blocks of columns."""
    A = A.to_dask_array() if hasattr(A, "to_dask_array") else A
    blocks = A.to_delayed(optimize_graph=False)  # so that b shares the tasks that it has with A
    return [list(row) for row in blocks.reshape(len(blocks), -1)]


def joined(blocks: list[Any]) -> Any:
    """Return one chunk of rows as a table."""
    tables = [as_table(block) for block in blocks]
    if len(tables) == 1:
        return tables[0]
    return np.hstack(tables) if isinstance(tables[0], np.ndarray) else scipy.sparse.hstack(tables)


def over_rows(A: Any, job: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Return ``job(rows, *arguments)`` for each chunk of A."""
    shared = _constant(arguments)
    return list(compute([_task(_on_rows)(job, row, shared) for row in row_blocks(A)]))


def _on_rows(job: Callable[..., Any], blocks: list[Any], arguments: tuple[Any, ...]) -> Any:
    return job(joined(blocks), *arguments)


class Outline(NamedTuple):
    """What the client knows of A, or of one chunk of it."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    entries: int
    is_sparse: bool
    is_finite: bool
    first_rows: Any
    is_small: bool = False
    dense_up_to: float = 0


def _outline(blocks: list[Any], is_wanted: bool) -> Outline:
    table = joined(blocks)
    matrix = as_matrix(table, detach=False)
    is_finite = not table.shape[0] or all(rows.is_finite() for _, rows in matrix.chunks())
    first_rows = None
    if table.shape[0] and is_wanted:
        spaced = np.arange(0, table.shape[0], max(1, table.shape[0] // _FIRST_ROWS))
        first_rows = next(matrix.subset(spaced).chunks())[1].array
    return Outline(
        matrix.shape, matrix.dtype, matrix.entries, matrix.is_sparse, is_finite, first_rows
    )


class Column:
    """b or the weights, in pieces of its own, which need not match A's chunks."""

    def __init__(self, values: Any, name: str) -> None:
        self.name, self._values = name, values
        self.lengths: list[int] = []
        self._blocks = row_blocks(values) if is_dask(values) else None
        if self._blocks and len(self._blocks[0]) > 1:
            raise ValueError(
                f"{name} must have one entry for each sample; got shape {values.shape}"
            )

    def summaries(self, summarise: Callable[[Any], Any]) -> list[Any]:
        """Return the tasks that give each piece's size and summary."""
        if self._blocks is None:
            return [_summary(self._values, summarise)]
        return [_task(_summary)(block, summarise) for (block,) in self._blocks]

    def cut(self, lengths: list[int], edges: Array) -> list[Any]:
        """Return the tasks that give the values between `edges`, from pieces of these lengths."""
        if sum(lengths) != edges[-1]:
            raise ValueError(
                f"{self.name} must have one entry for each of A's {edges[-1]} rows; "
                f"got {sum(lengths)}"
            )
        spans = list(itertools.pairwise(edges.tolist()))
        if self._blocks is None:  # send it to the workers once
            values = np.asarray(self._values).ravel()
            parts = [_task(np.array)(_constant(values[start:stop])) for start, stop in spans]
            return [[(part, 0, None)] for part in sys.modules["dask"].persist(*parts)]
        own = np.cumsum([0, *lengths]).tolist()
        return [
            [
                (self._blocks[i][0], max(start - own[i], 0), stop - own[i])
                for i in range(
                    int(np.searchsorted(own, start, "right")) - 1, int(np.searchsorted(own, stop))
                )
            ]
            for start, stop in spans
        ]


def _summary(values: Any, summarise: Callable[[Any], Any]) -> tuple[int, Any]:
    return int(np.size(values)), summarise(values) if np.size(values) else None


def _pasted(pieces: list[Any]) -> Array:
    return np.concatenate([np.ravel(values)[start:stop] for values, start, stop in pieces])


class Survey:
    """The one pass that construction makes: A's outline, and summaries of b and the weights."""

    def __init__(self, A: Any, columns: dict[str, tuple[Any, Callable[[Any], Any]]]) -> None:
        if len(A.shape) != 2:
            raise ValueError(f"A must be 2-D, with one row per sample; got shape {A.shape}")
        rows = row_blocks(A)
        own = {name: Column(values, name) for name, (values, _) in columns.items()}
        tasks = [_task(_outline)(row, i < _FAN_IN) for i, row in enumerate(rows)]
        outlines, found = compute((tasks, {n: own[n].summaries(columns[n][1]) for n in own}))
        filled = [(row, part) for row, part in zip(rows, outlines, strict=True) if part.shape[0]]
        parts = [part for _, part in filled] or outlines
        self.edges = np.cumsum([0, *(part.shape[0] for part in parts)])
        self.outline = Outline(
            (int(self.edges[-1]), parts[0].shape[1]),
            working_dtype(np.result_type(*{part.dtype for part in parts})),
            sum(part.entries for part in parts),
            parts[0].is_sparse,
            all(part.is_finite for part in parts),
            max(parts, key=lambda part: (part.first_rows is not None, part.shape[0])).first_rows,
        )
        self.rows = [row for row, _ in filled]
        self.pieces = {n: own[n].cut([size for size, _ in found[n]], self.edges) for n in own}
        self.summaries = {n: [summary for size, summary in found[n] if size] for n in own}

    def over_columns(self, job: Callable[..., Any]) -> list[Any]:
        """Return ``job(b, weights)`` for each chunk, without reading A."""
        chunks = zip(*self.pieces.values(), strict=True)
        return list(compute([_task(job)(*map(_task(_pasted), chunk)) for chunk in chunks]))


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
        self._edges, self._reading, self._least_weight = (
            survey.edges,
            _constant(reading),
            least_weight,
        )
        weights = survey.pieces.get("sample_weight", [None] * len(survey.rows))
        self._chunks = list(
            zip(survey.rows, survey.pieces["b"], weights, survey.edges.tolist(), strict=False)
        )

    def total(self, job: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        """Add up ``job(chunk, *arguments)``, in an order that only the chunks decide."""
        shared = _constant((job, *arguments))
        sums = [_task(_total)(*chunk, self._reading, shared) for chunk in self._chunks]
        while len(sums) > _FAN_IN:
            sums = [_task(add_up)(sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)]
        return add_up(compute(sums))

    def subset(self, idx: Array) -> Dataset:
        """Fetch some of the samples."""
        N = self.matrix.shape[0]
        if idx.min() < -N or idx.max() >= N:
            raise IndexError(f"idx must be below {N}; got {idx.min()} to {idx.max()}")
        wanted, order = np.unique(idx % N, return_inverse=True)
        places = np.split(wanted, np.searchsorted(wanted, self._edges[1:-1]))
        pairs = zip(self._chunks, places, strict=True)
        parts = compute(
            [_task(_subset)(*chunk, self._reading, own) for chunk, own in pairs if own.size]
        )
        rows, targets, shares = zip(*parts, strict=True)
        stack = scipy.sparse.vstack if self.matrix.is_sparse else np.vstack
        weights = None if shares[0] is None else np.concatenate(shares)
        return Dataset(
            as_matrix(stack(rows)), np.concatenate(targets), weights, self.intercept
        ).subset(order)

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
        else (_pasted(weights).astype(float) * reading.weight_scale).astype(matrix.dtype)
    )
    return Dataset(matrix, reading.encode(_pasted(b)), own, reading.intercept, start)


def _total(*parts: Any) -> tuple[Any, ...]:
    *chunk, (job, *arguments) = parts
    return _local(*chunk).total(job, *arguments)


def _subset(*parts: Any) -> tuple[Any, Array, Array | None]:
    data = _local(*parts[:-1])
    some = data.subset(parts[-1] - data.start)
    return some.matrix.whole(), some.targets, some.weights
