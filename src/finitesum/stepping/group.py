"""Steps on named arrays, each of which is updated in place."""

import copy
import operator
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array, dense_gradient
from finitesum.inputs.sparse_gradient import SparseGradient, as_dense, is_sparse, nonzeros
from finitesum.inputs.structure import Layout
from finitesum.rules.base import BaseRule, Rule
from finitesum.stepping.clipping import shrinkage, summed
from finitesum.stepping.region import region_of
from finitesum.stepping.whole import updater_for

#: Arrays up to this size are stepped together. For them the calls cost more than two copies.
_PACKED_UP_TO = 4096


class _Pack:
    """Arrays that are copied into one vector for each step."""

    def __init__(self, arrays: dict[int, Array]) -> None:
        self.arrays = arrays
        self.x = np.concatenate([array.ravel() for array in arrays.values()])
        self.g = np.empty_like(self.x)
        self.members = list(
            zip(arrays, arrays.values(), self.split(self.x), self.split(self.g), strict=True)
        )

    def split(self, vector: Array) -> list[Array]:
        """Return views of a vector, in the shapes of the arrays."""
        arrays = self.arrays.values()
        pieces = np.split(vector, np.cumsum([array.size for array in arrays])[:-1])
        return [piece.reshape(array.shape) for piece, array in zip(pieces, arrays, strict=True)]


class Group:
    """It has the calls of an `Updater`, and one of those for each large array or pack."""

    def __init__(
        self,
        layout: Layout,
        x: Any,
        rule: BaseRule,
        threads: int | None,
        bounds: Any,
        l1: Any,
    ) -> None:
        self.k, self._layout, self._x, self._given = 0, layout, x, layout.parts(x, "x")
        self._arrays = arrays = [np.asarray(array) for array in self._given]
        self._sources = [f"the caller for x{leaf.path}" for leaf in layout.leaves]
        options = [layout.values(rule.weight_decay, "weight_decay"), layout.values(l1, "l1")]
        options += [] if bounds is None else layout.sides(bounds)
        whole: dict[str, Any] = {}
        if isinstance(rule, Rule):
            self._clip_norm = rule.clip_norm
            self._large = [i for i, array in enumerate(arrays) if array.size > _PACKED_UP_TO]
            small = {i: array for i, array in enumerate(arrays) if 0 < array.size <= _PACKED_UP_TO}
            self._packs = [
                _Pack({i: array for i, array in small.items() if array.dtype == dtype})
                for dtype in sorted({array.dtype.str for array in small.values()})
            ]
        else:  # the rule sees the whole gradient, and clips it
            self._clip_norm, self._large, self._packs = None, [], [_Pack(dict(enumerate(arrays)))]
            whole = {"shapes": [array.shape for array in arrays], "buffer": self._packs[0].g}
        settings = [(p.x, [layout.joined(v, p.arrays) for v in options]) for p in self._packs]
        settings += [(arrays[i], [values[i] for values in options]) for i in self._large]
        self._updaters: list[Any] = []
        regions = []
        for array, (decay, weights, *sides) in settings:
            own = copy.copy(rule)
            own.clip_norm, own.weight_decay = None if self._clip_norm else rule.clip_norm, decay
            own, region = own.checked(), region_of(array, tuple(sides) or None, weights)
            regions.append(region)
            self._updaters.append(
                updater_for(array, own, region, "the caller", threads=threads, **whole)
            )
        for updater, region in zip(self._updaters, regions, strict=True):  # once all is checked
            if region is not None:
                region.clip(updater.x)
        self._copy_back()

    def step(self, g: Any) -> None:
        """Update the arrays in place. If any part of g is refused, nothing changes."""
        parts = self._layout.parts(g, "the gradient")
        if not all(map(operator.is_, self._layout.parts(self._x, "x"), self._given, strict=True)):
            raise ValueError(
                "an entry of x is no longer the array that the stepper updates. To change its "
                "values, write x[name][...] = values."
            )
        gradients: list[Any] = []
        for pack in self._packs:
            for i, array, x, own in pack.members:
                own[...] = as_dense(parts[i], x, self._sources[i])
                x[...] = array
            gradients.append(pack.g)
        gradients += [self._checked(parts[i], i) for i in self._large]
        if self._clip_norm is not None:
            values = [
                summed(p.indices, p.values) if type(p) is SparseGradient else p for p in gradients
            ]
            factor = shrinkage(values, self._clip_norm)
            for updater in self._updaters:
                updater.set_shrinkage(factor)
        for i, updater in enumerate(self._updaters):
            updater.step(gradients[i])
        self._copy_back()
        self.k += 1

    def _checked(self, part: Any, i: int) -> Any:
        x = self._arrays[i]
        if is_sparse(part):
            return SparseGradient(*nonzeros(part, x, self._sources[i]))
        g = dense_gradient(part, x.shape, self._sources[i])
        # Another array's step must not change this gradient.
        is_shared = any(j != i and np.may_share_memory(g, self._arrays[j]) for j in self._large)
        return g.astype(x.dtype, copy=is_shared)

    def _copy_back(self) -> None:
        for pack in self._packs:
            for _, array, x, _ in pack.members:
                array[...] = x

    def average(self) -> Any:
        """Return the point to use, as new arrays in x's structure."""
        parts = [array.copy() for array in self._arrays]
        for pack, updater in zip(self._packs, self._updaters, strict=False):
            for _, array, x, _ in pack.members:
                x[...] = array
            for i, piece in zip(pack.arrays, pack.split(updater.average()), strict=True):
                parts[i][...] = piece
        return self._layout.built(parts)

    def set_alpha(self, alpha: float) -> None:
        """Use this step size from the next step on."""
        for updater in self._updaters:
            updater.set_alpha(alpha)

    def state(self) -> Any:
        """Return all that later steps depend on, apart from x."""
        return [updater.state() for updater in self._updaters]

    def go_to(self, k: int, state: Any) -> None:
        """Take on the state after step k."""
        self.k = k
        for updater, own in zip(self._updaters, state, strict=True):
            updater.go_to(k, own)
