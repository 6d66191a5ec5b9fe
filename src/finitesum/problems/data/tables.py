"""Users' tables and columns as arrays, with the meaning that pandas gave them kept."""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np
import scipy

from finitesum.arrays import Array, real_array, refuse_masked
from finitesum.problems.data.sliced import is_sliced


def _is_pandas(value: object, kind: str) -> bool:
    pandas = sys.modules.get("pandas")  # whoever has such an object has imported it
    return pandas is not None and isinstance(value, getattr(pandas, kind))


def as_table(A: Any) -> Any:
    """Return a user's matrix as a real 2-D array, without a copy if it is one, even on disk."""
    if _is_pandas(A, "DataFrame") and any(_is_pandas(kind, "SparseDtype") for kind in A.dtypes):
        A = _sparse_frame(A)
    elif not (scipy.sparse.issparse(A) or is_sliced(A)):
        A = as_numbers(A, "A")
    elif A.dtype.kind not in "fiub":
        raise TypeError(f"A must hold real numbers; got {A.dtype} values")
    if len(A.shape) != 2:
        raise ValueError(f"A must be 2-D, with one row per sample; got shape {A.shape}")
    return A


def as_numbers(data: Any, name: str) -> Array:
    """Return a user's dense data as a real array, without a copy if it is one."""
    demand = f"{name} must hold real numbers"
    refuse_masked(data, demand)
    if _is_pandas(data, "DataFrame") and len(kinds := set(data.dtypes)) > 1:
        # One column at a time, since NumPy would turn every entry into a Python object.
        if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in kinds):
            return np.asarray(data.to_numpy(np.result_type(*kinds)))
        columns = [as_numbers(part, f"{name}'s column {key!r}") for key, part in data.items()]
        return np.column_stack(columns)
    try:
        array = np.asarray(data)
        if array.dtype.kind in "OUS":
            _refuse_text(array, column_names(data))
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{demand}, with no text or missing values: {error}") from None
    return real_array(array, demand)


def _refuse_text(array: Array, names: list[Hashable] | None) -> None:
    """NumPy would read a postcode such as "02139" as a quantity."""
    if any(issubclass(kind, str | bytes) for kind in set(map(type, array.flat))):
        place, text = next(p for p in np.ndenumerate(array) if isinstance(p[1], str | bytes))
        where = f"column {names[place[1]] if names else place[1]!r}" if array.ndim == 2 else "it"
        raise ValueError(
            f"{where} holds the text {str(text)!r}. Convert it if it is a quantity, "
            "and one-hot encode it if it is a category"
        )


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
    """Return a DataFrame's column labels, or None for data that has none."""
    names = getattr(A, "columns", None)
    return None if names is None else list(names)


def in_column_order(A: Any, names: list[Hashable] | None) -> Any:
    """Return new data with its columns as in training, if both have names."""
    found = column_names(A)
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


def refuse_reordered(A: object, column: Any, name: str) -> None:
    """Refuse pandas objects whose rows are the same by label, but not by position."""
    if all(_is_pandas(part, "DataFrame") or _is_pandas(part, "Series") for part in (A, column)):
        ours, theirs = A.index, column.index  # type: ignore[attr-defined]
        if not ours.equals(theirs) and ours.isin(theirs).all() and theirs.isin(ours).all():
            raise ValueError(
                f"A and {name} have the same index labels in different orders. To match rows by "
                f"label, pass {name}.loc[A.index]; to match by position, pass {name}.to_numpy()."
            )


def label_order(b: Any) -> list[Any] | None:
    """Return the categories of ordered categorical labels, from the lowest."""
    kind = b.dtypes.iloc[0] if _is_pandas(b, "DataFrame") else getattr(b, "dtype", None)
    return list(kind.categories) if getattr(kind, "ordered", False) else None  # type: ignore[union-attr]
