"""`TuningFree` beside Adam at the best rate of a grid, on the same batches."""

import argparse
import functools
import statistics
import time
import tracemalloc
from typing import NamedTuple

import jax
import numpy as np
import optax

import finitesum as fs
import training_tasks
from harness import duration, finish, header, judged, race, row

#: A run is timed and scored at so many points of its length.
POINTS = 16
#: Adam's loss counts as reached within this factor. A miss in two lengths counts as four.
CLOSE, MISSED = 1.002, 4


class Optax:
    """A jitted optimiser of optax, with the calls of a `Stepper`."""

    def __init__(self, x, optimiser, to_use=lambda state, x: x):
        def moved(x, state, g):
            change, state = optimiser.update(g, state, x)
            return optax.apply_updates(x, change), state

        self._moved, self._to_use = jax.jit(moved), to_use
        self.x, self._state = x, optimiser.init(x)
        self._moved(*self._moved(x, self._state, x), x)  # it compiles

    def step(self, g):
        self.x, self._state = self._moved(self.x, self._state, g)

    @property
    def average(self):
        return self._to_use(self._state, self.x)


def adam(rate, x, steps):
    return fs.Stepper(x, fs.Adam(alpha=fs.cosine(rate, steps, steps // 20), thres=1e-16))


def prodigy(x, steps):
    schedule = optax.warmup_cosine_decay_schedule(0, 1, steps // 20, steps)
    return Optax(x, optax.contrib.prodigy(schedule, safeguard_warmup=True))


def schedule_free(x, steps):
    optimiser = optax.contrib.schedule_free_adamw(warmup_steps=steps // 20)
    return Optax(x, optimiser, optax.contrib.schedule_free_eval_params)


OURS = {"TuningFree": lambda x, steps: fs.Stepper(x, fs.TuningFree())}
PEERS = {
    "AdaDelta": lambda x, steps: fs.Stepper(x, fs.AdaDelta()),
    "Prodigy": prodigy,
    "Schedule-Free": schedule_free,
}


class Run(NamedTuple):
    """The figures after one length, and the lengths and the seconds to reach a goal."""

    loss: float
    held_out: float | None
    seconds: float
    arrival: tuple[float, float]


def run(task, make, seed, goal=None):
    rng, per_epoch = np.random.default_rng(seed), task.N // task.batchsize
    stepper, lengths = make(task.init(rng), per_epoch * task.epochs), 1 if goal is None else 2
    order = [rng.permutation(task.N) for _ in range(task.epochs * lengths)]
    batches = np.reshape([o[: per_epoch * task.batchsize] for o in order], (-1, task.batchsize))
    seconds, arrival = 0, None
    for point, part in enumerate(np.array_split(batches, POINTS * lengths), 1):
        start = time.perf_counter()
        try:
            for idx in part:
                stepper.step(task.gradient(stepper.x, idx))
        except fs.DivergenceError:
            return Run(np.inf, task.held_out and np.inf, np.nan, (MISSED, np.inf))
        seconds += time.perf_counter() - start
        if goal is not None and not arrival and task.loss(stepper.average) <= CLOSE * goal:
            arrival = point / POINTS, seconds
        if point == POINTS:
            x = stepper.average
            figures = (
                np.nan_to_num(task.loss(x), nan=np.inf),
                task.held_out and task.held_out(x),
                seconds,
            )
        if arrival and point >= POINTS:
            break
    return Run(*figures, arrival or (MISSED, seconds * MISSED / 2))


def best_rate(task):
    """Return the best of the half decades, from 0.001 to 0.1 and on until it is not at an end."""
    losses, wanted = {}, range(-6, -1)
    while new := [i for i in wanted if i not in losses]:
        losses |= {i: run(task, functools.partial(adam, 10 ** (i / 2)), 0).loss for i in new}
        best = min(losses, key=losses.get)
        wanted = best - 1, best + 1
    return 10 ** (best / 2), len(losses)


def races(task, methods, seeds):
    """Return Adam's rate, the size of its grid, and each method's ratios to Adam for each seed."""
    (rate, grid), ratios = best_rate(task), {name: [] for name in methods}
    for seed in range(1, seeds + 1):
        tuned = run(task, functools.partial(adam, rate), seed)
        for name, make in methods.items():
            loss, held_out, _, (lengths, seconds) = run(task, make, seed, tuned.loss)
            held_out = held_out and held_out / tuned.held_out
            ratios[name].append((loss / tuned.loss, held_out, 1 / lengths, tuned.seconds / seconds))
    return rate, grid, ratios


def means(ratios):
    """Return the geometric means. A run that diverged counts as a hundred times off."""
    columns = (
        [value for value in column if value is not None] for column in zip(*ratios, strict=True)
    )
    limited = (np.nan_to_num(column, nan=100, posinf=100).clip(0.01) for column in columns)
    return [statistics.geometric_mean(column) if len(column) else np.nan for column in limited]


def compare(title, tasks, methods, seeds, length=1):
    """Print our ratios on each task, and then each method's over all of them."""
    columns = "loss", "held-out loss", "speed-up in steps", "in seconds"
    header(f"{title}, over tuned Adam", "task", "Adam's rate", *columns)
    found, grids = {name: [] for name in methods}, []
    for name, task in tasks:
        with np.errstate(all="ignore"):
            rate, grid, ratios = races(task._replace(epochs=length * task.epochs), methods, seeds)
        row(name, f"{rate:.2g}", *(f"{value:.2f}" for value in means(ratios["TuningFree"])))
        grids.append(grid)
        for method, own in ratios.items():
            found[method] += own
    header(f"{title}; the grid cost {np.mean(grids):.1f} runs", "method", "within 5%", *columns)
    for method, ratios in found.items():
        share, (loss, held_out, steps, seconds) = (
            np.mean([r[0] <= 1.05 for r in ratios]),
            means(ratios),
        )
        is_ours, what = method in OURS or None, f"{title}, {method}"
        row(
            method,
            judged(f"{what}, within 5%", share, at_least=is_ours and 0.9, form="{:.0%}"),
            f"{loss:.2f}",
            judged(f"{what}, held out", held_out, at_most=is_ours and 1, form="{:.2f}"),
            judged(f"{what}, steps", steps, at_least=is_ours and 1.7),
            judged(f"{what}, seconds", seconds, at_least=is_ours and 1.2),
        )


def built(makers):
    return ((make.__name__, make()) for make in makers)


def growth():
    """Time a step on ten matrices of 100 columns, in float32."""
    header("A step of TuningFree", "parameters", "time", "over Adam's", "copies of x")
    for n in 10**5, 10**6, 10**7:
        g = list(np.random.default_rng(0).standard_normal((10, n // 1000, 100), "f4"))
        x, twin = ([part.copy() for part in g] for _ in range(2))
        tracemalloc.start()
        (ours := fs.Stepper(x, fs.TuningFree())).step(g)
        copies = tracemalloc.get_traced_memory()[1] / (4 * n)
        tracemalloc.stop()
        for _ in range(128):  # until the roots are taken as seldom as in a real run
            ours.step(g)
        steppers = ours, fs.Stepper(twin, fs.Adam())
        own, peer = race({s: functools.partial(s.step, g) for s in steppers}, least=0.5).values()
        row(f"{n:,}", duration(own), f"{own / peer:.1f}", f"{copies:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = parser.parse_args().seeds
    compare("Held-out tasks", built(training_tasks.HELD_OUT), OURS | PEERS, seeds)
    compare("Tasks used in tuning", built(training_tasks.TUNED), OURS, seeds)
    compare("Held-out tasks, four times as long", built(training_tasks.HELD_OUT), OURS, seeds, 4)
    growth()
    finish()
