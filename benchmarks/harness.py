"""Timing side by side, the data sets, and the report."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.datasets import load_breast_cancer, load_svmlight_file
from sklearn.preprocessing import normalize, scale

import finitesum as fs

OPTIONS = {
    "adadelta": fs.AdaDeltaOptions,
    "sgd": fs.SGDOptions,
    "adagrad": fs.AdaGradOptions,
    "rmsprop": fs.RMSPropOptions,
    "adam": fs.AdamOptions,
}
_missed = []


def data_folder(description):
    """Read the command line of a benchmark that needs the LIBSVM files."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder with a9a, w8a, mushrooms and the rest")
    return parser.parse_args().data


def load(folder, name):
    """Return a CSR matrix and labels of -1 and +1."""
    if name == "breast cancer":
        A, b = load_breast_cancer(return_X_y=True)
        A = scale(A)
    else:
        A, b = load_svmlight_file(folder / name)
    if name.startswith("news20"):
        A, b = normalize(A), b > 10
    return scipy.sparse.csr_array(A), np.where(b == b.max(), 1.0, -1.0)


def solve(method, p, pgfun=None, **fields):
    """Run one of our methods silently and with a fixed seed."""
    opts = OPTIONS[method](**{"verbose": 0, "rng": 0} | fields)
    return getattr(fs, method)(p.x0, p.N, pgfun or p.pgfun, p.fun, opts)[1]


def our_batches(N, steps, batchsize=10):
    """Return the batches that `solve` sees, so that a peer can be given the same."""
    seen = []
    opts = fs.SGDOptions(maxit=steps, batchsize=batchsize, verbose=0, rng=0)
    fs.sgd(0.0, N, lambda x, idx: seen.append(idx) or x, lambda x: (0.0, None), opts)
    return np.array(seen)


def seconds(job):
    """Time one call."""
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def race(jobs, rounds=5, least=0.05, rest=0.0):
    """Return each job's seconds per call: the first job's median, times the median ratio to it.

    A shared machine changes speed from one second to the next, so the jobs take turns and each
    ratio is taken within a round. A quick job is repeated for `least` seconds a turn. `rest` is a
    pause before each turn, for the last contender's threads to stop spinning.
    """
    calls = {}
    for name, job in jobs.items():
        job()  # warm up
        calls[name] = max(1, int(least / seconds(job)))
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(rest)
            start = time.perf_counter()
            for _ in range(calls[name]):
                job()
            times[name].append((time.perf_counter() - start) / calls[name])
    first = np.array(next(iter(times.values())))
    return {name: np.median(first) * np.median(turns / first) for name, turns in times.items()}


def speed_up(ours, peer, least=0.3):
    """Race two long jobs by themselves, so that their turns are close. Return our time and gain."""
    times = race({"ours": ours, "peer": peer}, rounds=7, least=least, rest=0.1)
    return times["ours"], times["peer"] / times["ours"]


def duration(value):
    """Write seconds in a handy unit."""
    unit, size = next(
        (u, s) for u, s in (("s", 1), ("ms", 1e-3), ("us", 1e-6)) if value >= s or u == "us"
    )
    return f"{float(f'{value / size:.3g}'):g} {unit}"


def judged(what, value, *, at_least=None, at_most=None, form="{:.2f}x"):
    """Write a figure, and remember it if it misses its target."""
    text = form.format(value)
    if (at_least is not None and value < at_least) or (at_most is not None and value > at_most):
        _missed.append(f"{what}: {text}, target {at_least or at_most}")
        return f"{text} MISSED"
    return text


def header(title, *columns):
    """Start a Markdown table."""
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def finish():
    """Exit with a failure if any target was missed."""
    if _missed:
        sys.exit("\nTargets missed:\n" + "\n".join(_missed))
    print("\nAll targets met.")
