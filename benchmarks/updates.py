"""The update alone, from 100 to 1e7 parameters, against PyTorch and jitted optax."""

import argparse
import functools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import finitesum as fs
import with_optax
import with_torch
from finitesum.stepping.threads import default_threads
from harness import OPTIONS, duration, finish, header, judged, race, row

SIZES = (100, 10**3, 10**4, 3 * 10**4, 10**5, 3 * 10**5, 10**6, 3 * 10**6, 10**7)
# For AdaDelta in float64: the least speed-up over PyTorch and over optax.
TARGETS = {100: (8, 2), 10**4: (2.5, 1.5), 10**5: (1, 1), 10**6: (2, 1.2), 10**7: (2.5, 2)}


def gradient(n, dtype):
    rng = np.random.default_rng(0)
    return (rng.uniform(0.5, 1.5, n) * rng.choice([-1, 1], n)).astype(dtype)


def updaters(method, g):
    stepper = fs.Stepper(np.zeros_like(g), OPTIONS[method]())
    jobs = {
        "ours": lambda: (stepper.step(g), stepper.x)[1],
        "optax": with_optax.updater(method, g),
        "loop": with_torch.updater(method, g, foreach=False),
        "foreach": with_torch.updater(method, g, foreach=True),
    }
    if method in with_torch.HAVE_FUSED:
        jobs["fused"] = with_torch.updater(method, g, fused=True)
    return jobs


def check_agreement(method):
    """Compare step 200, by when RMSProp's first step no longer shows."""
    changes = []
    for update in updaters(method, gradient(1000, np.float64)).values():
        path = [np.asarray(update()).copy() for _ in range(200)]
        changes.append(path[-1] - path[-2])
    for change in changes[1:]:
        np.testing.assert_allclose(change, changes[0], rtol=1e-3)


def compare(method, dtype):
    header(f"{method}, {dtype}", "parameters", "our step", "PyTorch", "optax", "PyTorch, fused")
    for n in SIZES:
        times = race(updaters(method, gradient(n, dtype)), rounds=11, rest=0.02)
        ours, on_target = times["ours"], (method, dtype) == ("adadelta", "float64")
        least = TARGETS.get(n, (None, None)) if on_target else (None, None)
        row(
            f"{n:,}",
            duration(ours),
            judged(f"PyTorch, {n}", min(times["loop"], times["foreach"]) / ours, at_least=least[0]),
            judged(f"optax, {n}", times["optax"] / ours, at_least=least[1]),
            f"{times['fused'] / ours:.2f}x" if "fused" in times else "",
        )


def memory_bound(n=10**7):
    """Compare AdaDelta with reading g, and reading and writing x and the state, once."""
    g, threads = gradient(n, np.float64), default_threads()
    stepper = fs.Stepper(np.zeros(n), fs.AdaDelta())
    shares = zip(*(np.array_split(a, threads) for a in (g, *np.ones((3, n)))), strict=True)

    def stream(g, x, m, d):
        x += g
        np.negative(m, m)
        np.negative(d, d)

    jobs = [functools.partial(stream, *share) for share in shares]
    with ThreadPoolExecutor(threads) as pool:
        times = race(
            {
                "ours": lambda: stepper.step(g),
                "stream": lambda: list(pool.map(lambda job: job(), jobs)),
            },
            least=0.2,
        )
    tracemalloc.start()
    stepper.step(g)
    share = tracemalloc.get_traced_memory()[1] / g.nbytes
    tracemalloc.stop()
    header("AdaDelta at 1e7 parameters", "over the time to stream its arrays", "allocated, of x")
    row(
        f"{times['ours'] / times['stream']:.2f}x",
        judged("allocation", share, at_most=0.05, form="{:.3%}"),
    )


def after_zeros(method, dtype, n=10**4):
    fresh, aged = (fs.Stepper(np.ones(n, dtype), OPTIONS[method]()) for _ in range(2))
    g, zero = gradient(n, dtype), np.zeros(n, dtype)
    aged.step(g)
    for _ in range(20_000):
        aged.step(zero)
    times = race({"fresh": lambda: fresh.step(g), "aged": lambda: aged.step(zero)}, 9, 0.02)
    return judged(f"{method} after zeros", times["aged"] / times["fresh"], at_most=1.2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(OPTIONS), help="default: all")
    methods, dtypes = parser.parse_args().methods, ("float64", "float32")
    for method in methods:
        check_agreement(method)
        for dtype in dtypes:
            compare(method, dtype)
    memory_bound()
    header("A step after 20,000 zero gradients, over a fresh one", "method", *dtypes)
    for method in methods:
        row(method, *(after_zeros(method, dtype) for dtype in dtypes))
    finish()
