"""The object that owns a rule's state and decides which coordinates the rule is given."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from finitesum.inputs.arrays import Array, dense_gradient, is_within
from finitesum.inputs.sparse_gradient import is_sparse, nonzeros
from finitesum.rules.base import Rule
from finitesum.settings import fitted_weights
from finitesum.stepping.blocks import Blocks, aligned_rows, memory_order
from finitesum.stepping.clipping import shrinkage, summed
from finitesum.stepping.kernel import Kernel
from finitesum.stepping.lazy import LazySteps
from finitesum.stepping.region import Region

#: State that decays to zero would end among the subnormal numbers, which are slow on many CPUs.
#: Every so many steps, entries within this factor of them are set to zero.
_FLUSH_EVERY = 64
_FLUSH_MARGIN = 1024
#: A non-zero of a lazy step costs as much as so many entries of a dense one. For as few as the
#: second number, either step is all overhead.
_LAZY_COST, _FEW = 8, 1000


class Snapshot(NamedTuple):
    """x after k steps, and what later steps depend on. Its arrays are never written to."""

    k: int
    x: Array
    state: Mapping[str, Any]  # numbers, and arrays of x's shape. Empty before the first step


class Updater:
    """Steps of a checked rule on one array, in place. Its owner follows any schedule."""

    def __init__(
        self, x: Array, rule: Rule, region: Region | None, source: str, threads: int | None = None
    ) -> None:
        self.k, self.x = 0, x
        self.has_seen_sparse = False
        self.is_torn = False  # whether an exception fell in mid-step
        self._rule, self._region = rule, region
        self._source = source  # who to name when a gradient is refused
        self._shape, self._dtype = x.shape, x.dtype
        self._alpha = 1.0 if callable(rule.alpha) else rule.alpha
        self._scale = 1.0
        self._prepare_at: float = 0
        self._varies_until = rule.varies_until()
        self._skips_zeros = rule.pays_for_nonzeros_only and (region is None or region.l1 is None)
        self._lazy: LazySteps | None = None

        self._slots = slots = rule.slots()
        self._memory = aligned_rows(len(slots), x.size, x.dtype)
        self._state = [
            row[: x.size].reshape(x.shape, order=memory_order(x)) for row in self._memory
        ]
        for slot, array in zip(slots, self._state, strict=True):
            array[...] = slot.rest
        self._named_state = [(slot.name, self._state[i]) for i, slot in enumerate(slots)]
        self._fading = [i for i, slot in enumerate(slots) if not np.any(slot.rest)]

        self._kernel = Kernel(rule, x, self._alpha)
        decay = (
            fitted_weights("weight_decay", rule.weight_decay, x)
            if rule.has_weight_decay()
            else None
        )
        self._blocks = Blocks(self._kernel, x, self._state, region, decay, threads)
        self._apply, self._apply_any = self._blocks.quickest_apply(), self._blocks.apply
        if rule.clip_norm is not None:
            self._apply = self._apply_any = self._apply_clipped

    def step(self, g: Any) -> None:
        """Update x in place. If g is refused, nothing changes."""
        apply = self._apply
        if type(g) is not ndarray or g.shape != self._shape or g.dtype != self._dtype:
            if is_sparse(g):
                self._sparse_step(*nonzeros(g, self.x, self._source))
                return
            g, apply = dense_gradient(g, self._shape, self._source), self._apply_any
        k = self.k + 1
        self.is_torn = True
        if k >= self._prepare_at:
            self._prepare(k)
        if self._lazy is not None:
            self._lazy.catch_up_all(self.k)
            self._lazy = None
        apply(g)
        self.k, self.is_torn = k, False

    def _apply_clipped(self, g: Array) -> None:
        g = g.astype(self._dtype, copy=False)
        self.set_shrinkage(shrinkage([g], self._rule.clip_norm or math.inf))
        self._blocks.apply(g)

    def _sparse_step(self, indices: Array, values: Array) -> None:
        self.has_seen_sparse = True
        is_crowded = indices.size > max(self.x.size / _LAZY_COST, _FEW) and self._lazy is None
        if is_crowded or not self._skips_zeros:
            try:
                np.add.at(self._spread, indices, values)
                self.step(self._spread.reshape(self._shape))
            finally:
                self._spread[indices] = 0
            return
        k = self.k + 1
        self.is_torn = True
        if k >= self._prepare_at:
            self._prepare(k)
        if self._lazy is None:
            self._lazy = self._lazy_from(np.full(self.x.size, self.k, np.float64))
        if self._rule.clip_norm is not None:
            self.set_shrinkage(shrinkage([summed(indices, values)], self._rule.clip_norm))
        self._lazy.step(self._kernel, k, indices, values)
        self.k, self.is_torn = k, False

    @cached_property
    def _spread(self) -> Array:
        return np.zeros(self.x.size, self._dtype)

    def _lazy_from(self, touched: Array) -> LazySteps:
        return LazySteps(touched, self._slots, self.x, self._state, self._region)

    def _prepare(self, k: int) -> None:
        """Do what only some steps need, and note the next step that does."""
        self._kernel.prepare(k, self._alpha, self._scale)
        if self._fading and k % _FLUSH_EVERY == 0:
            floor = _FLUSH_MARGIN * np.finfo(self._dtype).tiny
            for part in self._blocks.parts:
                for i in self._fading:
                    array = part.state[i]
                    array *= np.abs(array, out=part.scratch[0]) >= floor
        if k <= self._varies_until:
            self._prepare_at = k + 1
        else:
            self._prepare_at = k - k % _FLUSH_EVERY + _FLUSH_EVERY if self._fading else math.inf

    def average(self) -> Array:
        """Return the point to use, as a new array. An elementwise rule has only x."""
        return self.x.copy()

    def set_alpha(self, alpha: float) -> None:
        """Use this step size from the next step on."""
        self._alpha, self._prepare_at = alpha, 0

    def set_shrinkage(self, factor: float) -> None:
        """Multiply every later gradient by `factor`."""
        self._kernel.shrinkage = factor

    def set_scale(self, scale: float) -> None:
        """Multiply every later change in x by `scale`."""
        self._scale, self._prepare_at = scale, 0

    @property
    def is_lazy(self) -> bool:
        """Whether the last step visited only non-zeros."""
        return self._lazy is not None

    @cached_property
    def _limits(self) -> tuple[float, float]:
        limits = np.finfo(self._dtype)
        return float(limits.max), self._rule.ceiling(limits)

    def fault(self) -> str | None:
        """Say what, if anything, has left the range of x's dtype."""
        largest, ceiling = self._limits
        if not is_within(self.x, largest):
            return "x holds NaN or infinity"
        if not is_within(self._memory, ceiling):
            return f"the method's state is too large for {self._dtype}"
        return None

    def state(self) -> dict[str, Array]:
        """Copy all that later steps depend on, apart from x. No coordinate is made to catch up."""
        state = {name: array.copy() for name, array in self._named_state}
        if self._lazy is not None:
            state["touched"] = self._lazy.touched.reshape(self._shape).copy()
        return state

    def go_to(self, k: int, state: Mapping[str, Any]) -> None:
        """Take on the state after step k."""
        self.restore(Snapshot(k, self.x, state))

    def snapshot(self) -> Snapshot:
        """Copy x and the state."""
        return Snapshot(self.k, self.x.copy(), self.state())

    def restore(self, snapshot: Snapshot, *, keep_momentum: bool = True) -> None:
        """Go to a snapshot."""
        self.is_torn = True
        self.k, self.x[...], state = snapshot
        for slot, array in zip(self._slots, self._state, strict=True):
            is_kept = state and (keep_momentum or not slot.momentum)
            array[...] = state[slot.name] if is_kept else slot.rest
        self._lazy = self._lazy_from(state["touched"].flatten()) if "touched" in state else None
        self._prepare_at, self.is_torn = 0, False
