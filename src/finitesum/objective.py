"""The user's problem, and the checks of what its functions take and return."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from finitesum.arrays import Array, differ, precision, real_array
from finitesum.named import Layout
from finitesum.settings import function, signature, whole
from finitesum.stepping.sparse_gradient import as_dense

BatchGradient = Callable[[Any, Array], Any]
FullObjective = Callable[[Any], tuple[Any, Any]]
#: f, and its gradient if `fun` gives one. The gradient is still the user's own array.
Value = tuple[float, Array | None]

RANDOM_FUN = (
    "fun is random: it gave two values of f for one x. Draw its random numbers once, outside it."
)
_FUN = "fun(x) must return (f, g), the full objective and its gradient"
_PGFUN = "pgfun(x, idx) must return the mean gradient of the samples in idx"
_checked_count = whole(1, 10**18)


class Objective(NamedTuple):
    """The mean of N terms, as the user gives it."""

    N: int
    pgfun: BatchGradient
    fun: FullObjective
    hessian: Any = None
    layout: Layout | None = None  # of the named parameters that x stands for
    model: Any = None  # the ready-made problem, if `fun` is just its data and its loss

    @classmethod
    def checked(cls, N: object, pgfun: BatchGradient, fun: FullObjective) -> "Objective":
        """Check the arguments without calling the functions."""
        N = _checked_count("N", N)
        _check_takes("pgfun", pgfun, 2, _PGFUN)
        _check_takes("fun", fun, 1, _FUN)
        return cls(N, pgfun, fun)

    def value(self, x: Array) -> Value:
        """Evaluate `fun` at one point."""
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
        pair: object = self.fun(x.copy())
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            found = "None" if pair is None else type(pair).__name__
            raise TypeError(f"{_FUN}; got {found}. Without a gradient, return (f, None).")
        f, g = pair
        return f, None if g is None else as_dense(g, x, "fun")


def _check_takes(name: str, candidate: Callable[..., object], count: int, demand: str) -> None:
    function(name, candidate)
    with contextlib.suppress(ValueError):  # some compiled functions have no signature
        try:
            signature(candidate, follow_wrapped=False).bind(*range(count))
        except TypeError as error:
            raise TypeError(
                f"{demand}, but the {name} given cannot be called so ({error}). "
                "Are pgfun and fun swapped? The order is x0, N, pgfun, fun."
            ) from None
