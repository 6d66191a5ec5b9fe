"""`Stepper.step` on a dict of a network's arrays, beside PyTorch and jitted optax."""

import functools
import itertools

import jax
import numpy as np
import optax
import torch

import finitesum as fs
import with_optax
from harness import duration, finish, header, judged, race, row

# The least speed-up over PyTorch and over optax.
TARGETS = {(64, 32, 32, 10): (2.5, 1), (784, 256, 128, 10): (1.2, None)}
TINY = 1e-300  # in place of no epsilon at all, which we refuse
COSINE = optax.warmup_cosine_decay_schedule(0, 0.1, 5, 30, 0.01)

# Our rule, PyTorch's optimiser and its clipping, and optax's chain.
TIMED = {
    "AdaDelta": (
        fs.AdaDelta(),
        (functools.partial(torch.optim.Adadelta, rho=0.95, eps=1e-7), None),
        with_optax.OPTIMISERS["adadelta"],
    ),
    "AdamW, clipped": (
        fs.Adam(thres=TINY, weight_decay=0.1, clip_norm=1),
        (functools.partial(torch.optim.AdamW, eps=0, weight_decay=0.1), 1),
        optax.chain(optax.clip_by_global_norm(1), optax.adamw(1e-3, eps=0, weight_decay=0.1)),
    ),
}
CHECKED = TIMED | {
    "Nesterov": (
        fs.SGD(alpha=1e-6, nesterov=True),
        (functools.partial(torch.optim.SGD, lr=1e-6, momentum=0.9, nesterov=True), None),
        optax.sgd(1e-6, 0.9, nesterov=True),
    ),
    # optax takes the maximum after the bias correction, which is another method.
    "AMSGrad": (
        fs.Adam(thres=TINY, rho2=0.5, amsgrad=True),
        (functools.partial(torch.optim.Adam, betas=(0.9, 0.5), eps=0, amsgrad=True), None),
        None,
    ),
    "AdamW, cosine": (
        fs.Adam(alpha=fs.cosine(0.1, 30, 5, 0.01), thres=TINY, weight_decay=0.1),
        None,
        optax.adamw(lambda count: COSINE(count + np.float64(1)), eps=0, weight_decay=0.1),
    ),
}


def network(widths, seed):
    rng, x = np.random.default_rng(seed), {}
    for i, shape in enumerate(itertools.pairwise(widths)):
        x |= {f"W{i}": rng.standard_normal(shape), f"b{i}": rng.standard_normal(shape[1])}
    return x


def ours(rule, x):
    """Return a function from a gradient to the step that follows it, as the peers below do."""
    stepper = fs.Stepper({name: array.copy() for name, array in x.items()}, rule)
    return lambda g: lambda: (stepper.step(g), stepper.x)[1]


def by_torch(make, clip_norm, x, foreach):
    tensors = {name: torch.tensor(array) for name, array in x.items()}
    optimiser = make(tensors.values(), foreach=foreach)

    def step():
        if clip_norm:
            torch.nn.utils.clip_grad_norm_(tensors.values(), clip_norm, foreach=foreach)
        optimiser.step()
        return tensors

    def following(g):
        for name, tensor in tensors.items():
            tensor.grad = torch.tensor(g[name])
        return step

    return following


def by_optax(optimiser, x):
    jitted = jax.jit(functools.partial(with_optax.moved, optimiser), donate_argnums=0)
    point = jax.tree.map(jax.numpy.array, x)
    carry = point, optimiser.init(point)

    def step(g):
        nonlocal carry
        carry = jitted(carry, g)
        carry[0]["W0"].block_until_ready()
        return carry[0]

    return lambda g: functools.partial(step, jax.tree.map(jax.numpy.array, g))


def contenders(rule, torch_way, optax_way, x):
    found = {"ours": ours(rule, x)} | ({"optax": by_optax(optax_way, x)} if optax_way else {})
    return found | {on: by_torch(*torch_way, x, on) for on in (False, True) if torch_way}


def disagreement(ways, widths=(64, 100, 10)):
    """Return the largest difference in x after 40 steps."""
    ends = []
    for following in contenders(*ways, network(widths, 0)).values():
        for seed in range(1, 41):
            # Large gradients hide the 1e-6 that PyTorch adds to the norm.
            x = following({name: 1e4 * g for name, g in network(widths, seed).items()})()
        ends.append(np.concatenate([np.ravel(np.asarray(x[name])) for name in sorted(x)]))
    return np.abs(ends - ends[0]).max()


def table():
    header("Speed-up of a step", "network", "rule", "our step", "PyTorch", "optax")
    for (widths, least), (name, ways) in itertools.product(TARGETS.items(), TIMED.items()):
        g, steppers = network(widths, 1), contenders(*ways, network(widths, 0))
        times = race({who: following(g) for who, following in steppers.items()}, 11, rest=0.05)
        gains = min(times[False], times[True]) / times["ours"], times["optax"] / times["ours"]
        cells = (
            judged(f"{widths}, {name}", gain, at_least=target)
            for gain, target in zip(gains, least, strict=True)
        )
        row("-".join(map(str, widths)), name, duration(times["ours"]), *cells)


if __name__ == "__main__":
    header("Largest difference from the peers", *CHECKED)
    row(
        *(
            judged(name, disagreement(ways), at_most=1e-10, form="{:.0e}")
            for name, ways in CHECKED.items()
        )
    )
    table()
    finish()
