"""What counts as a point or a gradient, and the little numerics that every layer shares."""

import contextvars
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

_SILENT = contextvars.Context()
_SILENT.run(np.seterr, all="ignore")

#: ``quiet().run(f, *args)`` calls f without floating-point warnings, for a small part of the
#: cost of ``np.errstate``. A run looks for overflow itself and reports it once.
quiet = _SILENT.copy

#: OpenBLAS takes a dot product of up to this length on one thread.
_SHORT_VECTOR = 10_000


def refuse_masked(value: object, demand: str) -> None:
    """Refuse masked entries, whose hidden values `np.asarray` would bring back."""
    masks = sys.modules.get("numpy.ma")  # whoever has a masked array has imported it
    if masks is not None and type(value) is not np.ndarray:
        for part in value if isinstance(value, list | tuple) else [value]:
            if isinstance(part, masks.MaskedArray) and masks.is_masked(part):
                raise ValueError(f"{demand}; got masked entries. Drop them or fill them in.")


def real_array(value: object, demand: str) -> Array:
    """Return `value` as an array of real numbers, or raise a TypeError that opens with `demand`."""
    refuse_masked(value, demand)
    try:
        array = np.asarray(value)
    except ValueError:
        raise TypeError(f"{demand}; got a {type(value).__name__} of unequal parts") from None
    if array.dtype.kind not in "fiub":
        found = f"{array.dtype.name} values" if array.dtype != object else type(value).__name__
        raise TypeError(f"{demand}; got {'None' if value is None else found}")
    return array


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return float32 for floats that fit in it, and float64 for all else."""
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def precision(*arrays: Array) -> float:
    """Return the machine epsilon of the coarsest of these arrays."""
    return max(float(np.finfo(working_dtype(array.dtype)).eps) for array in arrays)


def as_point(value: object, name: str, may_be_empty: bool = False) -> Array:
    """Return a checked, C-ordered floating-point copy of a user's point."""
    given = real_array(value, f"{name} must be a real number or an array of real numbers")
    x = given.astype(working_dtype(given.dtype), order="C")
    if x.size == 0 and not may_be_empty:
        raise ValueError(f"{name} must have at least one entry")
    if not np.isfinite(x).all():
        raise ValueError(f"{name} must be finite, but it holds NaN or infinity")
    return x


def check_shape(found: Shape, expected: Shape, what: str) -> None:
    """Refuse any shape but x's, where (n,), (n, 1) and (1, n) stand for each other."""
    if found != expected:
        n = math.prod(expected)
        vectors = ((n,), (n, 1), (1, n))
        if found not in vectors or expected not in vectors:
            raise ValueError(f"{what} has shape {found}, but x has shape {expected}")


def frozen(value: object, demand: str) -> float | Array:
    """Return an option as a float, or as a read-only float64 array that copies can share."""
    array = real_array(value, demand)
    if array.size == 1:
        return float(array.item())
    # In this order, since asking a broadcast view whether it is writeable can warn.
    if not array.flags.owndata or array.flags.writeable or array.dtype != np.float64:
        array = array.astype(np.float64)
        array.flags.writeable = False
    return array


def shaped(option: object, x: Array, name: str) -> Array:
    """Return an option as a 0-d array, or as an array in x's shape."""
    array = real_array(option, f"{name} must hold numbers, since x is an array and not a structure")
    if array.ndim:
        check_shape(array.shape, x.shape, name)
        return np.ascontiguousarray(array.reshape(x.shape))
    return array


def dense_gradient(value: object, shape: Shape, source: str) -> Array:
    """Return a gradient as a real array of x's shape. It may share memory with `value`."""
    if type(value) is np.ndarray and value.shape == shape and value.dtype.kind == "f":
        return value
    what = f"the gradient from {source}"
    demand = f"{what} must be one real array of x's shape {shape}"
    if isinstance(value, tuple) and len(value) == 2 and math.prod(shape) == 1:
        raise TypeError(f"{demand}; got a pair")
    g = real_array(value, f"{demand}, not a pair (f, g)" if isinstance(value, tuple) else demand)
    check_shape(g.shape, shape, what)
    return g.reshape(shape)


def norm(array: Array) -> float:
    """Return the Euclidean norm over all entries, also where the squares overflow or vanish."""
    entries = array.astype(np.float64, copy=False).ravel()
    squares = dot(entries, entries)
    if 1e-280 < squares < math.inf:
        return math.sqrt(squares)
    largest = float(np.abs(entries).max())
    if not 0 < largest < math.inf:
        return largest
    with np.errstate(under="ignore"):
        return largest * norm(entries / largest)


def differ(f: float, other: float, eps: float, scale: float = 0.0) -> bool:
    """Say whether two values of f differ by more than rounding, which `scale` may add to."""
    if all(quiet().run(np.float32, value).item() == value for value in (f, other)):
        eps = max(eps, float(np.finfo(np.float32).eps))  # they may come from float32 arithmetic
    return not abs(f - other) <= eps**0.6 * abs(f) + 100 * eps * abs(scale)


def dot(a: Array, b: Array) -> float:
    """Return the dot product over all entries.

    On long vectors BLAS would wake its threads, which then spin and take the cores from ours.
    """
    if a.size <= _SHORT_VECTOR:
        return float(np.vdot(a, b))
    return float(np.einsum("i,i", a.ravel(), b.ravel()))


def is_finite(array: Array) -> bool:
    """Say whether a floating-point array is free of NaN and infinity."""
    return is_within(array, float(np.finfo(array.dtype).max))


def is_within(array: Array, limit: float) -> bool:
    """Say whether every entry is a number no larger in size than `limit`."""
    entries = array.ravel("K")
    # One pass of BLAS settles nearly every case.
    if math.sqrt(quiet().run(entries.dot, entries)) <= limit:
        return True
    return -limit <= float(entries.min()) and float(entries.max()) <= limit
