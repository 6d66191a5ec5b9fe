"""Users' tables and columns as arrays. What would lose its meaning as a number is refused."""

import datetime
import os
import sys
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import scipy

from finitesum.data.sliced import is_sliced
from finitesum.inputs.arrays import Array, real_array, refuse_masked

_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
_CURE_FOR_TIMES = "Convert them to numbers in a unit of your choice, such as days since a date"


def _is_pandas(value: object, kind: str) -> bool:
    pandas = sys.modules.get("pandas")  # whoever has such an object has imported it
    return pandas is not None and isinstance(value, getattr(pandas, kind))


def in_pandas(data: Any) -> Any:
    """Return a table or a column of polars or Arrow as pandas', and anything else as it is."""
    return data.to_pandas() if hasattr(data, "to_pandas") else data


def as_table(A: Any) -> Any:
    """Return a user's matrix as a real 2-D array, without a copy if it is one, even on disk."""
    if isinstance(A, str | bytes | os.PathLike | Iterator) or hasattr(A, "collect"):
        raise TypeError(
            f"A must be a table or an array; got a {type(A).__name__}. Read the data first. If it "
            "does not fit in memory, use a memmap, HDF5 or Dask, as docs/large-data.md shows."
        )
    A = in_pandas(A)
    if _is_pandas(A, "DataFrame") and any(_is_pandas(kind, "SparseDtype") for kind in A.dtypes):
        A = _sparse_frame(A)
    elif hasattr(A, "to_scipy_sparse"):  # an array of the package `sparse`
        A = A.to_scipy_sparse()
    elif not (scipy.sparse.issparse(A) or is_sliced(A)):
        A = as_numbers(A, "A")
    if A.dtype.kind not in "fiub":
        raise TypeError(f"A must hold real numbers; got {A.dtype} values")
    if len(A.shape) != 2:
        raise ValueError(f"A must be 2-D, with one row per sample; got shape {A.shape}")
    return A


def as_numbers(data: Any, name: str) -> Array:
    """Return a user's dense data as a real array, without a copy if it is one."""
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return data
    data, demand = in_pandas(data), f"{name} must hold real numbers"
    if _is_pandas(data, "DataFrame") and data.shape[1]:
        kinds = set(data.dtypes)
        if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in kinds):
            return np.asarray(data.to_numpy(np.result_type(*kinds)))
        # One column at a time, since NumPy would turn every entry into a Python object.
        return np.array([as_numbers(c, f"{name}'s column {key!r}") for key, c in data.items()]).T
    try:
        refuse_non_quantities(data, name)
        array = np.asarray(data)
        return real_array(array.astype(np.float64) if array.dtype == object else array, demand)
    except (TypeError, ValueError) as error:
        if str(error).startswith(name):
            raise
        raise ValueError(f"{demand}, with no missing values: {error}") from None


def refuse_non_quantities(data: Any, name: str) -> None:
    """Refuse what NumPy would turn into numbers: "02139", dates, categories and masked entries."""
    refuse_masked(data, f"{name} must hold real numbers")
    if _is_pandas(data, "DataFrame"):
        for key, column in data.select_dtypes(exclude=["floating", "bool"]).items():
            refuse_non_quantities(column, f"{name}'s column {key!r}")
        return
    array = np.asarray(data)
    is_mixed = array.dtype.kind in "OT"
    for kind in set(map(type, array.flat)) if is_mixed else [array.dtype.type][: array.size]:
        if issubclass(kind, (str, bytes, *_TIMES)):
            place, value = next(p for p in np.ndenumerate(array) if isinstance(p[1], kind))
            where = f"{name}'s column {place[1]}" if array.ndim == 2 else name
            if issubclass(kind, _TIMES):
                raise ValueError(f"{where} holds dates or times. {_CURE_FOR_TIMES}.")
            raise ValueError(
                f"{where} holds the text {str(value)!r}. Convert it if it is a quantity, "
                "and one-hot encode it if it is a category."
            )
    if _is_pandas(getattr(data, "dtype", None), "CategoricalDtype"):
        raise ValueError(
            f"{name} is categorical, so its levels are not quantities. One-hot encode it, as "
            "pandas.get_dummies does, or convert it to floats if they are."
        )


def as_labels(b: Any) -> Array:
    """Return class labels as a vector that NumPy can sort and search."""
    labels = np.asarray(in_pandas(b)).ravel()
    # searchsorted misplaces the long strings of StringDType.
    return labels.astype(object) if labels.dtype.kind == "T" else labels


def _sparse_frame(frame: Any) -> Any:
    """Return a frame with sparse columns as a SciPy array. It may have dense columns too."""
    rows, values = [], []
    for key, column in frame.items():
        name, stored = f"A's column {key!r}", column.array
        if _is_pandas(column.dtype, "SparseDtype") and not as_numbers(stored.fill_value, name):
            rows.append(stored.sp_index.indices)
            values.append(as_numbers(stored.sp_values, name))
        else:
            numbers = as_numbers(column, name)
            rows.append(numbers.nonzero()[0].astype(np.int32))
            values.append(numbers[rows[-1]])
    edges = np.cumsum([0, *map(len, rows)])
    parts = np.concatenate(values), np.concatenate(rows), edges
    return scipy.sparse.csc_array(parts, shape=frame.shape)


def column_names(A: object) -> list[Hashable] | None:
    """Return the column labels of a frame of pandas or Dask, or None for data that has none."""
    names = getattr(A, "columns", None)
    return None if names is None else list(names)


def in_column_order(A: Any, names: list[Hashable] | None) -> Any:
    """Return new data with its columns as in training, if both have names."""
    found = column_names(A := in_pandas(A))
    if names is None or found is None or found == names:
        return A
    known, given = set(names), set(found)
    if known != given:
        raise ValueError(
            "A must have the columns of the training data. "
            f"Missing: {[n for n in names if n not in given]!s:.200}. "
            f"Unknown: {[n for n in found if n not in known]!s:.200}."
        )
    if len(known) < max(len(names), len(found)):
        raise ValueError("A's column names repeat, so give the columns in their training order")
    return A[names]


def refuse_reordered(A: Any, column: Any, name: str) -> None:
    """Refuse pandas objects whose rows are the same by label, but not by position."""
    if all(_is_pandas(part, "DataFrame") or _is_pandas(part, "Series") for part in (A, column)):
        ours, theirs = A.index, column.index
        if not ours.equals(theirs) and ours.isin(theirs).all() and theirs.isin(ours).all():
            raise ValueError(
                f"A and {name} have the same index labels in different orders. To match rows by "
                f"label, pass {name}.loc[A.index]; to match by position, pass {name}.to_numpy()."
            )


def label_order(b: Any) -> list[Any] | None:
    """Return the categories of ordered categorical labels, from the lowest."""
    kind: Any = b.dtypes.iloc[0] if hasattr(b, "columns") else getattr(b, "dtype", None)
    return list(kind.categories) if getattr(kind, "ordered", False) else None
