"""Every public call on synthetic inputs of many shapes, beside what a user would write instead."""

import functools
import io
import itertools
import subprocess
import sys
import tempfile
import tracemalloc
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.sparse

import direct
import finitesum as fs
from harness import OPTIONS, duration, finish, header, judged, race, row, seconds, solve

# The fixed costs that the manual states. Beyond them, nothing may be 20% slower than plain code.
FIXED = {"pgfun": 2e-6, "fun": 10e-6, "predict": 40e-6, "run": 500e-6}
BATCHES = 1, 10, 1000
rng = np.random.default_rng(1)
quick = functools.partial(race, rounds=11, least=0.01)


def sparse(lengths, n, dtype):
    rows = np.repeat(np.arange(len(lengths)), lengths)
    entries = rng.standard_normal(rows.size).astype(dtype), (rows, rng.integers(n, size=rows.size))
    return scipy.sparse.csr_array(entries, (len(lengths), n))


def matrices(dtype, folder):
    """Yield each kind of A, and the form of it that plain code would work on."""
    dense = {"tiny": (20, 3), "tall": (300_000, 8), "wide": (300, 20_000), "medium": (10_000, 200)}
    for name, shape in dense.items():
        A = rng.standard_normal(shape, dtype)
        yield name, A, A
    yield "DataFrame", pd.DataFrame(A), A
    np.save(path := folder / f"{dtype}.npy", A)
    yield "memmap", *[np.load(path, mmap_mode="r")] * 2
    uneven = np.where(np.arange(20_000) % 2000, 10, 30_000)
    for name, lengths, n in (
        ("tiny CSR", [2] * 20, 5),
        ("narrow CSR", [8] * 30_000, 60),
        ("very sparse CSR", rng.poisson(2, 50_000), 200_000),
        ("CSR, a few long rows", uneven, 50_000),
        ("CSR, 300 a row", [300] * 5000, 5000),
    ):
        A = sparse(lengths, n, dtype)
        yield name, A, A
    yield "CSC", A.tocsc(), A
    yield "COO", A.tocoo(), A


def relative_time(what, kind, ours, plain):
    """Write our time over the plain code's. It is judged without the fixed cost."""
    times = quick({"ours": ours, "plain": plain})
    verdict = judged(what, (times["ours"] - FIXED[kind]) / times["plain"], at_most=1.2)
    return f"{times['ours'] / times['plain']:.2f}" + " MISSED" * ("MISSED" in verdict)


def calls_of(p, plain, A, plain_A):
    x = (0.1 * rng.standard_normal(p.x0.size)).astype(p.x0.dtype)
    np.testing.assert_allclose(p.fun(x)[0], plain.fun(x)[0], rtol=1e-4)
    for size in BATCHES:
        batches = rng.integers(p.N, size=(max(3, 300 // size), size))
        np.testing.assert_allclose(
            p.pgfun(x, batches[0]), plain.pgfun(x, batches[0]), atol=1e-3, rtol=1e-3
        )
        streams = [itertools.cycle(batches) for _ in range(2)]
        jobs = (
            lambda q=q, s=s: q.pgfun(x, next(s)) for q, s in zip((p, plain), streams, strict=True)
        )
        yield "pgfun", *jobs
    yield "fun", lambda: p.fun(x), lambda: plain.fun(x)
    given = A if isinstance(A, pd.DataFrame) or scipy.sparse.issparse(A) else plain_A
    yield "predict", lambda: p.predict(x, A), lambda: plain.predict(x, given)
    for size in BATCHES:
        steps = 10 if size * x.size > 10**6 else 200
        numbers = {"batchsize": size, "alpha": 1e-4}
        yield (
            "run",
            lambda steps=steps, numbers=numbers: solve("adagrad", p, maxit=steps, **numbers),
            lambda steps=steps, numbers=numbers: plain.fun(
                direct.run("adagrad", plain, steps, **numbers)[0]
            ),
        )


def problems(folder):
    columns = *(f"pgfun {n}" for n in BATCHES), "fun", "predict", *(f"run {n}" for n in BATCHES)
    for kind, dtype in itertools.product(("Logistic", "LeastSquares"), ("float64", "float32")):
        header(f"{kind}, {dtype}: our time over plain code's", "A", "construction", *columns)
        for name, A, plain_A in matrices(dtype, folder):
            b = np.resize([1, -1, -1], A.shape[0]).astype(dtype)
            build = functools.partial(getattr(fs, kind), A, b, 0.01 / len(b) * (kind == "Logistic"))
            p, plain, cells = build(), getattr(direct, kind)(plain_A, b), []
            for column, call in zip(columns, calls_of(p, plain, A, plain_A), strict=True):
                cells.append(relative_time(f"{kind}, {dtype}, {name}, {column}", *call))
            row(name, duration(quick({0: build})[0]), *cells)


def synthetic(N, n, dtype="float64"):
    A = rng.standard_normal((N, n), dtype)
    return A, np.sign(A[:, 0] + rng.standard_normal(N)).astype(dtype)


def methods():
    header(
        "Whole runs: our time over plain code's",
        "method",
        "dtype",
        *(f"batch {n}" for n in BATCHES),
        "tiny, logging each step",
    )
    for method, dtype in itertools.product(OPTIONS, ("float64", "float32")):
        cells = []
        for data, size in [
            *((synthetic(5000, 40, dtype), n) for n in BATCHES),
            (synthetic(8, 2, dtype), 10),
        ]:
            plain = direct.Logistic(*data)  # the same functions for both, to show the loop alone
            ours = functools.partial(solve, method, plain, maxit=1000, batchsize=size)
            theirs = functools.partial(direct.run, method, plain, 1000, size)
            what = f"{method}, {dtype}, {plain.N} samples, batch {size}"
            cells.append(relative_time(what, "run", ours, theirs))
        row(method, dtype, *cells)


def shared_options(folder):
    p, path = fs.Logistic(*synthetic(5000, 40)), folder / "checkpoint.npz"
    changes = {
        "shuffle": {"sampling": "shuffle"},
        "cyclic": {"sampling": "cyclic"},
        "verbose=2": {"verbose": 2},
        "log_every=0.1": {"log_every": 0.1},
        "gtol": {"gtol": 0},
        "callback": {"callback": lambda out: None},
        "bounds": {"bounds": (-1, 1)},
        "schedule": {"alpha": lambda k: 1 / (1 + 1e-4 * k)},
        "variance_reduction": {"variance_reduction": True},
        "checkpoint": {"checkpoint": path},
        "progress": {"progress": True},
    }

    def run(change):
        path.unlink(missing_ok=True)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            solve("adadelta", p, epochs=40, **change)

    def cost(name):
        times = race({"off": lambda: run({}), "on": lambda: run(changes[name])}, 21)
        most = 1.03 if name == "progress" else None
        return judged(name, times["on"] / times["off"], at_most=most, form="{:.3f}x")

    header("Cost of each option, over the defaults", *changes)
    row(*map(cost, changes))


def other_calls(folder):
    data = synthetic(5000, 40)
    p, plain, path = (
        fs.Logistic(*data, 0.01 / len(data[1])),
        direct.Logistic(*data),
        folder / "run.npz",
    )
    x, out = np.full(40, 0.1), solve("adadelta", p)
    grid = [fs.AdamOptions(alpha=a, maxit=500, verbose=0) for a in np.geomspace(1e-4, 1e-2, 16)]
    example = Path(__file__).parents[1] / "examples" / "logistic_regression.py"

    def python(*arguments):
        return lambda: subprocess.run(
            [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
        )

    def plain_sweep():
        return [direct.run("adam", plain, 500, alpha=o.alpha) for o in grid]

    pairs = {
        "a run of no steps": (
            lambda: solve("adadelta", p, maxit=0),
            lambda: direct.run("adadelta", plain, 0),
        ),
        "check_gradient": (
            lambda: fs.check_gradient(x, p.N, p.pgfun, p.fun),
            lambda: scipy.optimize.check_grad(
                lambda x: plain.fun(x)[0], lambda x: plain.fun(x)[1], x
            ),
        ),
        "sweep of 16": (lambda: fs.sweep(p.x0, p.N, p.pgfun, p.fun, grid), plain_sweep),
        "the same, vectorized": (
            lambda: fs.sweep(p.x0, p.N, p.pgfun, p.fun, grid, True),
            plain_sweep,
        ),
        "scipy_method, 200 steps": (
            lambda: scipy.optimize.minimize(
                plain.fun, x, jac=True, method=fs.scipy_method("adadelta"), options={"maxiter": 200}
            ),
            lambda: list(itertools.islice(direct.adadelta(x, lambda x: plain.fun(x)[1]), 200)),
        ),
        "save": (
            lambda: out.save(path),
            lambda: np.savez(folder / "plain.npz", out.x, out.fvec, out.nrmG, out.epoch),
        ),
        "load": (lambda: fs.Result.load(path), lambda: dict(np.load(folder / "plain.npz"))),
        "import": (python("-c", "import finitesum"), python("-c", "import numpy")),
        "the example": (
            python(example),
            python("-c", "import sklearn.datasets, matplotlib.figure"),
        ),
    }
    header("Other calls", "call", "ours", "plain code, or the imports alone")
    for name, jobs in pairs.items():
        row(name, *map(duration, race(dict(enumerate(jobs)), 3).values()))


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(folder):
    def long_log(rows):
        opts = fs.SGDOptions(maxit=rows, batchsize=1, verbose=0, callback=lambda out: None)
        return lambda: fs.sgd([1.0], 1, lambda x, idx: x, lambda x: (x[0], x), opts)[1].save(
            folder / "log.npz"
        )

    def whole_job(A, b):
        def job():
            p = fs.Logistic(A, b, 0.01 / len(b))
            p.predict(solve("adadelta", p, epochs=1, batchsize=100, sampling="shuffle").x, A)

        return job

    def sweep(count):
        p, grid = fs.Logistic(*synthetic(1000, 50)), np.linspace(0.5, 0.99, count)
        grid = [fs.AdaDeltaOptions(rho=rho, maxit=200, verbose=0) for rho in grid]
        return lambda: fs.sweep(p.x0, p.N, p.pgfun, p.fun, grid, vectorized=True)

    jobs = {
        "rows of the log, to 1e6": (long_log, 10**5),
        "samples, to 2e6": (lambda N: whole_job(*synthetic(N, 50)), 200_000),
        "sparse samples, to 1e6": (
            lambda N: whole_job(sparse([20] * N, 10_000, "f8"), np.arange(N) % 2),
            10**5,
        ),
        "columns, to 5e5": (lambda n: whole_job(*synthetic(400, n)), 50_000),
        "settings, to 1,000": (sweep, 100),
    }
    header("At ten times the size", "of", "time", "peak memory")
    for name, (make, size) in jobs.items():
        small, large = make(size), make(10 * size)
        times = [min(seconds(job), seconds(job)) for job in (small, large)]
        # Leaving the cache, or a container's spare room, may cost up to a factor of two.
        ratios = times[1] / times[0], peak_bytes(large) / peak_bytes(small)
        row(name, *(judged(name, ratio, at_most=20, form="{:.1f}x") for ratio in ratios))


if __name__ == "__main__":
    parts = {
        "problems": problems,
        "methods": lambda _: methods(),
        "options": shared_options,
        "others": other_calls,
        "growth": growth,
    }
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))
    finish()
