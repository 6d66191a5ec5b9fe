"""`minimize` on a Dask cluster beside dask-glm, and from files beside memory."""

import functools
import logging
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import dask.array as da
import dask_glm.algorithms
import distributed
import h5py
import numpy as np

import data
import finitesum as fs
from arrival import TOLERANCES
from harness import duration, finish, header, judged, race, row, seconds


def fit(A, b):
    return fs.minimize(fs.Logistic(A, b), verbose=0).x


def at_loosest(A, b, job):
    """Return the job at the loosest tolerance that brings f - f* to 1e-9 of its first value."""
    p = fs.Logistic(A, b)
    first, fstar = p.fun(p.x0)[0], p.fun(fit(A, b))[0]
    tol = next(
        t for t in TOLERANCES if p.fun(np.asarray(job(t)))[0] - fstar <= 1e-9 * (first - fstar)
    )
    return functools.partial(job, tol)


def on_a_cluster(A, b, client):
    # dask-glm's Newton method, which is its fastest by far, takes no penalty.
    X, y = (da.from_array(part, (len(b) // 8, -1)[: part.ndim]).persist() for part in (A, 1.0 * b))
    peer = at_loosest(A, b, lambda tol: dask_glm.algorithms.newton(X, y, tol=tol))
    times = race({"ours": lambda: fit(X, y), "dask-glm": peer}, rest=0.2)
    header("tall, in eight chunks on two workers", "ours", "dask-glm, Newton", "speed-up")
    row(
        *map(duration, times.values()),
        judged("dask-glm", times["dask-glm"] / times["ours"], at_least=2),
    )
    client.cancel([X, y])


def growth():
    figures = []
    for chunks in 8, 80:
        X = da.random.default_rng(0).standard_normal((37_500 * chunks, 100), chunks=(37_500, -1))
        noise = da.random.default_rng(1).logistic(size=len(X), chunks=37_500)
        X = X.persist()
        job = functools.partial(fit, X, (X[:, :10].sum(1) + noise > 0).persist())
        job()
        took = min(seconds(job), seconds(job))
        tracemalloc.start()
        job()
        figures.append((took, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    (time, memory), (later_time, later_memory) = figures
    header("From 300,000 rows to 3,000,000", "time", "the client's peak memory")
    row(
        judged("growth", later_time / time, at_most=12),
        f"{memory / 1e6:.1f} MB to {later_memory / 1e6:.1f} MB",
    )


def from_files(A, b, folder):
    np.save(folder / "A.npy", A)
    with h5py.File(folder / "A.h5", "w") as file:
        tables = {
            "memory": A,
            "memmap": np.load(folder / "A.npy", "r"),
            "h5py": file.create_dataset("plain", data=A),
            "h5py, chunked": file.create_dataset("chunked", data=A, chunks=(5000, 100)),
        }
        times = race({name: functools.partial(fit, T, b) for name, T in tables.items()})
    memory = times.pop("memory")
    header("From the page cache, over our time in memory", "memory", *times)
    row(duration(memory), *(judged(name, took / memory, at_most=2) for name, took in times.items()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    A, b = data.tall()
    with tempfile.TemporaryDirectory() as folder:
        from_files(A, b, Path(folder))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with distributed.Client(n_workers=2, threads_per_worker=1, **local) as client:
        on_a_cluster(A, b, client)
        growth()
    finish()
