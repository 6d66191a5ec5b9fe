"""Arrays on disk that are read by slices, such as h5py's and Zarr's."""

import itertools
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array

#: Rows that lie closer than this are read in one slice.
_GAP_BYTES = 1 << 16


def is_sliced(A: object) -> bool:
    """Say whether A looks like an array, but is not one that NumPy can compute on."""
    in_memory = "__array_interface__", "__array_ufunc__", "__array_namespace__", "tocsr"
    has_layout = isinstance(getattr(A, "dtype", None), np.dtype) and hasattr(A, "shape")
    return has_layout and hasattr(A, "__getitem__") and not any(hasattr(A, n) for n in in_memory)


def mapped_if_plain(A: Any) -> Any:
    """Return an HDF5 data set that is stored in one piece as a memmap, which copies nothing."""
    file = getattr(A, "file", None)
    if getattr(file, "driver", None) not in ("sec2", "windows") or A.chunks or A.external:
        return A
    offset = A.id.get_offset()
    if offset is None or A.is_virtual or A.id.get_storage_size() != A.nbytes:
        return A
    A.file.flush()
    try:
        array = np.memmap(A.file.filename, A.dtype, "r", offset, A.shape)
    except OSError, ValueError:  # the file has been moved since it was opened
        return A
    ends = slice(None, None, max(len(A) - 1, 1))
    return array if np.array_equal(array[ends], A[ends]) else A


def sorted_rows(idx: Array, N: int) -> tuple[Array, Array]:
    """Return the rows that idx names, in order and each once, and the way back to idx."""
    if idx.min() < -N or idx.max() >= N:
        raise IndexError(f"idx must be below {N}; got {idx.min()} to {idx.max()}")
    return np.unique(idx % N, return_inverse=True)


def rows_by_slices(A: Any, idx: Array, most_rows: int) -> Array:
    """Return the rows in idx, from slices of at most `most_rows` rows."""
    wanted, order = sorted_rows(idx, A.shape[0])
    is_far = np.diff(wanted) * A.shape[1] * A.dtype.itemsize > _GAP_BYTES
    cuts = np.flatnonzero(is_far | (np.diff(wanted // most_rows) > 0)) + 1
    runs = (wanted[a:b] for a, b in itertools.pairwise([0, *cuts, len(wanted)]))
    parts = [np.asarray(A[int(run[0]) : int(run[-1]) + 1])[run - run[0]] for run in runs]
    return np.concatenate(parts)[order]
