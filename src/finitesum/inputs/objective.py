"""The boundary: a user's functions, checked and as functions of one flat x."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from finitesum.inputs.arrays import Array, dense_gradient, differ, precision, real_array
from finitesum.inputs.checks import function, signature, whole
from finitesum.inputs.sparse_gradient import SparseGradient, as_dense, is_sparse, nonzeros
from finitesum.inputs.structure import Layout

BatchGradient = Callable[[Any, Array], Any]
FullObjective = Callable[[Any], tuple[Any, Any]]
#: f, and its gradient if `fun` gives one. The gradient is still the user's own array.
Value = tuple[float, Array | None]

RANDOM_FUN = (
    "fun is random: it gave two values of f for one x. Draw its random numbers once, outside it."
)
_FUN = "fun(x) must return (f, g), the full objective and its gradient"
_PLAIN = "in minimize(fun, x0), fun(x) must return (f, gradient)"
_PGFUN = "pgfun(x, idx) must return the mean gradient of the samples in idx"
_checked_count = whole(1, 10**18)


class Objective(NamedTuple):
    """The mean of N terms, as the user gives it."""

    N: int
    pgfun: BatchGradient
    fun: FullObjective | None
    hessian: Any = None
    layout: Layout | None = None  # of the named parameters that x stands for
    model: Any = None  # the ready-made problem, if `fun` is just its data and its loss

    @classmethod
    def checked(cls, N: object, pgfun: BatchGradient, fun: FullObjective | None) -> Objective:
        """Check the arguments without calling the functions."""
        N = _checked_count("N", N)
        _check_takes("pgfun", pgfun, 2, _PGFUN)
        if fun is not None:
            _check_takes("fun", fun, 1, _FUN)
        return cls(N, pgfun, fun)

    @classmethod
    def of_function(cls, fun: FullObjective) -> Objective:
        """Return a function that has no sum in it as the mean of one term."""
        _check_takes("fun", fun, 1, _PLAIN)
        plain = _Plain(fun)
        return cls(1, plain.pgfun, plain.fun)

    def flattened(self, layout: Layout | None) -> Objective:
        """Return the objective as functions of a flat x."""
        if layout is None:
            return self
        flat = _Flat(self, layout)
        fun = self.fun and flat.fun
        return Objective(self.N, flat.pgfun, fun, self.hessian and flat.hessian, layout)

    def require_fun(self, user: str) -> None:
        """Refuse what needs f, if the problem has none."""
        if self.fun is None:
            raise ValueError(
                f"{user} needs f, but the problem has no fun. Give Problem(x0, N, pgfun, fun), or "
                "use train or a plain batch method."
            )

    def value(self, x: Array) -> Value:
        """Evaluate `fun` at one point. Without a `fun`, f is NaN."""
        f, g = self._call(x)
        if not isinstance(f, float):
            array = real_array(f, f"{_FUN}, with f a real number")
            if array.size != 1:
                raise ValueError(f"{_FUN}, with f one number; got f of shape {array.shape}")
            f = array.item()
        return float(f), g

    def is_random(self, x: Array, f: float, scale: float = 0.0) -> bool:
        """Say whether `fun`, which gave f at x, gives another value when asked again."""
        again, g = self.value(x)
        return differ(f, again, precision(x, x if g is None else g), scale)

    def values(self, stack: Array) -> list[Value]:
        """Evaluate a vectorised `fun` at the points along the first axis."""
        f, g = self._call(stack)
        f = real_array(f, f"{_FUN}, with f real")
        if f.size != len(stack):
            raise ValueError(f"fun must return f of shape ({len(stack)},); got shape {f.shape}")
        return [(float(fi), None if g is None else g[i, ...]) for i, fi in enumerate(f.flat)]

    def _call(self, x: Array) -> tuple[object, Array | None]:
        pair: object = (math.nan, None) if self.fun is None else self.fun(x.copy())
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            found = "None" if pair is None else type(pair).__name__
            raise TypeError(f"{_FUN}; got {found}. Without a gradient, return (f, None).")
        f, g = pair
        return f, None if g is None else as_dense(g, x, "fun")


def _check_takes(name: str, candidate: Callable[..., object], count: int, demand: str) -> None:
    function(name, candidate)
    hint = "" if demand is _PLAIN else " Are pgfun and fun swapped? The order is x0, N, pgfun, fun."
    with contextlib.suppress(ValueError):  # some compiled functions have no signature
        try:
            signature(candidate, follow_wrapped=False).bind(*range(count))
        except TypeError as error:
            raise TypeError(
                f"{demand}, but the {name} given cannot be called so ({error}).{hint}"
            ) from None


class _Plain:
    def __init__(self, fun: FullObjective) -> None:
        self._fun = fun

    def fun(self, x: Any) -> Any:
        pair: Any = self._fun(x)
        if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[1] is None:
            raise TypeError(f"{_PLAIN}; got {pair!r:.60}")
        return pair

    def pgfun(self, x: Any, idx: Array) -> Any:
        return self.fun(x)[1]


class _Flat:
    def __init__(self, objective: Objective, layout: Layout) -> None:
        self._objective: Any = objective
        self._layout = layout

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
