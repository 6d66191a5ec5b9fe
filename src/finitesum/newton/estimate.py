"""What is believed of the curvature of a user's f: L-BFGS, on top of units or of a Hessian."""

import math
from collections.abc import Callable

import numpy as np

from finitesum.inputs.arrays import Array, real_array
from finitesum.newton.descent import Iterate
from finitesum.newton.hessian import padded
from finitesum.newton.memory import Memory
from finitesum.stepping.region import Region

#: The memory holds so many numbers, or ten for each sample, in between so many steps.
_MEMORY_ENTRIES, _MEMORY_LENGTHS = 20_000, (10, 100)
#: The first Hessian has so many samples for each coordinate, and at least the second number.
_SAMPLES, _LEAST_SAMPLES = 20, 1000
#: A Hessian from differences has at most N coordinates, within these limits.
_MOST_COORDINATES = 200, 1000
#: In the time that `fun` takes for a sample: the cost of one in a batch, and of a call.
_BATCH_COST, _CALL_COST = 2, 300
#: Without a sample, L-BFGS often arrives before a Hessian has paid, so it gets this much longer.
_WITHOUT_SAMPLE = 3
#: A user's `hessian` is taken to cost a gradient for every so many coordinates.
_GIVEN_SAVING = 10
#: The least curvature that a sampled Hessian is believed to show, with a unit diagonal.
_DAMPING = 1e-4


class Estimate:
    """`memory` solves with it. A Hessian costs `price` calls of `fun`, and has `samples` rows."""

    def __init__(self, n: int, N: int, has_hessian: bool) -> None:
        self.memory = Memory(n, int(np.clip(max(_MEMORY_ENTRIES, 10 * N) // n, *_MEMORY_LENGTHS)))
        self._widths, self.has_matrix = np.ones(n), False
        self._N, self._has_hessian = N, has_hessian
        self._plan(min(max(_SAMPLES * n, _LEAST_SAMPLES), N))

    def _share(self, samples: int) -> float:
        """Return the cost of a batch's gradient, in calls of `fun`."""
        return (_BATCH_COST * samples + _CALL_COST) / (self._N + _CALL_COST)

    def _plan(self, samples: int) -> None:
        self.samples, n, share = samples, len(self._widths), self._share(samples)
        if self._has_hessian:
            self.price = max(n / _GIVEN_SAVING * min(share, 1), 1)
        elif n <= np.clip(self._N, *_MOST_COORDINATES):
            self.price = n * (share if share < 1 else _WITHOUT_SAMPLE)
        else:
            self.price = math.inf

    def units(self) -> Array:
        """Return for each coordinate the change that raises f by about 1."""
        return self._widths * math.sqrt(self.memory.scale)

    def size_of(self, x: Array) -> float:
        """Return how much f would change if each coordinate in turn were off by its size in x."""
        scaled = x / self._widths
        return float(scaled @ scaled) / self.memory.scale

    def take_units(self, units: Array) -> None:
        """Build on these units from now on."""
        self._widths, self.has_matrix, squares = units, False, units**2
        self.memory.start_from(lambda r: r * squares, is_matrix=False)

    def take_hessian(self, H: Array, free: Array, eps: float) -> None:
        """Build on a matrix or a diagonal, with any downward curvature turned upwards."""
        diagonal = np.abs(H if H.ndim == 1 else H.diagonal())
        typical = np.median(diagonal[diagonal > 0]) if diagonal.any() else 1
        self.take_units(units := np.where(diagonal > 0, diagonal, typical) ** -0.5)
        if H.ndim == 2:
            values, vectors = np.linalg.eigh(
                ((H + H.T) / 2 * units * units[:, None])[free][:, free]
            )
            values = np.abs(values) + (_DAMPING if self.samples < self._N else math.sqrt(eps))
            root = padded(vectors / np.sqrt(values), free) * units[:, None]
            self.memory.start_from((root @ root.T + np.diag(units**2 * ~free)).dot, is_matrix=True)
            self.has_matrix = True
        if self._share(2 * self.samples) < 1:  # a run that needs another Hessian needs a better one
            self._plan(2 * self.samples)

    def differences(
        self, gradient: Callable[[Array], Array], at: Iterate, region: Region | None, eps: float
    ) -> Array:
        """Return a Hessian from forward differences, which stay within the bounds."""
        steps = math.sqrt(eps) * np.maximum(np.abs(at.x), self.units() * math.sqrt(abs(at.f)))
        if region is not None:
            steps = np.where(at.x + steps > region.upper, -steps, steps)
            steps = np.where(at.x + steps < region.lower, 0, steps)
        changes = np.array([gradient(at.x + step) for step in np.diag(steps)]) - gradient(at.x)
        return np.asarray(changes / np.where(steps, steps, 1)[:, None])


def checked_hessian(value: object, n: int) -> Array:
    """Check what a user's `hessian` has returned."""
    demand = f"hessian(x, idx) must return a finite array of shape ({n}, {n}) or ({n},)"
    H = np.atleast_1d(real_array(value, demand))
    if H.shape not in ((n, n), (n,)):
        raise ValueError(f"{demand}; got shape {H.shape}")
    if not np.isfinite(H).all():
        raise ValueError(f"{demand}; got NaN or infinity")
    return H.astype(np.float64)
