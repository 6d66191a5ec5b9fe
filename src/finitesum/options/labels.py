"""Short descriptions of options, for tables and legends."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from finitesum.options.shared import Options, RunOptions
from finitesum.settings import traits_of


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
    """Name each run by its method and the options in which the runs differ. No two are alike."""
    shared = traits_of(Options)

    def scope(options: RunOptions, name: str) -> tuple[str, str]:
        # One method's alpha says nothing about another's.
        return name, "" if name in shared else options.title

    seen = defaultdict(set)
    for options in runs:
        for name, value in vars(options).items():
            seen[scope(options, name)].add(_show(value))

    names = []
    repeats: Counter[str] = Counter()
    for options in runs:
        fields = [
            f"{name}={_show(value)}"
            for name, value in sorted(vars(options).items(), key=lambda item: item[0] in shared)
            if len(seen[scope(options, name)]) > 1
            and traits_of(type(options))[name].labelled
            and not (name in shared and (value is None or value is False))  # merely switched off
        ]
        label = f"{options.title} {', '.join(fields)}".strip()
        repeats[label] += 1
        names.append(label if repeats[label] == 1 else f"{label} #{repeats[label]}")
    return names
