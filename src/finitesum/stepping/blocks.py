"""Dense steps on a large x, in blocks that stay in cache for the whole formula."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from finitesum.inputs.arrays import Array, Shape
from finitesum.rules.base import Arrays
from finitesum.stepping.kernel import Kernel, Part
from finitesum.stepping.region import Region
from finitesum.stepping.threads import default_threads, run_together

#: Bytes per array in a block. Threads need larger blocks, or they only fight for the GIL.
BLOCK_BYTES = 128 * 1024
THREADED_BLOCK_BYTES = 512 * 1024
#: A thread has to be given at least this much of x to pay for waking it.
BYTES_PER_THREAD = 384 * 1024
_CACHE_LINE = 64

Index = tuple[slice, ...]


def memory_order(x: Array) -> Literal["C", "F"]:
    """Return the layout in which arrays that go with x are best kept."""
    return "F" if x.flags.fnc else "C"


def aligned_rows(rows: int, size: int, dtype: np.dtype[Any]) -> Array:
    """Return zeroed rows of at least `size` entries, each starting on a cache line."""
    per_line = _CACHE_LINE // dtype.itemsize
    width = -(-size // per_line) * per_line
    memory = np.zeros(rows * width + per_line, dtype)
    start = -memory.__array_interface__["data"][0] % _CACHE_LINE // dtype.itemsize
    return memory[start : start + rows * width].reshape(rows, width)


def _runs(length: int, count: int) -> list[slice]:
    """Divide an axis evenly, on cache lines if it is long."""
    grain = 16 if length >= 256 * count else 1
    edges = [length * i // count // grain * grain for i in range(count)] + [length]
    return [slice(a, b) for a, b in itertools.pairwise(edges) if a < b]


def _shares(shape: Shape, threads: int) -> list[Index]:
    """Divide a C-ordered shape between threads."""
    long_enough = min(16 * threads, max(shape))
    axis = next(axis for axis, length in enumerate(shape) if length >= long_enough)
    whole = (slice(None),) * len(shape)
    return [(*whole[:axis], run, *whole[axis + 1 :]) for run in _runs(shape[axis], threads)]


def _blocks(shape: Shape, most: int) -> Iterator[Index]:
    """Cover a C-ordered shape with even blocks of about `most` entries."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    leading = ([slice(i, i + 1) for i in range(length)] for length in shape[:axis])
    along = _runs(shape[axis], math.ceil(math.prod(shape[axis:]) / most))
    return itertools.product(*leading, along, *([slice(None)] for _ in shape[axis + 1 :]))


def _layout(x: Array, threads: int | None) -> list[tuple[Any, list[Any]]]:
    """Return each thread's share of x, and the blocks within that share."""
    if x.nbytes <= BLOCK_BYTES:
        return [(..., [...])]
    threads = max(1, min(threads or default_threads(), x.nbytes // BYTES_PER_THREAD))
    most = (BLOCK_BYTES if threads == 1 else THREADED_BLOCK_BYTES) // x.itemsize
    flip = -1 if memory_order(x) == "F" else 1
    shares = [share[::flip] for share in _shares(x.shape[::flip], threads)]
    return [(s, [block[::flip] for block in _blocks(x[s].shape[::flip], most)]) for s in shares]


def _block_of(share: Any, block: Any, array: Array) -> Array:
    return np.asarray(array[share][block])


class Blocks:
    """A fixed division of x between threads, and into blocks."""

    def __init__(
        self,
        kernel: Kernel,
        x: Array,
        state: Arrays,
        region: Region | None,
        decay: Array | None,
        threads: int | None,
    ) -> None:
        self._kernel, self._x = kernel, x
        self._shares: list[tuple[Any, list[tuple[Any, Part]]]] = []
        order = memory_order(x)
        for share, blocks in _layout(x, threads):
            spare = aligned_rows(3, max(x[share][block].size for block in blocks), x.dtype)
            parts = []
            for block in blocks:
                select = functools.partial(_block_of, share, block)
                own, *arrays = map(select, (x, *state))
                own_region = region and region.part(select)
                own_decay = select(decay) if decay is not None and decay.ndim else decay
                rows = [row[: own.size].reshape(own.shape, order=order) for row in spare]
                parts.append((block, Part(own, arrays, rows[:2], rows[2], own_region, own_decay)))
            self._shares.append((share, parts))
        self.parts = [part for _, parts in self._shares for _, part in parts]

    def quickest_apply(self) -> Callable[[Array], None]:
        """Return the shortest way to `apply` for a gradient that has x's dtype."""
        if len(self.parts) > 1:
            return self.apply
        return functools.partial(self._kernel.apply, *self.parts[0])

    def apply(self, g: Array) -> None:
        """Take the kernel's prepared step on all of x. g may have any real dtype and layout."""
        if g is not self._x and np.may_share_memory(g, self._x):
            g = g.copy()  # a later block would read what an earlier one wrote
        if len(self._shares) == 1:
            self._apply_share(self._shares[0][1], g)
        else:
            run_together([functools.partial(self._apply_share, p, g[s]) for s, p in self._shares])

    def _apply_share(self, parts: list[tuple[Any, Part]], g: Array) -> None:
        dtype = self._x.dtype
        for block, part in parts:
            self._kernel.apply(*part, g[block].astype(dtype, copy=False))
