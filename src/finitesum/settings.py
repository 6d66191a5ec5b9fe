"""Dataclasses of settings, in which each field states its default, check and traits once."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from finitesum.inputs.arrays import Array, frozen, shaped
from finitesum.inputs.checks import Check, nearest, number, refuse_unknown
from finitesum.inputs.structure import is_structure, plain


class Traits(NamedTuple):
    """How a field is treated. Each default is the safe one."""

    default: Any
    check: Check = lambda name, value: value
    #: A resumed run keeps the saved value unless another is named. A "fixed" field may not differ,
    #: and a "free" one may. A "fresh" one is always that of the new options.
    resuming: Literal["fixed", "free", "fresh"] = "fixed"
    #: A run goes "alone" unless the field is at its default. Or the runs of a stack must have the
    #: "same" value, or it is a number that "varies" between them, or a stack "ignores" it.
    stacking: Literal["alone", "same", "varies", "ignores"] = "alone"
    #: Whether it tells runs apart in a legend.
    labelled: bool = True
    #: What a file holds in place of the value.
    saved: Callable[[Any], Any] = lambda value: value

    def is_default(self, value: object) -> bool:
        """Say whether the value is the field's default."""
        return isinstance(value, str | int | float | None) and bool(value == self.default)


def setting(default: object, check: Check, **traits: Any) -> Any:
    """Declare a field of a `Settings` dataclass, with its `Traits`."""
    return dataclasses.field(default=default, metadata={"traits": Traits(default, check, **traits)})


def _traits_of(kind: type) -> dict[str, Traits]:
    return {f.name: f.metadata.get("traits", Traits(f.default)) for f in dataclasses.fields(kind)}


#: Returns the names of a dataclass's fields, each with its traits.
traits_of: Callable[[type], dict[str, Traits]] = functools.cache(_traits_of)


@dataclasses.dataclass(kw_only=True)
class Settings:
    """Fields that can be set like a MATLAB struct's, except that a misspelt name raises.

    It also notes which fields were `named`, since a resumed run changes only those.
    """

    __slots__ = ("__dict__", "_named")  # which keeps `_named` out of vars()

    def __new__(cls, *args: object, **fields: object) -> Self:
        refuse_unknown(cls.__name__, fields, traits_of(cls))
        return super().__new__(cls)._naming(frozenset(fields))

    def __post_init__(self) -> None:
        values = vars(self)
        for name, traits in traits_of(type(self)).items():
            values[name] = traits.check(name, values[name])

    def __setattr__(self, name: str, value: object) -> None:
        names, values = traits_of(type(self)), vars(self)
        if name not in names:
            raise AttributeError(
                f"{type(self).__name__} has no field {name!r}. {nearest(name, names)}"
            )
        if name in values:  # so this is not __init__ filling in a default
            self._naming(self.named() | {name})
        values[name] = value

    def __getstate__(self) -> tuple[dict[str, Any], frozenset[str]]:
        return vars(self), self.named()

    def __setstate__(self, state: tuple[dict[str, Any], frozenset[str]]) -> None:
        vars(self._naming(state[1])).update(state[0])

    def _naming(self, names: frozenset[str]) -> Self:
        object.__setattr__(self, "_named", names)
        return self

    def named(self) -> frozenset[str]:
        """Return the names of the fields that were given or set, even if to their defaults."""
        return self._named  # type: ignore[attr-defined, no-any-return]

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    def checked(self) -> Self:
        """Return a copy whose values, which may have been set since, are checked again."""
        twin = self.__copy__()
        twin.__post_init__()
        return twin


def weights(name: str, value: Any) -> Any:
    """Check a number that is 0 or more, an array of such, or a structure of either."""
    if is_structure(value):
        return plain(name, value)  # it is checked once it has been fitted to x
    demand = f"{name} must be a finite number, 0 or more, or an array of such"
    checked = value if type(value) is float else frozen(value, demand)
    is_allowed = (checked >= 0) & (checked < np.inf)
    if not (is_allowed if type(checked) is float else np.all(is_allowed)):
        raise ValueError(f"{demand}; got {value!r:.60}")
    return checked


def fitted_weights(name: str, value: Any, x: Array) -> Array:
    """Return checked `weights` as a 0-d array, or as an array in x's shape."""
    array = shaped(value, x, name)
    weights(name, array)
    return array


decay_rate = number("at least 0 and below 1", lambda v: 0 <= v < 1)
