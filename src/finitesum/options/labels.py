"""Short descriptions of options, for tables and legends."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from finitesum.options.shared import Options, RunOptions
from finitesum.settings import traits_of

_SVRG = {False: "", True: " + SVRG", "plain": " + plain SVRG"}


def _show(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_show, value))})"
    if isinstance(value, np.ndarray):
        return f"array{list(value.shape)}"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_show(part)}' for key, part in value.items())}}}"
    if isinstance(value, str | int | list | os.PathLike | None):
        return str(value)
    return getattr(value, "__name__", type(value).__name__)


def changed_fields(options: RunOptions) -> list[str]:
    """Return ``name=value`` for each field that is not at its default."""
    traits = traits_of(type(options))
    return [f"{n}={_show(v)}" for n, v in vars(options).items() if not traits[n].is_default(v)]


def labels(runs: Sequence[RunOptions]) -> list[str]:
    """Name each run by its method, that method's settings, and the options in which runs differ."""
    shared = traits_of(Options)

    def scope(options: RunOptions, name: str) -> tuple[str, str]:
        # One method's alpha says nothing about another's.
        return name, "" if name in shared else options.title

    seen = defaultdict(set)
    for options in runs:
        for name, value in vars(options).items():
            seen[scope(options, name)].add(_show(value))

    def is_shown(options: RunOptions, name: str) -> bool:
        value, traits = getattr(options, name), traits_of(type(options))[name]
        differs = len(seen[scope(options, name)]) > 1
        if name not in shared:
            return differs or not traits.is_default(value)
        return differs and traits.labelled and value is not None

    names = []
    repeats: Counter[str] = Counter()
    for options in runs:
        shown = [name for name in vars(options) if is_shown(options, name)]
        fields = [
            f"{n}={_show(getattr(options, n))}" for n in sorted(shown, key=shared.__contains__)
        ]
        title = options.title + _SVRG[getattr(options, "variance_reduction", False)]
        label = f"{title} {', '.join(fields)}".strip()
        repeats[label] += 1
        names.append(label if repeats[label] == 1 else f"{label} #{repeats[label]}")
    return names
