"""The first look at a Dask array: its chunks' lengths, its checks, and b cut to match."""

import bisect
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from finitesum.arrays import Array, working_dtype
from finitesum.problems.data.dask_tasks import (
    compute,
    constant,
    is_dask,
    joined,
    persist,
    row_blocks,
    task,
)
from finitesum.problems.data.dataset import as_matrix

#: So many rows of so many first chunks show which columns have large offsets.
_FIRST_ROWS = 16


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
        first_rows = matrix.subset(spaced).whole()
    return Outline(
        matrix.shape, matrix.dtype, matrix.entries, matrix.is_sparse, is_finite, first_rows
    )


class Column:
    """b or the weights, in pieces of its own, which need not match A's chunks."""

    def __init__(self, values: Any, name: str) -> None:
        self.name, self._values = name, values
        self._blocks = row_blocks(values) if is_dask(values) else None
        if self._blocks and len(self._blocks[0]) > 1:
            raise ValueError(
                f"{name} must have one entry for each sample; got shape {values.shape}"
            )

    def summaries(self, summarise: Callable[[Any], Any]) -> list[Any]:
        """Return the tasks that give each piece's size and summary."""
        if self._blocks is None:
            return [_summary(self._values, summarise)]
        return [task(_summary)(block, summarise) for (block,) in self._blocks]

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
            parts = [task(np.array)(constant(values[start:stop])) for start, stop in spans]
            return [[(part, 0, None)] for part in persist(parts)]
        own, blocks = np.cumsum([0, *lengths]).tolist(), self._blocks

        def pieces(start: int, stop: int) -> list[Any]:
            overlapping = range(bisect.bisect(own, start) - 1, bisect.bisect_left(own, stop))
            return [(blocks[i][0], max(start - own[i], 0), stop - own[i]) for i in overlapping]

        return list(itertools.starmap(pieces, spans))


def _summary(values: Any, summarise: Callable[[Any], Any]) -> tuple[int, Any]:
    return int(np.size(values)), summarise(values) if np.size(values) else None


def pasted(pieces: list[Any]) -> Array:
    """Return the values of one chunk, from the pieces that `Column.cut` gave it."""
    return np.concatenate([np.ravel(values)[start:stop] for values, start, stop in pieces])


class Survey:
    """The one pass that construction makes: A's outline, and summaries of b and the weights."""

    def __init__(self, A: Any, columns: dict[str, tuple[Any, Callable[[Any], Any]]]) -> None:
        if len(A.shape) != 2:
            raise ValueError(f"A must be 2-D, with one row per sample; got shape {A.shape}")
        rows = row_blocks(A)
        own = {name: Column(values, name) for name, (values, _) in columns.items()}
        tasks = [task(_outline)(row, i < _FIRST_ROWS) for i, row in enumerate(rows)]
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
        return list(compute([task(job)(*map(task(pasted), chunk)) for chunk in chunks]))
