"""The first look at a Dask array: its chunks' lengths, its checks, and b cut to match."""

import bisect
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from finitesum.data import dask_tasks
from finitesum.data.dask_tasks import Blocks, compute, constant, task
from finitesum.data.dataset import as_matrix
from finitesum.inputs.arrays import Array, working_dtype

Summarise = Callable[[Any], Any]


class Outline(NamedTuple):
    """What the client knows of A, or of one chunk of it, under the names of a `Matrix`."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    entries: int
    is_sparse: bool
    flaw: tuple[int, int] | None  # the first entry that is not finite
    is_small: bool = False
    dense_up_to: float = 0


def _outline(blocks: list[Any]) -> Outline:
    matrix = as_matrix(dask_tasks.joined(blocks), detach=False)
    return Outline(matrix.shape, matrix.dtype, matrix.entries, matrix.is_sparse, matrix.find_flaw())


def _summary(values: Any, summarise: Summarise) -> tuple[int, Any]:
    return int(np.size(values)), summarise(values) if np.size(values) else None


def cut(values: Any, blocks: Blocks | None, lengths: list[int], edges: Array) -> list[Any]:
    """Return the tasks that give a column's values between `edges`, from blocks of any lengths."""
    spans = list(itertools.pairwise(edges.tolist()))
    if blocks is None:  # send it to the workers once
        values = np.asarray(values).ravel()
        parts = [task(np.array)(constant(values[start:stop])) for start, stop in spans]
        return [[(part, 0, None)] for part in dask_tasks.persist(parts)]
    own = np.cumsum([0, *lengths]).tolist()

    def pieces(start: int, stop: int) -> list[Any]:
        overlapping = range(bisect.bisect(own, start) - 1, bisect.bisect_left(own, stop))
        return [(blocks[i][0], max(start - own[i], 0), stop - own[i]) for i in overlapping]

    return list(itertools.starmap(pieces, spans))


def pasted(pieces: list[Any]) -> Array:
    """Return a column's values for one chunk, from its pieces."""
    return np.concatenate([np.asarray(part).ravel()[start:stop] for part, start, stop in pieces])


class Survey:
    """The one pass that construction makes: A's outline, and summaries of b and the weights."""

    def __init__(self, A: Any, columns: dict[str, Any], summarise: dict[str, Summarise]) -> None:
        if len(A.shape) != 2:
            raise ValueError(f"A must be 2-D, with one row per sample; got shape {A.shape}")
        rows, own = dask_tasks.paired_blocks(A, columns)
        tasks = {
            name: [task(_summary)(part, summarise[name]) for row in blocks for part in row]
            if blocks
            else [_summary(columns[name], summarise[name])]
            for name, blocks in own.items()
        }
        outlines, found = compute(([task(_outline)(row) for row in rows], tasks))
        self.rows = [row for row, part in zip(rows, outlines, strict=True) if part.shape[0]]
        parts = [part for part in outlines if part.shape[0]] or outlines
        self.edges = np.cumsum([0, *(part.shape[0] for part in parts)])
        starts = zip(parts, self.edges.tolist(), strict=False)
        flaws = ((start + part.flaw[0], part.flaw[1]) for part, start in starts if part.flaw)
        self.outline = Outline(
            (int(self.edges[-1]), parts[0].shape[1]),
            working_dtype(np.result_type(*{part.dtype for part in parts})),
            sum(part.entries for part in parts),
            any(part.is_sparse for part in parts),
            next(flaws, None),
        )
        self.summaries = {n: [summary for size, summary in found[n] if size] for n in own}
        self.pieces = {}
        for name, blocks in own.items():
            lengths = [size for size, _ in found[name]]
            if sum(lengths) != self.edges[-1] or (blocks and len(blocks[0]) > 1):
                raise ValueError(
                    f"{name} must be a column with one entry for each of A's {self.edges[-1]} "
                    f"rows; got {sum(lengths)} entries"
                )
            self.pieces[name] = cut(columns[name], blocks, lengths, self.edges)

    def over_columns(self, job: Callable[..., Any], *names: str) -> list[Any]:
        """Return `job` of these columns for each chunk."""
        chunks = zip(*(self.pieces[name] for name in names), strict=True)
        return list(compute([task(job)(*map(task(pasted), chunk)) for chunk in chunks]))
