"""The optax peer."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax

jax.config.update("jax_enable_x64", True)

# optax has no special first step in RMSProp, so that one only comes close to ours.
OPTIMISERS = {
    "adadelta": optax.adadelta(1.0, rho=0.95, eps=1e-7),
    "sgd": optax.sgd(1e-2, momentum=0.9),
    "adagrad": optax.adagrad(1e-2, initial_accumulator_value=0.0, eps=1e-7),
    "rmsprop": optax.rmsprop(1e-2, decay=0.9, eps=1e-7),
    "adam": optax.adam(1e-3, eps=0.0, eps_root=1e-7),
}


def moved(optimiser, carry, g):
    x, state = carry
    change, state = optimiser.update(g, state, x)
    return optax.apply_updates(x, change), state


def updater(method, g):
    """Return a function that takes one step from zero with the gradient g, and returns x."""
    step = jax.jit(functools.partial(moved, OPTIMISERS[method]), donate_argnums=0)
    g = jnp.asarray(g)
    carry = jnp.zeros_like(g), OPTIMISERS[method].init(jnp.zeros_like(g))

    def update():
        nonlocal carry
        carry = step(carry, g)
        return carry[0].block_until_ready()

    return update


class Logistic:
    """Dense logistic regression. Each object compiles afresh, so its first run is a cold one."""

    def __init__(self, method, A, b):
        self._optimiser, self._data = OPTIMISERS[method], (jnp.asarray(A), jnp.asarray(b))
        self._x0, self._N, mu = jnp.zeros(A.shape[1]), len(b), 0.01 / len(b)

        def loss(x, A, b):
            return jax.nn.softplus(-b * (A @ x)).mean() + mu * (x @ x)

        def log(x, A, b):
            f, g = jax.value_and_grad(loss)(x, A, b)
            return f, jnp.linalg.norm(g)

        def step(optimiser, carry, idx, A, b):
            return moved(optimiser, carry, jax.grad(loss)(carry[0], A[idx], b[idx]))

        def epoch(optimiser, carry, batches, A, b):
            return jax.lax.scan(lambda c, i: (step(optimiser, c, i, A, b), None), carry, batches)[0]

        def settings_epoch(rho, eps, carry, batches, A, b):
            return epoch(optax.adadelta(1.0, rho=rho, eps=eps), carry, batches, A, b)

        self._log, self._logs = jax.jit(log), jax.jit(jax.vmap(log, (0, None, None)))
        self._step = jax.jit(functools.partial(step, self._optimiser))
        self._epoch = jax.jit(functools.partial(epoch, self._optimiser))
        self._settings_epoch = jax.jit(jax.vmap(settings_epoch, (0, 0, 0, None, None, None)))

    def _start(self):
        return self._x0, self._optimiser.init(self._x0)

    def run_by_steps(self, epochs):
        """Take one jitted step per batch. Return the log of f."""
        carry, (A, b) = self._start(), self._data
        fvec = [self._log(carry[0], A, b)[0]]
        for batches in epochs:
            for idx in batches:
                carry = self._step(carry, idx, A, b)
            fvec.append(self._log(carry[0], A, b)[0])
        return np.array(fvec)

    def run_by_scan(self, epochs):
        """Take each epoch in one lax.scan. Return the log of f."""
        carry = self._start()
        fvec = [self._log(carry[0], *self._data)[0]]
        for batches in epochs:
            carry = self._epoch(carry, batches, *self._data)
            fvec.append(self._log(carry[0], *self._data)[0])
        return np.array(fvec)

    def run_settings(self, rho, eps, epochs):
        """Run AdaDelta for many settings by vmap over lax.scan. Return each one's last f."""
        carry = jax.vmap(lambda _: self._start())(rho)
        f = self._logs(carry[0], *self._data)[0]
        for batches in epochs:
            carry = self._settings_epoch(rho, eps, carry, batches, *self._data)
            f = self._logs(carry[0], *self._data)[0]
        return np.asarray(f)
