"""From a user's A, b and weights to checked samples, in memory or on Dask's workers."""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from finitesum.data.dask_tasks import is_dask
from finitesum.data.dataset import Dataset, as_matrix
from finitesum.data.distributed import Distributed
from finitesum.data.matrix import Matrix
from finitesum.data.survey import Survey
from finitesum.data.tables import as_numbers, column_names, in_pandas, refuse_reordered
from finitesum.inputs.arrays import quiet, refuse_masked
from finitesum.problems.targets import Targets


def read(
    A: Any, given: dict[str, Any], targets: Targets, intercept: bool
) -> tuple[Any, float, list[Hashable] | None]:
    """Return the samples, the sum of their weights, and the names of A's columns.

    `given` holds b and the other columns, by the names of their arguments.
    """
    columns = {}
    for name, values in given.items():
        if values is not None or name == "b":
            refuse_masked(values, f"{name} must have a value for each sample")
            refuse_reordered(A, values, name)
            columns[name] = in_pandas(values)
    summarise: dict[str, Any] = {
        "b": targets.summary,
        "sample_weight": _sum_of_weights,
        "offset": check_offset,
    }
    A, survey = in_pandas(A), Survey(A, columns, summarise) if is_dask(A) else None
    matrix: Any = survey.outline if survey else as_matrix(A)
    N, names = matrix.shape[0], column_names(A)
    if 0 in matrix.shape:
        raise ValueError(f"A must have a row and a column; got shape {matrix.shape}")
    if survey:
        summaries = survey.summaries
    else:
        summaries = {n: [summarise[n](checked_column(c, n, N))] for n, c in columns.items()}
    targets.learn(columns["b"], summaries["b"], matrix.dtype)

    total = sum(summaries.get("sample_weight", [float(N)]))
    if total == 0:
        raise ValueError("sample_weight is zero for all samples; at least one must be above zero")
    if "sample_weight" in columns:
        job, pair = targets.weight_by_class, ("b", "sample_weight")
        by_class = (
            sum(survey.over_columns(job, *pair)) if survey else job(*(columns[n] for n in pair))
        )
        targets.check_weights(by_class)
    refuse_flaw(matrix.flaw if survey else matrix.find_flaw(), names)
    reading = functools.partial(_samples, targets, total / N, intercept)
    data = Distributed(survey, reading, intercept) if survey else reading(matrix, columns)
    return data, total, names


def _samples(
    targets: Targets, mean_weight: float, intercept: bool, matrix: Matrix, columns: dict[str, Any]
) -> Dataset:
    weights = columns.get("sample_weight")
    if weights is not None:
        weights = as_numbers(weights, "sample_weight").astype(np.float64).ravel() / mean_weight
    offsets = columns.get("offset")
    if offsets is not None:
        offsets = as_numbers(offsets, "offset").astype(np.float64).ravel()
    data = Dataset(matrix, targets.encode(columns["b"]), weights, offsets, intercept)
    return data.reweighted(columns["factor"]) if "factor" in columns else data


def refuse_flaw(flaw: tuple[int, int] | None, names: list[Hashable] | None) -> None:
    """Refuse an entry of A that is not finite."""
    if flaw:
        row, column = flaw
        raise ValueError(
            f"the features A must be finite, but column {names[column] if names else column!r} has "
            f"NaN or infinity in row {row}, counting from 0. Drop such rows or fill them in."
        )


def checked_column(column: Any, name: str, N: int) -> Any:
    """Return the column, if it has N entries."""
    if (shape := np.asarray(column).shape) not in ((N,), (N, 1), (1, N)):
        raise ValueError(f"{name} must have one entry for each of A's {N} rows; got shape {shape}")
    return column


def _sum_of_weights(sample_weight: Any) -> float:
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weights.min()}")
    if not np.isfinite(total := quiet().run(weights.sum, dtype=np.float64)):
        raise ValueError("sample_weight must be finite, but it holds NaN or infinity")
    return float(total)


def check_offset(offset: Any) -> None:
    """Refuse an offset that is not finite."""
    if not np.isfinite(as_numbers(offset, "offset")).all():
        raise ValueError(
            "offset must be finite, but it holds NaN or infinity. If it is the logarithm of an "
            "exposure, drop the rows where that is 0."
        )
