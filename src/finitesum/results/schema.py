"""The format of a saved run, which docs/long-runs.md describes.

A released format must open for ever. To change a name here, or the meaning of a solver's state,
raise FORMAT and add a migration.
"""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.inputs.structure import Layout, Leaf, named_tuple
from finitesum.options.shared import RunOptions
from finitesum.options.table import METHODS
from finitesum.results.archive import FilePath, read_archive, write_archive
from finitesum.results.migrations import MIGRATIONS
from finitesum.results.record import COLUMNS, Point, Record, Status
from finitesum.rules.base import BaseRule, Unsaved
from finitesum.rules.schedules import Cosine, cosine
from finitesum.settings import traits_of
from finitesum.stepping.updater import Snapshot

FORMAT = 3
_NAME = re.compile(r"[\w.]{1,40}", re.ASCII)  # a key that can be part of an entry's name
_POINT = "step", "x", "f", "gradient_norm", "epoch", "passes", "validation"


def write(path: FilePath, record: Record, is_checkpoint: bool) -> None:
    """Save a run, leaving any earlier file whole if that fails."""
    options = record.options
    if METHODS.get(options.title.lower()) is not type(options):
        raise TypeError(
            f"a run with {type(options).__name__} cannot be saved, since it would not load as "
            "that class. Use one of finitesum's own options classes, or pickle the result."
        )
    points = {"last": record.last, "best": record.best, "chosen": record.chosen, "end": record.end}
    run = {
        "format": FORMAT,
        "method": options.title.lower(),
        "options": {n: t.saved(getattr(options, n)) for n, t in traits_of(type(options)).items()},
        "N": record.N,
        "seed": record.seed,
        "checkpoint_of": record.call if is_checkpoint else None,
        "structure": record.layout and record.layout.structure,
        "step": record.snapshot.k,
        "x": record.snapshot.x,
        "state": dict(record.snapshot.state),
        "seconds": record.seconds,
        "log": dict(zip(COLUMNS, record.log, strict=True)),
        "points": {name: dict(zip(_POINT, p, strict=True)) for name, p in points.items() if p},
        "status": record.status.name,
        "message": record.message,
        "nit": record.nit,
    }
    arrays: dict[str, Array] = {}
    write_archive(path, _encoded(run, "", arrays), arrays)


def read(path: FilePath) -> Record:
    """Load a run, or raise a ValueError that names the path and the cause."""
    try:
        header, arrays = read_archive(path)
        if header["format"] > FORMAT:
            raise ValueError(
                f"it has format {header['format']}, newer than format {FORMAT} that this "
                "version reads; upgrade finitesum"
            )
        if header["method"] not in METHODS:
            raise ValueError(f"its method {header['method']!r} is unknown to this version")
        while header["format"] < FORMAT:
            header = MIGRATIONS[header["format"]](header, arrays)
        return _record(_decoded(header, arrays), path)
    except ValueError as error:
        cause = str(error)
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        cause = f"a part is missing or damaged ({error})"
    raise ValueError(f"cannot load a saved run from {os.fspath(path)}: {cause}")


def _encoded(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """Return strict JSON, in which ``{"$kind": ...}`` stands for what JSON does not have."""
    if isinstance(value, np.ndarray):
        # The same x is often the live point, the last and the best: store it once.
        name = next((key for key, array in arrays.items() if array is value), name[1:])
        name += f"~{len(arrays)}" * (arrays.get(name, value) is not value)
        arrays[name] = value
        return {"$array": name}
    if isinstance(value, Leaf):
        return {"$leaf": [value.path, list(value.shape), value.dtype.name]}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        described = [type(value).__name__, list(value._fields), list(value)]
        return {"$named_tuple": _encoded(described, name, arrays)}
    if isinstance(value, Cosine):
        return {"$cosine": vars(value)}
    if isinstance(value, dict) and not all(
        type(key) is str and _NAME.fullmatch(key) for key in value
    ):
        return {"$dict": _encoded([list(pair) for pair in value.items()], name, arrays)}
    if isinstance(value, dict):
        return {key: _encoded(part, f"{name}.{key}", arrays) for key, part in value.items()}
    if isinstance(value, list | tuple):
        parts = [_encoded(part, f"{name}.{i}", arrays) for i, part in enumerate(value)]
        return parts if isinstance(value, list) else {"$tuple": parts}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": str(value)}
    value = value.item() if isinstance(value, np.generic) else value
    return {"$unsaved": value.value} if isinstance(value, Unsaved) else value


def _decoded(value: Any, arrays: Mapping[str, Array]) -> Any:
    match value:
        case {"$array": name}:
            return arrays[name]
        case {"$tuple": parts}:
            return tuple(_decoded(parts, arrays))
        case {"$named_tuple": [name, fields, parts]}:
            return named_tuple(name, tuple(fields), _decoded(parts, arrays))
        case {"$number": text}:
            return float(text)
        case {"$unsaved": what}:
            return Unsaved(what)
        case {"$leaf": [path, shape, "float32" | "float64" as dtype]}:
            return Leaf(path, tuple(shape), np.dtype(dtype))
        case {"$cosine": fields}:
            return cosine(**fields)
        case {"$dict": pairs}:
            return dict(_decoded(pairs, arrays))
        case dict():
            return {key: _decoded(part, arrays) for key, part in value.items()}
        case list():
            return [_decoded(part, arrays) for part in value]
    return value


def _record(run: dict[str, Any], path: FilePath) -> Record:
    call = run["checkpoint_of"]
    run["options"]["checkpoint"] = None if call is None else Path(path).absolute()
    options = METHODS[run["method"]](**run["options"])
    points: dict[str, Any] = {
        name: Point(*(p[key] for key in _POINT)) for name, p in run["points"].items()
    }
    snapshot = Snapshot(int(run["step"]), run["x"], run["state"])
    _check_fit(options, snapshot, [point.x for point in points.values()])
    layout = run["structure"] and Layout(run["structure"])
    if layout and snapshot.x.shape != (layout.places[-1].stop,):
        raise ValueError("its structure is damaged: it does not fit x")
    log = np.array([run["log"][name] for name in COLUMNS], np.float64)
    return Record(
        options,
        int(run["N"]),
        int(run["seed"]),
        layout,
        call or "",
        snapshot,
        log,
        seconds=float(run["seconds"]),
        status=Status[run["status"]],
        message=str(run["message"]),
        nit=int(run["nit"]),
        **points,
    )


def _check_fit(options: RunOptions, snapshot: Snapshot, arrays: list[Array]) -> None:
    if isinstance(options, BaseRule) and snapshot.k:
        arrays += [snapshot.state[name] for name in options.state_names()]
    state = (part for name, part in snapshot.state.items() if not name.startswith("side."))
    arrays += [part for part in state if isinstance(part, np.ndarray)]
    if any(a.shape != snapshot.x.shape or a.dtype.kind != "f" for a in (snapshot.x, *arrays)):
        raise ValueError(f"an array is damaged: expected numbers of shape {snapshot.x.shape}")
