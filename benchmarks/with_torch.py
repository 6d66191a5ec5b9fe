"""The PyTorch peer."""

import numpy as np
import torch
from torch.nn.functional import softplus

import direct

# PyTorch adds eps outside the root in RMSprop and Adam, so those two only come close to ours.
OPTIMISERS = {
    "adadelta": lambda x, **how: torch.optim.Adadelta([x], rho=0.95, eps=1e-7, **how),
    "sgd": lambda x, **how: torch.optim.SGD([x], lr=1e-2, momentum=0.9, **how),
    "adagrad": lambda x, **how: torch.optim.Adagrad(
        [x], lr=1e-2, initial_accumulator_value=1e-7, eps=0, **how
    ),
    "rmsprop": lambda x, **how: torch.optim.RMSprop([x], lr=1e-2, alpha=0.9, eps=3e-4, **how),
    "adam": lambda x, **how: torch.optim.Adam([x], lr=1e-3, eps=3e-4, **how),
}
HAVE_FUSED = ("sgd", "adagrad", "adam")


def updater(method, g, **how):
    """Return a function that takes one step from zero with the gradient g, and returns x."""
    x = torch.zeros_like(torch.from_numpy(g))
    x.grad = torch.from_numpy(g.copy())
    optimiser = OPTIMISERS[method](x, **how)
    return lambda: (optimiser.step(), x)[1]


def run_with_autograd(method, A, b, batches):
    """Fit dense logistic regression, logging each epoch. Return x and the log."""
    A, b, N = torch.from_numpy(A), torch.from_numpy(b), len(b)
    x = torch.zeros(A.shape[1], dtype=A.dtype, requires_grad=True)
    # Weight decay gives the penalty's gradient more cheaply than autograd would.
    optimiser = OPTIMISERS[method](x, weight_decay=0.02 / N)

    def log():
        f = softplus(-b * (A @ x)).mean() + 0.01 / N * (x @ x)
        return f.item(), torch.autograd.grad(f, x)[0].norm().item()

    rows = [log()]
    for k, idx in enumerate(torch.from_numpy(batches), 1):
        optimiser.zero_grad()
        softplus(-b[idx] * (A[idx] @ x)).mean().backward()
        optimiser.step()
        if k * len(idx) // N >= len(rows):
            rows.append(log())
    return x.detach().numpy(), rows


def run_on_csr(A, b, batches):
    """Fit sparse logistic regression with AdaDelta, on SciPy's gradient. Return the last f."""
    p = direct.Logistic(A, b)
    point = np.zeros(A.shape[1])
    x = torch.from_numpy(point)
    optimiser = OPTIMISERS["adadelta"](x, weight_decay=2 * p.mu)
    fvec = [p.fun(point)[0]]
    for k, idx in enumerate(batches, 1):
        rows, signs = A[idx], b[idx]
        slopes = -signs * direct.expit(-signs * (rows @ point)) / len(idx)
        x.grad = torch.from_numpy(rows.T @ slopes)
        optimiser.step()
        if k * len(idx) // p.N >= len(fvec):
            fvec.append(p.fun(point)[0])
    return fvec[-1]
