"""Dask's collections as tasks. Whoever has such a collection has imported Dask."""

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from finitesum.data.tables import as_table

#: How the tasks are named with which Dask shuffles a frame in no stable order: on disk, or
#: between workers. Each projection of the frame is shuffled by itself.
_UNSTABLE = "zpartd-", "shuffle-transfer-", "hash-join-transfer-"

#: For each chunk of rows, the tasks that give its blocks of columns.
Blocks = list[list[Any]]


def is_dask(value: object) -> bool:
    """Say whether this is one of Dask's arrays, DataFrames or Series."""
    return type(value).__module__.split(".")[0] in ("dask", "dask_expr")


def task(function: Callable[..., Any]) -> Any:
    """Return a function whose calls are tasks."""
    return sys.modules["dask"].delayed(function)


def constant(value: object) -> Any:
    """Return a value that is sent once, however many tasks use it."""
    return sys.modules["dask"].delayed(value, traverse=False)


def compute(tasks: Any) -> Any:
    """Run tasks under whichever scheduler the user has set."""
    return sys.modules["dask"].compute(tasks, optimize_graph=False)[0]


def persist(tasks: list[Any]) -> Any:
    """Run tasks, and leave their results on the workers."""
    return sys.modules["dask"].persist(*tasks)


def _is_frame(value: object) -> bool:
    return is_dask(value) and hasattr(value, "to_dask_array")


def row_blocks(A: Any) -> Blocks:
    """Return the tasks that give a collection's blocks."""
    if _is_frame(A):
        return [[part] for part in A.to_delayed()]
    blocks = A.to_delayed(optimize_graph=False)  # so that b shares the tasks that it has with A
    return [list(row) for row in blocks.reshape(len(blocks), -1)]


def _shuffles(blocks: Blocks | None) -> set[str]:
    keys = blocks[0][0].dask if blocks else ()
    names = {key[0] if isinstance(key, tuple) else key for key in keys}
    return {name for name in names if str(name).startswith(_UNSTABLE)}


def paired_blocks(A: Any, columns: dict[str, Any]) -> tuple[Blocks, dict[str, Blocks | None]]:
    """Return the blocks of A and of each column that is Dask's, with their rows in one order."""
    rows = row_blocks(A)
    own = {name: row_blocks(c) if is_dask(c) else None for name, c in columns.items()}
    shuffles = _shuffles(rows)
    strays = [name for name, blocks in own.items() if _shuffles(blocks) != shuffles]
    if not strays:
        return rows, own
    if all(map(_is_frame, [A, *columns.values()])):  # as one frame, they are shuffled once
        extra = {
            f"finitesum's {name}": c.squeeze(1) if c.ndim > 1 else c for name, c in columns.items()
        }
        parts = row_blocks(A.assign(**extra))
        if len(_shuffles(parts)) == len(shuffles):
            rows = [[task(operator.getitem)(part, list(A.columns))] for (part,) in parts]
            labels = zip(columns, extra, strict=True)
            return rows, {name: [[part[label]] for (part,) in parts] for name, label in labels}
    raise ValueError(
        f"the rows of A and {strays[0]} cannot be paired, since Dask shuffles them separately and "
        "in no stable order. Take both from one DataFrame as its columns, or persist() it first."
    )


def stacked(tables: list[Any], axis: int) -> Any:
    """Join tables, which are sparse as a whole if any of them is."""
    if len(tables) == 1:
        return tables[0]
    if all(isinstance(table, np.ndarray) for table in tables):
        return np.concatenate(tables, axis)
    stack = scipy.sparse.hstack if axis else scipy.sparse.vstack
    return stack(list(map(scipy.sparse.csr_array, tables)), "csr")


def joined(blocks: list[Any]) -> Any:
    """Return one chunk of rows as a table."""
    return stacked([as_table(block) for block in blocks], 1)


def over_rows(A: Any, job: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Return ``job(rows, *arguments)`` for each chunk of A."""
    shared = constant(arguments)
    return list(compute([task(_on_rows)(job, row, shared) for row in row_blocks(A)]))


def _on_rows(job: Callable[..., Any], blocks: list[Any], arguments: tuple[Any, ...]) -> Any:
    return job(joined(blocks), *arguments)
