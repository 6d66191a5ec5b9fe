"""The object that owns a rule's state and decides which coordinates the rule is given."""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from finitesum.arrays import Array, dense_gradient, is_within, refuse_masked
from finitesum.rules.base import Rule, StepSize, check_precision, own_fields
from finitesum.settings import optional, whole
from finitesum.stepping.blocks import Blocks, aligned_rows, memory_order
from finitesum.stepping.bounds import Box
from finitesum.stepping.kernel import Kernel
from finitesum.stepping.lazy import LazySteps
from finitesum.stepping.sparse_gradient import is_sparse, nonzeros

#: State that decays to zero would end among the subnormal numbers, which are slow on many CPUs.
#: Every so many steps, entries within this factor of them are set to zero.
_FLUSH_EVERY = 64
_FLUSH_MARGIN = 1024

_checked_threads = optional(whole(1))


class Snapshot(NamedTuple):
    """A stepper after k steps. Its arrays are never written to."""

    k: int
    x: Array
    state: Array  # of shape (slots, *x.shape)
    touched: Array | None  # the last step of each coordinate, while some are yet to catch up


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

    __slots__ = (
        *("k", "box", "source", "has_seen_sparse", "read_only_x", "_given", "_x", "_rule"),
        *("_threads", "_shape", "_dtype", "_slots", "_largest", "_ceiling", "_scale", "_lazy"),
        *("_prepare_at", "_spread", "_memory", "_state", "_arrays", "_fading", "_skips_zeros"),
        *("_kernel", "_blocks", "_apply"),
    )

    def __init__(
        self, x: Array, rule: Rule, *, threads: int | None = None, bounds: object = None
    ) -> None:
        _check_updatable(x)
        if not isinstance(rule, Rule):
            raise TypeError(f"rule must be a rule object such as AdaDelta(rho=0.9); got {rule!r}")
        rule = rule.checked()
        check_precision(rule, x.dtype)
        box = None if bounds is None else Box.around(x, bounds)
        self._build(x, rule, _checked_threads("threads", threads), box)
        if box is not None:
            box.clip(self._x)

    @classmethod
    def stacked(cls, rules: Sequence[Rule], snapshots: Sequence[Snapshot]) -> "Stepper":
        """Join runs at one step, whose rules differ only in numbers, along a new first axis.

        The stack must fit in one block.
        """
        x = np.stack([snapshot.x for snapshot in snapshots])
        joint = copy.copy(rules[0])
        for name in own_fields(joint):
            values = [getattr(rule, name) for rule in rules]
            if len(set(values)) > 1:
                setattr(joint, name, np.reshape(values, (-1,) + (1,) * (x.ndim - 1)))
        stepper = cls.__new__(cls)
        stepper._build(x, joint, 1, None)
        state = np.stack([snapshot.state for snapshot in snapshots], axis=1)
        stepper.restore(Snapshot(snapshots[0].k, x, state, None))
        return stepper

    def _build(self, x: Array, rule: Rule, threads: int | None, box: Box | None) -> None:
        self.k = 0
        self.box = box
        self.source = "the caller"  # who to name when a gradient is refused
        self.has_seen_sparse = False
        self._given, self._x, self._rule, self._threads = x, np.asarray(x), rule, threads
        self.read_only_x = self._x.view()
        self.read_only_x.flags.writeable = False
        self._shape, self._dtype = x.shape, x.dtype
        self._slots = rule.slots()
        limits = np.finfo(x.dtype)
        self._largest, self._ceiling = float(limits.max), rule.ceiling(limits)
        self._scale = 1.0
        self._prepare_at: float = 0
        self._lazy: LazySteps | None = None
        self._spread: Array | None = None

        self._memory = aligned_rows(len(self._slots), x.size, x.dtype)
        self._state = self._memory[:, : x.size].reshape(
            (len(self._slots), *x.shape), order=memory_order(x)
        )
        self._arrays = [self._state[i, ...] for i in range(len(self._slots))]
        for array, slot in zip(self._arrays, self._slots, strict=True):
            array[...] = slot.rest
        self._fading = [i for i, slot in enumerate(self._slots) if not np.any(slot.rest)]
        self._skips_zeros = rule.pays_for_nonzeros_only

        self._kernel = Kernel(rule, x)
        self._blocks = Blocks(self._kernel, self._x, self._arrays, box, threads)
        self._apply = self._blocks.quickest_apply()

    @property
    def x(self) -> Array:
        """The array that is updated."""
        return self._given

    @property
    def alpha(self) -> StepSize:
        """The step size or schedule."""
        return self._rule.alpha

    @alpha.setter
    def alpha(self, value: StepSize) -> None:
        rule = copy.copy(self._rule)
        rule.alpha = value
        rule = rule.checked()
        check_precision(rule, self._dtype)
        snapshot = self.snapshot()
        self._build(self._given, rule, self._threads, self.box)
        self.restore(snapshot)

    def step(self, g: Any) -> None:
        """Update x in place.

        Parameters
        ----------
        g : array_like, SparseGradient or SciPy sparse array
            The gradient at x. It is neither changed nor kept. If it is refused, nothing changes.
        """
        apply = self._apply
        if type(g) is not ndarray or g.shape != self._shape or g.dtype != self._dtype:
            if is_sparse(g):
                self._sparse_step(*nonzeros(g, self._x, self.source))
                return
            g, apply = dense_gradient(g, self._shape, self.source), self._blocks.apply
        k = self.k + 1
        if k >= self._prepare_at:
            self._prepare(k)
        if self._lazy is not None:
            self._lazy.catch_up_all(self.k)
            self._lazy = None
        apply(g)
        self.k = k

    def _sparse_step(self, indices: Array, values: Array) -> None:
        self.has_seen_sparse = True
        if not self._skips_zeros:
            if self._spread is None:
                self._spread = np.zeros(self._x.size, self._dtype)
            try:
                np.add.at(self._spread, indices, values)
                self.step(self._spread.reshape(self._shape))
            finally:
                self._spread[indices] = 0
            return
        k = self.k + 1
        if k >= self._prepare_at:
            self._prepare(k)
        if self._lazy is None:
            self._lazy = self._lazy_from(np.full(self._x.size, self.k, np.float64))
        self._lazy.step(self._kernel, k, indices, values)
        self.k = k

    def _lazy_from(self, touched: Array) -> LazySteps:
        return LazySteps(touched, self._slots, self._x, self._arrays, self.box)

    def _prepare(self, k: int) -> None:
        """Do what only some steps need, and note the next step that does."""
        self._kernel.prepare(k, self._scale)
        if self._fading and k % _FLUSH_EVERY == 0:
            floor = _FLUSH_MARGIN * np.finfo(self._dtype).tiny
            for part in self._blocks.parts:
                for i in self._fading:
                    array = part.state[i]
                    array *= np.abs(array, out=part.scratch[0]) >= floor
        if k <= self._kernel.varies_until:
            self._prepare_at = k + 1
        else:
            self._prepare_at = k - k % _FLUSH_EVERY + _FLUSH_EVERY if self._fading else math.inf

    # The rest serves the runs, and is not part of the public interface.

    @property
    def is_lazy(self) -> bool:
        """Whether the last step visited only non-zeros."""
        return self._lazy is not None

    def prepare_next(self) -> None:
        """Ask the schedule for the next step's size."""
        self._prepare(self.k + 1)

    def fault(self) -> str | None:
        """Say what, if anything, has left the range of x's dtype."""
        if not is_within(self._x, self._largest):
            return "x holds NaN or infinity"
        if not is_within(self._memory, self._ceiling):
            return f"the method's state is too large for {self._dtype}"
        return None

    def rescale(self, scale: float) -> None:
        """Multiply every later change in x by `scale`."""
        self._scale, self._prepare_at = scale, 0

    def snapshot(self) -> Snapshot:
        """Copy all that later steps depend on. No coordinate is made to catch up."""
        touched = None if self._lazy is None else self._lazy.touched.copy()
        return Snapshot(self.k, self._x.copy(), self._state.copy(), touched)

    def restore(self, snapshot: Snapshot, *, keep_momentum: bool = True) -> None:
        """Go to a snapshot."""
        self.k, self._x[...], self._state[...], touched = snapshot
        self._lazy = None if touched is None else self._lazy_from(touched.copy())
        self._prepare_at = 0
        if not keep_momentum:
            self._state[[slot.momentum for slot in self._slots]] = 0

    def __getstate__(self) -> tuple[Any, ...]:
        # x goes as the caller's own object, so that the two stay one when pickled together.
        touched = self._lazy and self._lazy.touched
        return self._given, self._rule, self._threads, self.box, self.k, self._state, touched

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        x, rule, threads, box, k, state, touched = saved
        self._build(x, rule, threads, box)
        self.restore(Snapshot(k, x, state, touched))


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
