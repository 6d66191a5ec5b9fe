"""Dataclasses of settings, in which each field states its default, check and traits once."""

import dataclasses
import difflib
import functools
import inspect
import numbers
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from finitesum.arrays import frozen
from finitesum.named import plain

#: Takes a field's name and value. Returns the value in its plain form, or raises.
Check = Callable[[str, Any], Any]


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


def _nearest(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(known)}."


def refuse_unknown(call: str, keywords: Iterable[str], known: Collection[str]) -> None:
    """Refuse a keyword under the name that the user called, with the nearest one that exists."""
    for name in keywords:
        if name not in known:
            raise TypeError(f"{call} has no keyword {name!r}. {_nearest(name, known)}")


@dataclasses.dataclass(kw_only=True)
class Settings:
    """Fields that can be set like a MATLAB struct's, except that a misspelt name raises."""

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
                f"{type(self).__name__} has no field {name!r}. {_nearest(name, names)}"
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


def _scalar(value: Any) -> Any:
    """Unwrap a 0-d array of any library."""
    return np.asanyarray(value)[()] if getattr(value, "ndim", None) == 0 else value


def number(allowed: str, accepts: Callable[[float], bool], kind: type = float) -> Check:
    """Make the check of a finite real number; `allowed` says in words what `accepts` tests."""

    def check(name: str, value: Any) -> Any:
        value = _scalar(value)
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be {allowed}; got {value!r}")
        # Going through its digits keeps a float32 1.1 the decimal that was written.
        written: Any = float(str(value)) if isinstance(value, np.floating) else value
        if not (abs(written) <= sys.float_info.max and accepts(written)):
            raise ValueError(f"{name} must be {allowed}; got {value}")
        return kind(written)

    return check


def whole(least: int, most: int | None = None) -> Check:
    """Make the check of a count. A whole float such as 1e4 passes."""
    allowed = f"{least} or more" if most is None else f"from {least} to {most:,}"
    return number(f"a whole number, {allowed}", lambda v: least <= v == int(v) <= (most or v), int)


def one_of(*choices: object, hint: str = "") -> Check:
    """Make the check of a choice among a few values."""

    def check(name: str, value: Any) -> object:
        value = _scalar(value)
        if np.isscalar(value) and value in choices:
            return choices[choices.index(value)]
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}{hint}")

    return check


def optional(check: Check) -> Check:
    """Let None pass as well."""
    return lambda name, value: None if value is None else check(name, value)


def function(name: str, value: object) -> object:
    """Check that a value can be called."""
    if not callable(value):
        raise TypeError(f"{name} must be a function; got {type(value).__name__}")
    return value


def weights(name: str, value: Any) -> Any:
    """Check a number that is 0 or more, an array of such, or a dict of either."""
    if isinstance(value, Mapping):
        return plain(name, value)  # it is checked once it has been fitted to x
    demand = f"{name} must be a finite number, 0 or more, or an array of such"
    checked = value if type(value) is float else frozen(value, demand)
    is_allowed = (checked >= 0) & (checked < np.inf)
    if not (is_allowed if type(checked) is float else np.all(is_allowed)):
        raise ValueError(f"{demand}; got {value!r:.60}")
    return checked


def signature(candidate: Callable[..., object], *, follow_wrapped: bool) -> inspect.Signature:
    """Return a function's signature, even if its annotations name what is not imported."""
    how: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        import annotationlib

        how["annotation_format"] = annotationlib.Format.FORWARDREF
    return inspect.signature(candidate, follow_wrapped=follow_wrapped, **how)


positive = number("a finite number above 0", lambda v: v > 0)
non_negative = number("a finite number, 0 or more", lambda v: v >= 0)
decay_rate = number("at least 0 and below 1", lambda v: 0 <= v < 1)
switch = one_of(False, True)
