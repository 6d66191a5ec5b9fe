"""Seconds until f - f* is 1e-6 of its first value, each contender at its loosest tolerance."""

import contextlib
import functools
import multiprocessing
import os
import statistics
import sys
import time
import warnings

import numpy as np
from threadpoolctl import ThreadpoolController, threadpool_limits

import finitesum as fs
from harness import duration, header, judged, race, row, seconds

TOLERANCES = [10.0**-power for power in range(17)]
#: A contender is dropped once a fit takes this many seconds, or this many times the fastest peer's.
MOST_SECONDS, MOST_TIMES = 20, 2
COMPILING = 15  # more seconds for skglm


def in_child(job, patience):
    """Yield what the generator `job` yields in a child process, until it is silent for too long.

    OpenMP hangs in a child whose parent has used it, so no peer may ever run in a parent.
    """
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: [theirs.send(item) for item in job()])
    child.start()
    theirs.close()
    try:
        while ours.poll(patience):
            yield ours.recv()
    except EOFError:
        pass
    finally:
        child.kill()
        child.join()


def loosest(fit, has_arrived, patience):
    """Return the loosest tolerance that arrives and its warm time, or None."""

    def search():
        threadpool_limits(1)
        deadline = time.perf_counter() + 3 * patience
        for tol in TOLERANCES:
            with contextlib.suppress(ArithmeticError, ValueError):  # it may work at the next
                if has_arrived(fit(tol)):
                    yield None
                    yield tol, seconds(functools.partial(fit, tol))
                    return
            if time.perf_counter() > deadline:
                return
            yield None

    return next(filter(None, in_child(search, patience)), None)


def compare(make, peers, fstar=None, tolerances=("ftol",), **fields):
    """Yield our passes and time by default, and our time beside the fastest peer's."""

    def ours(**tolerance):
        return fs.minimize(make(), fs.NewtonOptions(verbose=0, **tolerance, **fields))

    p, out = make(), ours()
    assert out.success
    assert fstar is None or abs(out.fun - fstar) < 1e-9
    l1 = fields.get("l1", 0) * getattr(p, "penalized", 1)

    def has_arrived(x):
        gap = p.fun(x)[0] + np.sum(l1 * np.abs(x)) - out.fun
        if gap < -1e-9 * abs(out.fun):
            os.write(2, b"A peer found a lower f than our f*.\n")
        return gap <= 1e-6 * (out.fvec[0] - out.fun)

    jobs, patience = {"default": ours}, MOST_SECONDS
    for name in tolerances:
        tol = next(tol for tol in TOLERANCES if has_arrived(ours(**{name: tol}).x))
        jobs[name] = functools.partial(ours, **{name: tol})
    found = {}
    for name, fit in peers.items():
        if arrival := loosest(fit, has_arrived, patience + COMPILING * (name == "skglm")):
            found[name] = arrival
            patience = min(patience, 1 + MOST_TIMES * arrival[1])
    print(
        "arrivals:",
        {name: f"{duration(took)} at {tol:g}" for name, (tol, took) in found.items()},
        file=sys.stderr,
    )
    least = min((took for _, took in found.values()), default=0)
    jobs |= {
        n: functools.partial(peers[n], tol)
        for n, (tol, took) in found.items()
        if took < 2 * least + 0.03
    }
    # Some peers' thread pools fight each other, so each peer also runs on one thread.
    alone = ThreadpoolController().wrap(limits=1)
    jobs |= {f"{name}, one thread": alone(job) for name, job in jobs.items() if name in peers}
    times = race(jobs, rounds=5 if least < 2 else 2, least=0.1, rest=0.15)
    own = {name: times.pop(name) for name in tolerances}
    print("ours:", {name: duration(took) for name, took in own.items()}, file=sys.stderr)
    yield out.passes[-1], times.pop("default"), min(own.values()), times


def table(title, cases, mean_target=None, least_target=None):
    """Print a row for each case, which is a name and the arguments of `compare`."""
    warnings.simplefilter("ignore")
    header(
        title,
        "data",
        "ours",
        "fastest peer",
        "its time",
        "speed-up",
        "our default call",
        "its passes",
    )
    gains = []
    for name, make, peers, more in cases:
        ((passes, default, ours, times),) = in_child(
            functools.partial(compare, make, peers, **more), None
        )
        cells = "none arrives", "", ""
        if times:
            peer = min(times, key=times.get)
            gains.append(times[peer] / ours)
            cells = (
                peer,
                duration(times[peer]),
                judged(f"{title}, {name}", gains[-1], at_least=least_target),
            )
        row(name, duration(ours), *cells, duration(default), f"{passes:.0f}")
    mean = statistics.geometric_mean(gains)
    row("geometric mean", "", "", "", judged(title, mean, at_least=mean_target), "", "")
