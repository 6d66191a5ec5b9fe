"""Named parameters: a dict of arrays, with dicts, lists and tuples nested inside it.

Only the boundary knows of names. Rules, solvers and runs see one flat vector.
"""

import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from finitesum.arrays import Array, Shape, as_point, check_shape, real_array


class Leaf(NamedTuple):
    """One array of the structure."""

    path: str  # such as "['layers'][0]"
    shape: Shape
    dtype: np.dtype[Any]


def _is_branch(node: object) -> bool:
    """A list or tuple of plain numbers is an array, as it is everywhere in NumPy."""
    if isinstance(node, list | tuple):
        return not node or any(
            not isinstance(part, numbers.Real) and _is_part(part) for part in node
        )
    return isinstance(node, Mapping)


def _is_part(node: object) -> bool:
    return not isinstance(node, list | tuple) or _is_branch(node)


def mapped(job: Callable[[Any, str], Any], node: Any, path: str = "") -> Any:
    """Return the same structure with ``job(leaf, path)`` in place of each leaf."""
    if isinstance(node, Mapping):
        return {key: mapped(job, part, f"{path}[{key!r}]") for key, part in node.items()}
    if isinstance(node, Leaf) or not _is_branch(node):
        return job(node, path)
    if type(node) not in (list, tuple):
        raise TypeError(f"{path} is a {type(node).__name__}; use a plain dict, list or tuple")
    return type(node)(mapped(job, part, f"{path}[{i}]") for i, part in enumerate(node))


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
        if isinstance(node, tuple) or has_tuple or _is_branch(node):
            parts = [walk(part, f"{path}[{i}]") for i, part in enumerate(node)]
            return tuple(parts) if isinstance(node, tuple) else parts
        return copied(node, path)

    return walk(value, "")


class Layout:
    """The structure of x, with a `Leaf` in place of each array. Their order is that of x0."""

    def __init__(self, structure: dict[Any, Any]) -> None:
        self.structure = structure
        self.leaves: list[Leaf] = []
        mapped(lambda leaf, path: self.leaves.append(leaf), structure)
        if not self.leaves:
            raise ValueError("x must have at least one array")
        edges = [0, *itertools.accumulate(math.prod(leaf.shape) for leaf in self.leaves)]
        #: Where each leaf lies in the flat vector.
        self.places = [slice(*pair) for pair in itertools.pairwise(edges)]
        self.dtype = np.result_type(*{leaf.dtype for leaf in self.leaves})
        is_shallow = all(isinstance(part, Leaf) for part in structure.values())
        self._keys = structure.keys() if is_shallow else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, (self.structure,)

    @classmethod
    def of(cls, x: Mapping[Any, Any], name: str) -> "Layout":
        """Check a user's parameters, and return their layout."""
        arrays: list[tuple[str, Array]] = []

        def describe(value: Any, path: str) -> Leaf:
            point = as_point(value, f"{name}{path}")
            if isinstance(value, np.ndarray):
                arrays.append((path, value))
            return Leaf(path, point.shape, point.dtype)

        layout = cls(mapped(describe, x))
        _refuse_shared(arrays, name)
        return layout

    def in_float64(self) -> "Layout":
        """Return the same layout with every leaf in float64."""
        return Layout(self.built(leaf._replace(dtype=np.dtype(np.float64)) for leaf in self.leaves))

    def parts(self, given: Any, what: str, *, spreads: bool = False) -> list[Any]:
        """Return what `given` has at each leaf. If it `spreads`, one value may serve a branch."""
        if type(given) is dict and given.keys() == self._keys:
            return [given[key] for key in self._keys or ()]
        return list(_parts(self.structure, given, what, spreads))

    def built(self, parts: Iterable[Any]) -> dict[Any, Any]:
        """Return the structure, with one of `parts` at each leaf."""
        if self._keys is not None:
            return dict(zip(self._keys, parts, strict=True))
        stream = iter(parts)
        return dict(mapped(lambda leaf, path: next(stream), self.structure))

    def unflattened(self, x: Array) -> dict[Any, Any]:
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
        if isinstance(bounds, Mapping):
            pairs = [
                (None, None) if pair is None else pair
                for pair in self.parts(bounds, "bounds", spreads=True)
            ]
            for leaf, pair in zip(self.leaves, pairs, strict=True):
                if not isinstance(pair, tuple) or len(pair) != 2:
                    raise ValueError(f"bounds{leaf.path} must be a tuple (lower, upper), or None")
            bounds = [self.built(side) for side in zip(*pairs, strict=True)]
        return self.values(bounds[0], "bounds", -np.inf), self.values(bounds[1], "bounds", np.inf)

    def joined(self, values: list[Array]) -> Array:
        """Return the leaves' values as one flat vector, or as one number if they are the same."""
        if all(value.ndim == 0 and value == values[0] for value in values):
            return values[0]
        pairs = zip(values, self.leaves, strict=True)
        return np.concatenate([np.broadcast_to(value, leaf.shape).ravel() for value, leaf in pairs])


def _parts(node: Any, given: Any, what: str, spreads: bool) -> Iterator[Any]:
    if isinstance(node, Leaf):
        yield given
        return
    keys: Any = node.keys() if isinstance(node, dict) else range(len(node))
    if fault := _mismatch(node, given):
        is_one_value = given is None or isinstance(given, tuple) or np.isscalar(given)
        if not (spreads and is_one_value):
            raise ValueError(what + fault)
        given = dict.fromkeys(keys, given)
    for key in keys:
        yield from _parts(node[key], given[key], f"{what}[{key!r}]", spreads)


def _mismatch(branch: Any, given: Any) -> str:
    """Say how `given` differs from a branch of the structure, if it does."""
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
