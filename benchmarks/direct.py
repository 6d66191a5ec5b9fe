"""The first peer: the equations, at their defaults, typed straight into NumPy."""

import itertools

import numpy as np
from scipy.special import expit


def adadelta(x, gradient, rho=0.95, eps=1e-7):
    M, D = np.zeros_like(x), np.zeros_like(x)
    while True:
        g = gradient(x)
        M = rho * M + (1 - rho) * g**2
        dx = -np.sqrt(D + eps) / np.sqrt(M + eps) * g
        D = rho * D + (1 - rho) * dx**2
        x = x + dx
        yield x


def sgd(x, gradient, alpha=1e-2, mu=0.9):
    v = np.zeros_like(x)
    while True:
        v = mu * v - alpha * gradient(x)
        x = x + v
        yield x


def adagrad(x, gradient, alpha=1e-2, eps=1e-7):
    G = np.zeros_like(x)
    while True:
        g = gradient(x)
        G = G + g**2
        x = x - alpha * g / np.sqrt(G + eps)
        yield x


def rmsprop(x, gradient, alpha=1e-2, rho=0.9, eps=1e-7):
    M = None
    while True:
        g = gradient(x)
        M = g**2 if M is None else rho * M + (1 - rho) * g**2
        x = x - alpha * g / np.sqrt(M + eps)
        yield x


def adam(x, gradient, alpha=1e-3, rho1=0.9, rho2=0.999, eps=1e-7):
    S, M = np.zeros_like(x), np.zeros_like(x)
    for k in itertools.count(1):
        g = gradient(x)
        S = rho1 * S + (1 - rho1) * g
        M = rho2 * M + (1 - rho2) * g**2
        x = x - alpha * (S / (1 - rho1**k)) / np.sqrt(M / (1 - rho2**k) + eps)
        yield x


def run(method, p, steps, batchsize=10, batches=None, **numbers):
    """Return x and the log of f. Without `batches`, each step draws its own."""
    rng, N, pgfun = np.random.default_rng(0), p.N, p.pgfun
    if batches is None:
        path = METHODS[method](p.x0, lambda x: pgfun(x, rng.integers(N, size=batchsize)), **numbers)
    else:
        stream = iter(batches)
        path = METHODS[method](p.x0, lambda x: pgfun(x, next(stream)), **numbers)
    x = p.x0
    f, g = p.fun(x)
    fvec, nrmG, epoch = [f], [np.linalg.norm(g)], 0
    for k, x in zip(range(1, steps + 1), path, strict=False):
        if k * batchsize // N > epoch:
            epoch = k * batchsize // N
            f, g = p.fun(x)
            fvec.append(f)
            nrmG.append(np.linalg.norm(g))
    return x, fvec


METHODS = {method.__name__: method for method in (adadelta, sgd, adagrad, rmsprop, adam)}


class Logistic:
    """Logistic regression as a user would write it, for dense or CSR data and labels of ±1."""

    def __init__(self, A, b):
        self.A, self.b, self.N, self.mu = A, b, len(b), 0.01 / len(b)
        self.x0 = np.zeros(A.shape[1], A.dtype)

    def pgfun(self, x, idx):
        A, b = self.A[idx], self.b[idx]
        return A.T @ (-b * expit(-b * (A @ x))) / len(idx) + 2 * self.mu * x

    def fun(self, x):
        margins = self.b * (self.A @ x)
        f = np.mean(np.logaddexp(0, -margins)) + self.mu * (x @ x)
        return f, self.A.T @ (-self.b * expit(-margins)) / self.N + 2 * self.mu * x

    def predict(self, x, A):
        return np.where(A @ x > 0, 1.0, -1.0)


class LeastSquares:
    """Least squares as a user would write it."""

    def __init__(self, A, b):
        self.A, self.b, self.N = A, b, len(b)
        self.x0 = np.zeros(A.shape[1], A.dtype)

    def pgfun(self, x, idx):
        A = self.A[idx]
        return A.T @ (A @ x - self.b[idx]) / len(idx)

    def fun(self, x):
        residuals = self.A @ x - self.b
        return np.mean(residuals**2) / 2, self.A.T @ residuals / self.N

    def predict(self, x, A):
        return A @ x
