"""32 AdaDelta settings on a9a as one stack, against single runs and optax's vmap."""

import itertools
import math

import numpy as np

import direct
import finitesum as fs
import with_optax
from harness import (
    data_folder,
    duration,
    finish,
    header,
    judged,
    load,
    our_batches,
    race,
    row,
    seconds,
    solve,
)

SETTINGS = list(itertools.product([0.8, 0.9, 0.95, 0.99], np.geomspace(1e-9, 1e-6, 8)))

if __name__ == "__main__":
    csr, b = load(data_folder(__doc__), "a9a")
    A, steps = csr.toarray(), 2 * math.ceil(len(b) / 10)
    p, plain = fs.Logistic(A, b, 0.01 / len(b)), direct.Logistic(A, b)
    grid = [fs.AdaDeltaOptions(rho=r, thres=t, maxit=steps, rng=0, verbose=0) for r, t in SETTINGS]
    jitted, epochs = with_optax.Logistic("adadelta", A, b), np.split(our_batches(p.N, steps), 2)
    jobs = {
        "stack": lambda: [
            o.fun for o in fs.sweep(p.x0, p.N, p.pgfun, p.fun, grid, vectorized=True)
        ],
        "our single runs": lambda: [
            solve("adadelta", p, rho=r, thres=t, maxit=steps).fun for r, t in SETTINGS
        ],
        "NumPy": lambda: [direct.run("adadelta", plain, steps, rho=r, eps=t) for r, t in SETTINGS],
        "optax, warm": lambda: jitted.run_settings(*np.array(SETTINGS).T, epochs),
    }
    cold = seconds(jobs["optax, warm"])
    for other in "our single runs", "optax, warm":
        np.testing.assert_allclose(jobs[other](), jobs["stack"](), rtol=1e-6)
    times = race(jobs, rest=0.15) | {"optax, cold": cold}
    stack, targets = times.pop("stack"), {"our single runs": 5, "NumPy": 12}
    header("Speed-up of a stack of 32, with the log", "per step and setting", *times)
    gains = (judged(name, time / stack, at_least=targets.get(name)) for name, time in times.items())
    row(duration(stack / steps / len(grid)), *gains)
    finish()
