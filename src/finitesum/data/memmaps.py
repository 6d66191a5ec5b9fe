"""Arrays that live in a file."""

import mmap
import os
import zlib
from typing import Any, NamedTuple

import numpy as np

from finitesum.inputs.arrays import Array

_SAMPLED_ROWS = 256


def _mapping(array: Any) -> Array | None:
    """Return the array that holds the map, through any chain of views."""
    while (base := getattr(array, "base", None)) is not None:
        if isinstance(base, mmap.mmap):
            return array  # type: ignore[no-any-return]
        array = base
    return None


def is_mapped(array: Array) -> bool:
    """Say whether the array is a memmap, or any view of one."""
    return _mapping(array) is not None


def _checksum(array: Array) -> int:
    """Sum up some rows from all over the array."""
    places = np.linspace(0, len(array) - 1, min(len(array), _SAMPLED_ROWS)).astype(int)
    return zlib.crc32(array[places, :: max(1, array.shape[1] // 1024)].tobytes())


def _identity(filename: str) -> int | None:
    try:
        return os.stat(filename).st_ino
    except OSError:
        return None


class MappedFile:
    """The file behind a memmap, as it was when a problem was made from it."""

    def __init__(self, array: Array) -> None:
        owner = _mapping(array)
        self._owner = owner if isinstance(owner, np.memmap) and owner.mode != "c" else None
        self._name = self._owner is not None and self._owner.filename and str(self._owner.filename)
        self._identity = _identity(self._name) if self._name else None

    def view(self, array: Array) -> FileView | None:
        """Locate the array, unless no named file is sure to hold its values."""
        if self._owner is None or not self._name:
            return None
        if self._identity is None or _identity(self._name) != self._identity:
            raise ValueError(_changed(self._name))
        offset = self._owner.offset + array.ctypes.data - self._owner.ctypes.data
        layout = array.shape, array.strides, array.dtype
        return FileView(self._name, offset, *layout, _checksum(array))


def _changed(filename: str) -> str:
    return (
        f"the memmap's file {filename} has been replaced or deleted, or is not the same for the "
        "workers. Open it again and make the problem anew, or pass np.array(A)."
    )


class FileView(NamedTuple):
    """Where in a file an array is: what a pickle holds in place of the data."""

    filename: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    checksum: int

    def open(self) -> Array:
        """Map the array again, read-only, and make sure that it is the same."""
        try:
            file = np.memmap(self.filename, mode="r")
            array: Array = np.ndarray(self.shape, self.dtype, file, self.offset, self.strides)
        except (OSError, TypeError, ValueError) as error:
            raise ValueError(_changed(self.filename)) from error
        if _checksum(array) != self.checksum:
            raise ValueError(_changed(self.filename))
        return array
