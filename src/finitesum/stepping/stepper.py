"""The public way to take steps in a loop of one's own."""

import copy
from typing import Any

import numpy as np

from finitesum.arrays import Array, refuse_masked
from finitesum.rules.base import Rule, StepSize, check_usable, scheduled
from finitesum.settings import optional, whole
from finitesum.stepping.region import region_of
from finitesum.stepping.updater import Snapshot, Updater

_checked_threads = optional(whole(1))


class Stepper:
    """Apply a rule to `x` in place, one gradient at a time, in a loop of your own.

    Parameters
    ----------
    x : ndarray
        A writeable float32 or float64 array of any shape.
    rule : AdaDelta, SGD, AdaGrad, RMSProp or Adam
        The formula and its settings. The stepper keeps a copy; to vary the step size, give
        ``alpha`` as a function of k.
    threads : int, optional
        The most threads to use on a large x. The default is ``OMP_NUM_THREADS``, else the cores
        that the process may use. The result does not depend on it.
    bounds : tuple or scipy.optimize.Bounds, optional
        ``(lower, upper)``. x is clipped now and after every step.
    l1 : float or array, default 0
        Add ``sum(l1 * |x|)`` to the objective. A coordinate that would cross zero stops there.

    Attributes
    ----------
    x : ndarray
        The array that was given.
    k : int
        The steps taken so far.
    alpha : float or callable
        The step size or schedule. Setting it takes effect from the next step.

    Examples
    --------
    >>> import numpy as np
    >>> from finitesum import AdaDelta, Stepper
    >>> x = np.array([1.0, 2.0])
    >>> stepper = Stepper(x, AdaDelta(thres=1e-6))
    >>> stepper.step(x)  # the gradient of x·x / 2
    >>> x
    array([0.99552791, 1.99552788])
    """

    __slots__ = ("__weakref__", "_how", "_rule", "_updater", "_x")

    def __init__(
        self,
        x: Array,
        rule: Rule,
        *,
        threads: int | None = None,
        bounds: object = None,
        l1: object = 0.0,
    ) -> None:
        _check_updatable(x)
        if not isinstance(rule, Rule):
            raise TypeError(f"rule must be a rule object such as AdaDelta(rho=0.9); got {rule!r}")
        self._x, self._rule = x, rule.checked()
        self._how: dict[str, Any] = {"threads": threads, "bounds": bounds, "l1": l1}
        check_usable(self._rule, x.dtype)
        region, threads = region_of(x, bounds, l1), _checked_threads("threads", threads)
        self._updater = Updater(np.asarray(x), self._rule, region, "the caller", threads)
        if region is not None:
            region.clip(self._updater.x)

    @property
    def x(self) -> Array:
        """The array that is updated."""
        return self._x

    @property
    def k(self) -> int:
        """The steps taken so far."""
        return self._updater.k

    @property
    def alpha(self) -> StepSize:
        """The step size or schedule."""
        return self._rule.alpha

    @alpha.setter
    def alpha(self, value: StepSize) -> None:
        rule = copy.copy(self._rule)
        rule.alpha = value
        check_usable(rule := rule.checked(), self._x.dtype)
        self._rule = rule
        if not callable(rule.alpha):
            self._updater.set_alpha(rule.alpha)

    def step(self, g: Any) -> None:
        """Update x in place.

        Parameters
        ----------
        g : array_like, SparseGradient or SciPy sparse array
            The gradient at x. It is neither changed nor kept. If it is refused, nothing changes.
        """
        if callable(alpha := self._rule.alpha):
            self._updater.set_alpha(scheduled(alpha, self._updater.k + 1))
        self._updater.step(g)

    def __reduce__(self) -> tuple[Any, ...]:
        # x goes as the caller's own object, so that the two stay one when pickled together.
        k, _, state = self._updater.snapshot()
        return _rebuilt, (self._x, self._rule, self._how), (k, state)

    def __setstate__(self, saved: tuple[int, dict[str, Array]]) -> None:
        self._updater.restore(Snapshot(saved[0], self._updater.x, saved[1]))


def _rebuilt(x: Array, rule: Rule, how: dict[str, Any]) -> Stepper:
    return Stepper(x, rule, **how)


def _check_updatable(x: object) -> None:
    if not isinstance(x, np.ndarray) or x.dtype not in (np.float32, np.float64):
        found = f"an array of {x.dtype}" if isinstance(x, np.ndarray) else type(x).__name__
        raise TypeError(f"x must be a float32 or float64 array, to update in place; got {found}")
    refuse_masked(x, "x must hold numbers")
    if x.size == 0:
        raise ValueError("x must have at least one entry")
    repeats = any(step == 0 and length > 1 for step, length in zip(x.strides, x.shape, strict=True))
    if repeats or not x.flags.writeable:
        raise ValueError("x is read-only or broadcast, so it cannot be updated in place; copy it")
