"""Where named parameters become one flat vector, and go back."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from finitesum.arrays import Array, dense_gradient
from finitesum.named import Layout
from finitesum.objective import Objective
from finitesum.options.shared import RunOptions
from finitesum.rules.base import Rule
from finitesum.stepping.sparse_gradient import SparseGradient, is_sparse, nonzeros


def flat_problem(x0: Any, objective: Objective, name: str = "x0") -> tuple[Any, Objective]:
    """Return x0 and the objective as the solvers take them. Only a dict changes."""
    if not isinstance(x0, Mapping):
        return x0, objective
    layout = Layout.of(x0, name)
    return layout.flattened(x0, name), flat_objective(objective, layout)


def flat_objective(objective: Objective, layout: Layout | None) -> Objective:
    """Return the objective as functions of a flat x."""
    if layout is None:
        return objective
    flat = _Flat(objective, layout)
    return Objective(objective.N, flat.pgfun, flat.fun, objective.hessian and flat.hessian, layout)


def flat_options(options: RunOptions, layout: Layout | None) -> RunOptions:
    """Return the options with what is given by name as flat vectors."""
    if layout is None:
        return options
    flat = copy.copy(options)
    flat.l1 = layout.joined(layout.values(options.l1, "l1"))
    if isinstance(flat, Rule):
        flat.weight_decay = layout.joined(layout.values(flat.weight_decay, "weight_decay"))
    if options.bounds is not None:
        flat.bounds = tuple(map(layout.joined, layout.sides(options.bounds)))
    return flat.checked()


class _Flat:
    def __init__(self, objective: Objective, layout: Layout) -> None:
        self._objective, self._layout = objective, layout

    def pgfun(self, x: Array, idx: Array) -> Any:
        return self._gradient(self._objective.pgfun(self._layout.unflattened(x), idx), x, "pgfun")

    def fun(self, x: Array) -> Any:
        pair: Any = self._objective.fun(self._layout.unflattened(x))
        if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[1] is None:
            return pair  # for the usual checks
        return pair[0], self._gradient(pair[1], x, "fun")

    def hessian(self, x: Array, idx: Array) -> Any:
        return self._objective.hessian(self._layout.unflattened(x), idx)

    def _gradient(self, g: Any, x: Array, source: str) -> Any:
        layout, stack, values, sparse_indices = self._layout, x.shape[:-1], [], {}
        for i, part in enumerate(layout.parts(g, f"the gradient from {source}")):
            path, shape, _ = layout.leaves[i]
            if type(part) is not np.ndarray and is_sparse(part):
                like = x[layout.places[i]].reshape(shape)
                sparse_indices[i], part = nonzeros(part, like, f"{source} for x{path}")
            elif (
                type(part) is not np.ndarray
                or part.shape != stack + shape
                or part.dtype.kind != "f"
            ):
                part = dense_gradient(part, stack + shape, f"{source} for x{path}")
            values.append(part.reshape(*stack, -1))
        flat = np.concatenate(values, -1)
        if not sparse_indices:
            return flat
        indices = [
            sparse_indices[i] + place.start
            if i in sparse_indices
            else np.arange(place.start, place.stop)
            for i, place in enumerate(layout.places)
        ]
        return SparseGradient(np.concatenate(indices), flat)
