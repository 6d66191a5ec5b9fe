"""Parameters that nest as in JAX: dicts, lists, tuples and named tuples of arrays, and None.

Rules, solvers and runs see one flat vector, and a `Layout` leads there and back.
"""

import collections
import functools
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from finitesum.inputs.arrays import Array, Shape, as_point, check_shape, real_array


class Leaf(NamedTuple):
    """One array of the structure."""

    path: str  # such as "['layers'][0]"
    shape: Shape
    dtype: np.dtype[Any]


def _is_named_tuple(node: object) -> bool:
    return isinstance(node, tuple) and hasattr(node, "_fields") and not isinstance(node, Leaf)


def is_structure(node: object) -> bool:
    """Say whether this holds arrays. A list or tuple of plain numbers is itself one array."""
    if isinstance(node, Mapping) or _is_named_tuple(node):
        return True
    if not isinstance(node, list | tuple) or isinstance(node, Leaf):
        return False
    return not node or any(not isinstance(part, numbers.Real) and _is_part(part) for part in node)


def _is_part(node: object) -> bool:
    return not isinstance(node, list | tuple) or isinstance(node, Leaf) or is_structure(node)


def mapped(job: Callable[[Any, str], Any], node: Any, path: str = "") -> Any:
    """Return the same structure with ``job(leaf, path)`` in place of each leaf."""
    if isinstance(node, Mapping):
        return {key: mapped(job, part, f"{path}[{key!r}]") for key, part in node.items()}
    if not is_structure(node):
        return None if node is None else job(node, path)
    parts = (
        mapped(job, part, f"{path}{step}") for step, part in zip(_steps(node), node, strict=True)
    )
    if _is_named_tuple(node):
        return type(node)(*parts)
    return list(parts) if isinstance(node, list) else tuple(parts)


def _steps(node: Any) -> list[str]:
    """Return how a path goes on to each entry of a list, a tuple or a named tuple."""
    if _is_named_tuple(node):
        return [f".{field}" for field in node._fields]
    return [f"[{i}]" for i in range(len(node))]


def named_tuple(name: str, fields: tuple[str, ...], parts: Iterable[Any]) -> Any:
    """Return a stand-in for a user's named tuple, whose own class a file cannot hold."""
    return _named_tuple_class(name, fields)(*parts)


@functools.cache
def _named_tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    def reduced(self: Any) -> Any:
        return named_tuple, (name, fields, tuple(self))

    base = collections.namedtuple(name, fields, rename=True)  # type: ignore[misc]
    return type(name, (base,), {"__slots__": (), "__reduce__": reduced})


def plain(name: str, value: Any) -> Any:
    """Return a copy of an option that is given by name, with floats and arrays as its leaves."""

    def copied(leaf: Any, path: str) -> Any:
        array = real_array(0 if leaf is None else leaf, f"{name}{path} must hold real numbers")
        return leaf if leaf is None else array.astype(np.float64) if array.ndim else float(array)

    def walk(node: Any, path: str) -> Any:
        if isinstance(node, Mapping):
            return {key: walk(part, f"{path}[{key!r}]") for key, part in node.items()}
        # A tuple of numbers may be (lower, upper), so it stays one.
        has_tuple = isinstance(node, list) and any(isinstance(part, tuple) for part in node)
        if isinstance(node, tuple) or has_tuple or is_structure(node):
            parts = [walk(part, f"{path}[{i}]") for i, part in enumerate(node)]
            return tuple(parts) if type(node) is tuple else parts
        return copied(node, path)

    return walk(value, "")


class Layout:
    """The structure of x, with a `Leaf` in place of each array. Their order is that of x0."""

    def __init__(self, structure: Any) -> None:
        self.structure = structure
        self.leaves: list[Leaf] = []
        mapped(lambda leaf, path: self.leaves.append(leaf), structure)
        edges = [0, *itertools.accumulate(math.prod(leaf.shape) for leaf in self.leaves)]
        #: Where each leaf lies in the flat vector.
        self.places = [slice(*pair) for pair in itertools.pairwise(edges)]
        self.dtype = np.result_type(np.float32, *{leaf.dtype for leaf in self.leaves})
        is_shallow = type(structure) is dict and all(type(p) is Leaf for p in structure.values())
        self._keys = structure.keys() if is_shallow else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, (self.structure,)

    @classmethod
    def of(cls, x: Any, name: str) -> Layout:
        """Check a user's parameters, and return their layout."""
        arrays: list[tuple[str, Array]] = []

        def describe(value: Any, path: str) -> Leaf:
            point = as_point(value, f"{name}{path}", may_be_empty=True)
            if isinstance(value, np.ndarray):
                arrays.append((path, value))
            return Leaf(path, point.shape, point.dtype)

        layout = cls(mapped(describe, x))
        if not any(math.prod(leaf.shape) for leaf in layout.leaves):
            raise ValueError(f"{name} must have at least one entry")
        _refuse_shared(arrays, name)
        return layout

    def in_float64(self) -> Layout:
        """Return the same layout with every leaf in float64."""
        return Layout(self.built(leaf._replace(dtype=np.dtype(np.float64)) for leaf in self.leaves))

    def parts(self, given: Any, what: str, *, spreads: bool = False) -> list[Any]:
        """Return what `given` has at each leaf. If it `spreads`, one value may serve a branch."""
        if type(given) is dict and given.keys() == self._keys:
            return [given[key] for key in self._keys or ()]
        return list(_parts(self.structure, given, what, spreads))

    def built(self, parts: Iterable[Any]) -> Any:
        """Return the structure, with one of `parts` at each leaf."""
        if self._keys is not None:
            return dict(zip(self._keys, parts, strict=True))
        stream = iter(parts)
        return mapped(lambda leaf, path: next(stream), self.structure)

    def unflattened(self, x: Array) -> Any:
        """Return views of a flat x by name, or of a stack of them. Each has its own dtype."""
        stack = x.shape[:-1]
        return self.built(
            x[..., place].reshape(stack + leaf.shape).astype(leaf.dtype, copy=False)
            for leaf, place in zip(self.leaves, self.places, strict=True)
        )

    def flattened(self, x: Any, name: str) -> Array:
        """Return a user's point as a new flat vector."""
        parts = (np.ravel(part) for part in self.parts(x, name))
        return np.concatenate(list(parts), dtype=self.dtype, casting="unsafe")

    def values(self, option: Any, name: str, absent: float = 0.0) -> list[Array]:
        """Return an option's value for each leaf, as a 0-d array or in the leaf's shape."""
        values = []
        for leaf, part in zip(self.leaves, self.parts(option, name, spreads=True), strict=True):
            what = f"{name}{leaf.path}"
            value = real_array(absent if part is None else part, f"{what} must hold real numbers")
            if value.ndim:
                check_shape(value.shape, leaf.shape, what)
            values.append(value.reshape(leaf.shape) if value.ndim else value)
        return values

    def sides(self, bounds: Any) -> tuple[list[Array], list[Array]]:
        """Return each leaf's bounds, from ``(lower, upper)`` or from one such pair to a leaf."""
        if type(bounds) is not tuple or len(bounds) != 2:
            pairs = [
                _Pair() if pair is None else pair
                for pair in self.parts(_paired(bounds), "bounds", spreads=True)
            ]
            for leaf, pair in zip(self.leaves, pairs, strict=True):
                if not isinstance(pair, _Pair):
                    raise ValueError(f"bounds{leaf.path} must be a tuple (lower, upper), or None")
            bounds = self.built(p.lower for p in pairs), self.built(p.upper for p in pairs)
        return self.values(bounds[0], "bounds", -np.inf), self.values(bounds[1], "bounds", np.inf)

    def joined(self, values: list[Array], members: Iterable[int] | None = None) -> Array:
        """Return some leaves' values as one flat vector, or as one number if they are the same."""
        members = list(members or range(len(values)))
        first = values[members[0]]
        if all(values[i].ndim == 0 and values[i] == first for i in members):
            return first
        spread = (np.broadcast_to(values[i], self.leaves[i].shape).ravel() for i in members)
        return np.concatenate(list(spread))


@dataclass
class _Pair:
    """Bounds for all of a branch. As a tuple they could be taken for its two entries."""

    lower: Any = None
    upper: Any = None


def _paired(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _paired(part) for key, part in node.items()}
    if not isinstance(node, list | tuple):
        return node
    is_pair = (
        type(node) is tuple and len(node) == 2 and not any(type(p) in (tuple, dict) for p in node)
    )
    return _Pair(*node) if is_pair else list(map(_paired, node))


def _parts(node: Any, given: Any, what: str, spreads: bool) -> Iterator[Any]:
    if isinstance(node, Leaf):
        yield given
    if isinstance(node, Leaf | None):
        return
    keys: Any = node.keys() if isinstance(node, dict) else range(len(node))
    steps = [f"[{key!r}]" for key in keys] if isinstance(node, dict) else _steps(node)
    if fault := _mismatch(node, given):
        is_one_value = given is None or isinstance(given, _Pair) or np.isscalar(given)
        if not (spreads and is_one_value):
            raise ValueError(what + fault)
        given = dict.fromkeys(keys, given)
    for key, step in zip(keys, steps, strict=True):
        yield from _parts(node[key], given[key], what + step, spreads)


def _mismatch(branch: Any, given: Any) -> str:
    """Say how `given` differs from a branch of the structure, if it does."""
    if _is_named_tuple(branch) and _is_named_tuple(given) and _steps(branch) != _steps(given):
        return f" must have the fields {branch._fields}, as in x; got {given._fields}"
    if not isinstance(branch, dict):
        is_sequence = isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 0
        found = f"{len(given)} entries" if is_sequence else type(given).__name__
        fits = is_sequence and len(given) == len(branch)
        return "" if fits else f" must be a list or tuple of {len(branch)}, as in x; got {found}"
    if not isinstance(given, Mapping):
        return f" must be a dict with the keys {list(branch)}, as in x; got {type(given).__name__}"
    faults = [f"[{key!r}] is missing" for key in branch if key not in given]
    faults += [f"[{key!r}] is extra: x has no such entry" for key in given if key not in branch]
    return faults[0] if faults else ""


def _refuse_shared(arrays: list[tuple[str, Array]], name: str) -> None:
    """Refuse tied weights, which would be stepped twice or come apart."""
    open_spans: list[tuple[int, int]] = []  # the end in memory, and the array's number
    bounds = [np.lib.array_utils.byte_bounds(array) for _, array in arrays]
    for (start, end), i in sorted(zip(bounds, itertools.count())):
        open_spans = [span for span in open_spans if span[0] > start]
        for _, j in open_spans:
            if np.shares_memory(arrays[i][1], arrays[j][1]):
                raise ValueError(
                    f"{name}{arrays[j][0]} and {name}{arrays[i][0]} are the same array, or "
                    "overlap. Give it under one name and add up its gradients, or copy it."
                )
        open_spans.append((end, i))
