"""Arrays that live in a file."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from finitesum.arrays import Array


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def is_mapped(array: Array) -> bool:
    """Say whether the array is a memmap, or any view of one."""
    return isinstance(_owner(array).base, mmap.mmap)


class FileView(NamedTuple):
    """Where in a file an array is: what a pickle holds in place of the data."""

    filename: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, array: Array) -> "FileView | None":
        """Locate an array, unless no named file is sure to hold its values."""
        owner = _owner(array)
        if not isinstance(owner, np.memmap) or owner.filename is None or owner.mode == "c":
            return None
        offset = owner.offset + array.ctypes.data - owner.ctypes.data
        return cls(str(owner.filename), offset, array.shape, array.strides, array.dtype)

    def open(self) -> Array:
        """Map the array again, read-only."""
        file = np.memmap(self.filename, mode="r")
        return np.ndarray(self.shape, self.dtype, file, self.offset, self.strides)
