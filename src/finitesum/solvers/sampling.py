"""The endless stream of sample indices, cut into batches.

The stream is made in blocks, each from the seed and its own number. So any position can be
reached at once, and a resumed run needs no generator state.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from finitesum.inputs.arrays import Array

# Saved runs go on in this same stream, so this size and the draws below must not change.
_BLOCK = 16384


def _blocks(sampling: str, N: int, seed: int, position: int) -> Iterator[Array]:
    size = N * max(1, _BLOCK // N) if sampling == "shuffle" else _BLOCK
    first, skip = divmod(position, size)
    block: Array
    for number in itertools.count(first):
        if sampling == "cyclic":
            block = (np.arange(size) + number * size % N) % N
        elif sampling == "shuffle":
            epochs: Array = np.tile(np.arange(N), (size // N, 1))
            block = np.random.default_rng([seed, number]).permuted(epochs, axis=1, out=epochs)
        else:
            block = np.random.default_rng([seed, number]).integers(N, size=size)
        yield block.ravel()[skip:]
        skip = 0


def _tables(blocks: Iterator[Array], batchsize: int) -> Iterator[Array]:
    waiting: list[Array] = []
    count = 0
    for block in blocks:
        waiting.append(block)
        count += block.size
        if count >= batchsize:
            samples = np.concatenate(waiting)
            count %= batchsize
            waiting = [samples[samples.size - count :]]
            yield samples[: samples.size - count].reshape(-1, batchsize)


def batches(sampling: str, N: int, batchsize: int, seed: int, k: int) -> Iterator[Array]:
    """Yield the batches of the steps after k. No two share memory: a user may change them."""
    blocks = _blocks(sampling, N, seed, k * batchsize)
    return itertools.chain.from_iterable(_tables(blocks, batchsize))
