"""AdaDelta on news20 with sparse gradients, as it is and spread over more columns."""

import functools
import math
import time

import numpy as np
import scipy.sparse

import direct
import finitesum as fs
import with_torch
from harness import (
    data_folder,
    duration,
    finish,
    header,
    judged,
    load,
    our_batches,
    row,
    solve,
    speed_up,
)


def spread(A, columns):
    """Move each column to a random place among more."""
    places = np.sort(np.random.default_rng(0).choice(columns, A.shape[1], replace=False))
    indices = places[A.indices].astype(A.indices.dtype)
    return scipy.sparse.csr_array((A.data, indices, A.indptr), (A.shape[0], columns))


def compare(A, b, epochs, target):
    p, plain, steps = (
        fs.Logistic(A, b, 0.01 / len(b)),
        direct.Logistic(A, b),
        math.ceil(epochs * len(b) / 10),
    )
    batches = our_batches(len(b), steps)
    ours = functools.partial(solve, "adadelta", p, p.sparse_pgfun, maxit=steps)
    peers = {
        "NumPy": lambda: direct.run("adadelta", plain, steps, batches=batches)[1][-1],
        "PyTorch": lambda: with_torch.run_on_csr(A, b, batches),
    }
    f, gains = ours().fun, []
    for name, peer in peers.items():
        # sparse_pgfun shares the penalty out differently, so the paths differ a little.
        np.testing.assert_allclose(peer(), f, rtol=0.01)
        own, gain = speed_up(ours, peer, least=1)
        gains.append(judged(name, gain, at_least=target))
    row(f"{A.shape[1]:,}", epochs, duration(own / steps), *gains)


def step_between_logs(A, b, steps=5000):
    """Return the seconds per step from pgfun's own clock, which leaves the logged points out."""
    p, clock = fs.Logistic(A, b, 0.01 / len(b)), []

    def pgfun(x, idx):
        clock.append(time.perf_counter())
        return p.sparse_pgfun(x, idx)

    solve("adadelta", p, pgfun, maxit=steps, log_every=1000)
    return (clock[-1] - clock[1]) / (steps - 2)


if __name__ == "__main__":
    A, b = load(data_folder(__doc__), "news20.bz2")
    header("Speed-up of a whole run", "columns", "epochs", "our step", "NumPy", "PyTorch")
    compare(A, b, 3, 8)
    compare(spread(A, 10**6), b, 1, 50)
    header("A step between logged points", "1e5 columns", "1e7 columns", "ratio")
    pairs = [[step_between_logs(spread(A, n), b) for n in (10**5, 10**7)] for _ in range(3)]
    narrow, wide = np.median(pairs, axis=0)
    row(duration(narrow), duration(wide), judged("1e7 columns", wide / narrow, at_most=3))
    finish()
