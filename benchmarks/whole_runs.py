"""Logistic regression with batches of 10, per step with the log, against every peer."""

import functools
import math

import numpy as np

import direct
import finitesum as fs
import with_optax
import with_torch
from harness import (
    OPTIONS,
    data_folder,
    duration,
    finish,
    header,
    judged,
    load,
    our_batches,
    row,
    seconds,
    solve,
    speed_up,
)

# For AdaDelta on a9a: the least speed-up over each peer.
TARGETS = {"NumPy": 2, "NumPy, same pgfun": 1.4, "NumPy, CSR": 8, "PyTorch": 12, "optax": 3}


def compare(name, method, csr, b, count):
    A, N = csr.toarray(), len(b)
    steps = math.ceil(count * N / 10)
    batches = our_batches(N, steps)
    epochs = np.split(batches[: N // 10 * count], count)  # of one length, to compile once
    ours, ours_csr = fs.Logistic(A, b, 0.01 / len(b)), fs.Logistic(csr, b, 0.01 / len(b))
    plain, plain_csr = direct.Logistic(A, b), direct.Logistic(csr, b)
    jitted = with_optax.Logistic(method, A, b)
    cold = seconds(lambda: jitted.run_by_scan(epochs))

    # One epoch, since an oscillating run amplifies rounding.
    f = solve(method, ours, maxit=N // 10).fun
    same = [solve(method, p, maxit=N // 10).fun for p in (ours_csr, plain)]
    same += [
        p.fun(direct.run(method, p, N // 10, batches=batches)[0])[0] for p in (plain, plain_csr)
    ]
    np.testing.assert_allclose(same, f, rtol=1e-6)
    optax_f = [jitted.run_by_steps(epochs)[1], jitted.run_by_scan(epochs)[1]]
    np.testing.assert_allclose(optax_f, f, rtol=0.1 if method == "rmsprop" else 1e-6)
    torch_f = plain.fun(with_torch.run_with_autograd(method, A, b, epochs[0])[0])[0]
    np.testing.assert_allclose(torch_f, f, rtol=0.1 if method in ("rmsprop", "adam") else 1e-6)

    pairs = {
        "NumPy": (ours, lambda: direct.run(method, plain, steps)),
        "NumPy, same pgfun": (plain, lambda: direct.run(method, plain, steps)),
        "NumPy, CSR": (ours_csr, lambda: direct.run(method, plain_csr, steps)),
        "PyTorch": (ours, lambda: with_torch.run_with_autograd(method, A, b, batches)),
        "optax": (ours, lambda: jitted.run_by_steps(epochs)),
        "scan": (ours, lambda: jitted.run_by_scan(epochs)),
    }
    races = {
        peer: speed_up(functools.partial(solve, method, p, maxit=steps), job)
        for peer, (p, job) in pairs.items()
    }
    own, warm = races.pop("scan")
    targets = TARGETS if (name, method) == ("a9a", "adadelta") else {}
    cells = [judged(peer, gain, at_least=targets.get(peer)) for peer, (_, gain) in races.items()]
    row(name, method, duration(own / steps), *cells, f"{cold / own:.2f}x", f"{warm:.2f}x")


def table(folder, cases, epochs=5):
    columns = "data", "method", "our step", *TARGETS, "scan, cold", "scan, warm"
    header("Speed-up of a whole run", *columns)
    for name, methods in cases.items():
        for method in methods:
            compare(name, method, *load(folder, name), epochs)


if __name__ == "__main__":
    table(data_folder(__doc__), {"a9a": OPTIONS, "w8a": ["adadelta"], "mushrooms": ["adadelta"]})
    finish()
