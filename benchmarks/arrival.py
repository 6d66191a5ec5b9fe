"""Our default call, beside the peer that is first to get f - f* to 1e-9 of its first value."""

import contextlib
import functools
import multiprocessing
import statistics
import time
import warnings

import numpy as np
from threadpoolctl import ThreadpoolController, threadpool_limits

import finitesum as fs
from harness import duration, header, judged, race, row, seconds

TOLERANCES = [10.0**-power for power in range(2, 17)]
#: A peer is dropped once a fit takes this many seconds, or this many times the fastest peer's.
MOST_SECONDS, MOST_TIMES = 20, 1.5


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
        deadline = time.perf_counter() + 4 * patience
        for tol in TOLERANCES:
            with contextlib.suppress(ArithmeticError, ValueError):  # it may work at the next
                start = time.perf_counter()
                x, took = fit(tol), time.perf_counter() - start
                if has_arrived(x):
                    # One slow reading must not hide the fastest peer. The first is also cold.
                    repeats = 3 if took < 0.03 else int(tol == TOLERANCES[0])
                    again = [seconds(functools.partial(fit, tol)) for _ in range(repeats)]
                    yield tol, min([took, *again])
                    return
            if time.perf_counter() > deadline:
                return
            yield None

    return next(filter(None, in_child(search, patience)), None)


def compare(make, peers, fstar=None, **fields):
    """Yield our time, and the times of the fastest peers."""

    def ours():
        return fs.minimize(make(), fs.NewtonOptions(verbose=0, **fields))

    p, out = make(), ours()
    assert out.success
    assert fstar is None or abs(out.fun - fstar) < 1e-9
    l1 = fields.get("l1", 0) * getattr(p, "penalized", 1)

    def has_arrived(x):
        gap = (p.fun(x)[0] + np.sum(l1 * np.abs(x)) - out.fun) / (out.fvec[0] - out.fun)
        if gap < -1e-9:
            raise RuntimeError("a peer found a lower f than our f*")
        return gap <= 1e-9

    found, patience = {}, min(MOST_SECONDS, 1 + 20 * out.time[-1])
    for name, fit in peers.items():
        if name == "skglm":
            fit(1e-3)  # it compiles each part when that is first needed
        if arrival := loosest(fit, has_arrived, patience):
            found[name] = arrival
            patience = min(patience, 0.1 + MOST_TIMES * arrival[1])
    jobs = {"ours": ours}
    for name in sorted(found, key=lambda name: found[name][1])[: 2 if patience < 1 else 1]:
        # Some peers' thread pools fight each other, so the peer also runs on one thread.
        jobs[name] = functools.partial(peers[name], found[name][0])
        jobs[f"{name}, one thread"] = ThreadpoolController().wrap(limits=1)(jobs[name])
    times = race(jobs, rounds=5 if patience < 1 else 2, least=0.05, rest=0.1)
    yield times.pop("ours"), times


def table(title, cases, mean_target=None, least_target=None):
    """Print a row for each case, which is a name and the arguments of `compare`."""
    warnings.simplefilter("ignore")
    header(title, "data", "ours", "fastest peer", "speed-up")
    gains = []
    for name, make, peers, more in cases:
        ((ours, times),) = in_child(functools.partial(compare, make, peers, **more), None)
        cells = "none arrives", ""
        if times:
            peer = min(times, key=times.get)
            gains.append(times[peer] / ours)
            gain = judged(f"{title}, {name}", gains[-1], at_least=least_target)
            cells = peer.removesuffix(", one thread"), gain
        row(name, duration(ours), *cells)
    mean = statistics.geometric_mean(gains)
    row("geometric mean", "", "", judged(title, mean, at_least=mean_target))
