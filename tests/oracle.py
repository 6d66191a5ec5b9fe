"""A plain transcription of the equations in docs/methods.md, in float64. It shares no code."""

import numpy as np
from scipy.special import expit


def step_size(o, k):
    a = o.alpha(k) if callable(o.alpha) else o.alpha
    divisors = {"fixed": 1, "diminishing": 1 + 0.1 * a * k, "hybrid": 1 + 4 * min(k, 100)}
    return a / divisors[getattr(o, "step_type", "fixed")]


def step(o, state, g, k):
    """Return the change in x and the next state."""
    a = step_size(o, k)
    M, D, S, v = (state.get(name, 0.0) for name in "MDSv")
    if o.clip_norm is not None and (size := np.sqrt(np.sum(g**2))) > o.clip_norm:
        g = g * o.clip_norm / size
    if o.title == "AdaDelta":
        M = o.rho * M + (1 - o.rho) * g**2
        dx = -np.sqrt(D + o.thres) / np.sqrt(M + o.thres) * g
        return a * dx, {"M": M, "D": o.rho * D + (1 - o.rho) * dx**2}
    if o.title == "AdaGrad":
        M = M + g**2
        return -a * g / np.sqrt(M + o.thres), {"M": M}
    if o.title == "RMSProp":
        M = g**2 if k == 1 else o.rho * M + (1 - o.rho) * g**2
        return -a * g / np.sqrt(M + o.thres), {"M": M}
    if o.title == "Adam":
        S = o.rho1 * S + (1 - o.rho1) * g
        M = o.rho2 * M + (1 - o.rho2) * g**2
        top = np.maximum(state.get("top", 0.0), M) if o.amsgrad else M
        change = -a * (S / (1 - o.rho1**k)) / np.sqrt(top / (1 - o.rho2**k) + o.thres)
        return change, {"S": S, "M": M, "top": top}
    v = (o.mu * v if o.momentum else 0) - a * g
    return o.mu * v - a * g if o.nesterov else v, {"v": v}


def follow(o, x, gradients):
    """Return x after the given gradients, and the length of each coordinate's path."""
    x, state, length = np.array(x, float), {}, 0
    for k, g in enumerate(gradients, 1):
        change, state = step(o, state, np.asarray(g, float), k)
        x, length = x * (1 - step_size(o, k) * o.weight_decay) + change, length + abs(change)
    return x, length


def variance_reduced(o, p, epochs, plain=False):
    """Return x and the log of f, for cyclic batches that divide N."""
    a, anchor_state, scale, k = p.x0, {}, 1.0, 0
    f, G = p.fun(a)
    fvec = [f]
    for _ in range(epochs):
        x, state = a, anchor_state
        for idx in np.arange(p.N).reshape(-1, o.batchsize):
            k += 1
            change, state = step(o, state, p.pgfun(x, idx) - p.pgfun(a, idx) + G, k)
            x = x + scale * change
        new_f, new_G = p.fun(x)
        if plain:
            a, anchor_state, G, f = x, state, new_G, new_f
        elif new_f <= f:
            a, anchor_state, G, scale, f = (
                x,
                state,
                new_G,
                scale * (1.25 if new_f < f else 1),
                new_f,
            )
        else:
            anchor_state, scale = anchor_state | {"S": 0.0, "v": 0.0}, scale / 2
        fvec.append(f)
    return a, fvec


def exact_logistic(A, signs, ridge):
    """Return f* by damped Newton steps, each solved as a least-squares problem."""
    x, N = np.zeros(A.shape[1]), len(A)

    def f(x):
        return np.mean(np.logaddexp(0, -signs * (A @ x))) + ridge @ x**2

    for _ in range(60):
        wrong = np.maximum(expit(-signs * (A @ x)), 1e-200)
        root = np.sqrt(wrong * (1 - wrong) / N)
        rows = np.vstack([A * root[:, None], np.diag(np.sqrt(2 * ridge))])
        norms = np.linalg.norm(rows, axis=0) + 1e-300
        right = np.append(signs * wrong / N / root, -np.sqrt(2 * ridge) * x)
        d = np.linalg.lstsq(rows / norms, right)[0] / norms
        x = min((x + d / 2**i for i in range(8)), key=f)
    return f(x)
