"""From a user's A, b and weights to checked samples, in memory or on Dask's workers."""

from typing import Any

import numpy as np

from finitesum.arrays import quiet, refuse_masked
from finitesum.problems.data.dask_tasks import is_dask
from finitesum.problems.data.dataset import Dataset, as_matrix
from finitesum.problems.data.distributed import Distributed, Reading
from finitesum.problems.data.survey import Survey
from finitesum.problems.data.tables import as_numbers, refuse_reordered
from finitesum.problems.targets import Targets


def read(
    A: Any, b: Any, sample_weight: Any, targets: Targets, intercept: bool
) -> tuple[Any, float]:
    """Return the samples, and the sum of their weights as given."""
    if is_dask(A):
        return _read_by_workers(A, b, sample_weight, targets, intercept)
    matrix = as_matrix(A)
    N = _checked_shape(matrix.shape)
    _check_column(A, b, "b", N)
    targets.learn(b, targets.summary(b), matrix.dtype)
    weights, total = None, float(N)
    if sample_weight is not None:
        _check_column(A, sample_weight, "sample_weight", N)
        given = as_numbers(sample_weight, "sample_weight").astype(np.float64).ravel()
        total = _checked_total(_weight_summary(given)[0])
        targets.check_weights(targets.weight_by_class(b, given))
        weights = (given / total * N).astype(matrix.dtype)
    _check_finite(all(rows.is_finite() for _, rows in matrix.chunks()))
    return Dataset(matrix, targets.encode(b), weights, intercept), total


def _read_by_workers(
    A: Any, b: Any, sample_weight: Any, targets: Targets, intercept: bool
) -> tuple[Any, float]:
    columns: dict[str, Any] = {"b": (b, targets.summary)}
    if sample_weight is not None:
        columns["sample_weight"] = sample_weight, _weight_summary
    for name, (values, _) in columns.items():
        refuse_masked(values, f"{name} must have a value for each sample")
    survey = Survey(A, columns)
    N, dtype = _checked_shape(survey.outline.shape), survey.outline.dtype
    targets.learn(b, targets.summary(np.concatenate(survey.summaries["b"])), dtype)
    total, least = float(N), 1.0
    if sample_weight is not None:
        sums, leasts = zip(*survey.summaries["sample_weight"], strict=True)
        total, least = _checked_total(sum(sums)), min(leasts)
        targets.check_weights(sum(survey.over_columns(targets.weight_by_class)))
    _check_finite(survey.outline.is_finite)
    reading = Reading(targets.encode, N / total, intercept)
    return Distributed(survey, reading, least * N / total), total


def _checked_shape(shape: tuple[int, int]) -> int:
    if 0 in shape:
        raise ValueError(f"A must have a row and a column; got shape {shape}")
    return shape[0]


def _check_finite(is_finite: bool) -> None:
    if not is_finite:
        raise ValueError("the features A must be finite, but some are NaN or infinity")


def _check_column(A: object, column: Any, name: str, N: int) -> None:
    refuse_masked(column, f"{name} must have a value for each sample")
    refuse_reordered(A, column, name)
    if (shape := np.asarray(column).shape) not in ((N,), (N, 1), (1, N)):
        raise ValueError(f"{name} must have one entry for each of A's {N} rows; got shape {shape}")


def _weight_summary(sample_weight: Any) -> tuple[float, float]:
    """Check some weights, and return their sum and the least that is not zero."""
    weights = as_numbers(sample_weight, "sample_weight").astype(np.float64, copy=False)
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weights.min()}")
    return float(quiet().run(weights.sum)), float(weights.min(where=weights > 0, initial=np.inf))


def _checked_total(total: float) -> float:
    if not np.isfinite(total):
        raise ValueError("sample_weight must be finite, but it holds NaN or infinity")
    if total == 0:
        raise ValueError("sample_weight is zero for all samples; at least one must be above zero")
    return total
