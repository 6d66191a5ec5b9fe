"""The little that we need of Dask, which whoever has one of its arrays has imported."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from finitesum.problems.data.tables import as_table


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
    shared = constant(arguments)
    return list(compute([task(_on_rows)(job, row, shared) for row in row_blocks(A)]))


def _on_rows(job: Callable[..., Any], blocks: list[Any], arguments: tuple[Any, ...]) -> Any:
    return job(joined(blocks), *arguments)
