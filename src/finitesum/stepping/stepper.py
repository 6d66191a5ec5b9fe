"""The public way to take steps in a loop of one's own."""

import copy
from typing import Any

import numpy as np

from finitesum.errors import DivergenceError, Unsound, warn_caller
from finitesum.inputs.arrays import Array, refuse_masked
from finitesum.inputs.checks import optional, whole
from finitesum.inputs.structure import Layout, is_structure, mapped
from finitesum.rules.base import BaseRule, StepSize, check_usable, scheduled
from finitesum.rules.schedules import Cosine
from finitesum.settings import weights
from finitesum.stepping.group import Group
from finitesum.stepping.region import checked_bounds, region_of
from finitesum.stepping.updater import Updater
from finitesum.stepping.whole import WholeUpdater, updater_for

_checked_threads = optional(whole(1))


class Stepper:
    """Apply a rule to `x` in place, one gradient at a time, in a loop of your own.

    Parameters
    ----------
    x : ndarray or dict
        A writeable float32 or float64 array of any shape. Or such arrays nested in dicts, lists
        and tuples; then `bounds`, `l1` and the rule's `weight_decay` may have that structure too.
    rule : AdaDelta, SGD, AdaGrad, RMSProp, Adam or TuningFree
        The formula and its settings. The stepper keeps a copy, and reads only the rule's own
        fields, not those of a run.
    threads : int, optional
        The most threads to use on a large x. The default is ``OMP_NUM_THREADS``, else the cores
        that the process may use. The result does not depend on it. `TuningFree` leaves its threads
        to NumPy.
    bounds : tuple or scipy.optimize.Bounds, optional
        ``(lower, upper)``. x is clipped now and after every step.
    l1 : float or array, default 0
        Add ``sum(l1 * |x|)`` to the objective. A coordinate that would cross zero stops there.

    Attributes
    ----------
    x : ndarray or dict
        What was given.
    average : ndarray or dict
        The point to use. With `TuningFree`, x is only where the next gradient is wanted.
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

    __slots__ = ("__weakref__", "_dtypes", "_how", "_rule", "_schedule", "_updater", "_x")

    def __init__(
        self,
        x: Any,
        rule: BaseRule,
        *,
        threads: int | None = None,
        bounds: object = None,
        l1: object = 0.0,
    ) -> None:
        if not isinstance(rule, BaseRule):
            raise TypeError(f"rule must be a rule object such as AdaDelta(rho=0.9); got {rule!r}")
        self._x, self._rule = x, rule.checked()
        self._schedule = self._rule.alpha if callable(self._rule.alpha) else None
        threads, l1 = _checked_threads("threads", threads), weights("l1", l1)
        bounds = optional(checked_bounds)("bounds", bounds)
        self._how = {"threads": threads, "bounds": bounds, "l1": l1}
        self._updater: Updater | WholeUpdater | Group
        if is_structure(x):
            layout = Layout.of(mapped(lambda leaf, path: _updatable(leaf, f"x{path}"), x), "x")
            self._dtypes = {leaf.dtype for leaf in layout.leaves}
            self._check(self._rule)
            self._updater = Group(layout, x, self._rule, threads, bounds, l1)
            return
        array = _updatable(x, "x")
        if array.size == 0:
            raise ValueError("x must have at least one entry")
        self._dtypes = {array.dtype}
        self._check(self._rule)
        region = region_of(array, bounds, l1)
        self._updater = updater_for(array, self._rule, region, "the caller", threads=threads)
        if region is not None:
            region.clip(array)

    def _check(self, rule: BaseRule) -> None:
        for dtype in self._dtypes:
            check_usable(rule, dtype)

    @property
    def x(self) -> Any:
        """The array, or the dict of arrays, that is updated."""
        return self._x

    @property
    def average(self) -> Any:
        """The point to use, as new arrays in x's structure. Only `TuningFree`'s differs from x."""
        return self._updater.average()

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
        self._check(rule := rule.checked())
        self._rule, self._schedule = rule, rule.alpha if callable(rule.alpha) else None
        if not callable(rule.alpha):
            self._updater.set_alpha(rule.alpha)

    def step(self, g: Any) -> None:
        """Update x in place.

        Parameters
        ----------
        g : array_like, SparseGradient or SciPy sparse array, or a dict of such
            The gradient at x. It is neither changed nor kept. If it is refused, nothing changes.
        """
        if (alpha := self._schedule) is not None:
            k = self._updater.k
            if isinstance(alpha, Cosine) and k == alpha.steps and not alpha.final:
                warn_caller(
                    UserWarning(f"The schedule is spent: after step {k}, x stays as it is.")
                )
            self._updater.set_alpha(scheduled(alpha, k + 1))
        try:
            self._updater.step(g)
        except Unsound as fault:
            raise DivergenceError(f"Step {self.k + 1} diverged: {fault}.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        # x goes as the caller's own object, so that the two stay one when pickled together.
        return _rebuilt, (self._x, self._rule, self._how), (self.k, self._updater.state())

    def __setstate__(self, saved: tuple[int, Any]) -> None:
        self._updater.go_to(*saved)


def _rebuilt(x: Any, rule: BaseRule, how: dict[str, Any]) -> Stepper:
    return Stepper(x, rule, **how)


def _updatable(x: object, name: str) -> Array:
    if not isinstance(x, np.ndarray) or x.dtype not in (np.float32, np.float64):
        found = f"an array of {x.dtype}" if isinstance(x, np.ndarray) else type(x).__name__
        raise TypeError(
            f"{name} must be a float32 or float64 array, to update in place; got {found}"
        )
    refuse_masked(x, f"{name} must hold numbers")
    repeats = any(step == 0 and length > 1 for step, length in zip(x.strides, x.shape, strict=True))
    if x.size and (repeats or not x.flags.writeable):
        raise ValueError(f"{name} is read-only or broadcast, so it cannot be updated; copy it")
    return np.asarray(x)
