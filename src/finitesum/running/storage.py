"""The file format of a saved run. docs/long-runs.md describes it.

A released format must open for ever: to change anything here, or the meaning of a rule's state
arrays, raise FORMAT and keep reading the old files.
"""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from finitesum.arrays import Array, Shape
from finitesum.running.archive import read_archive, write_archive
from finitesum.running.options import FilePath, MethodOptions, method_table
from finitesum.running.state import Anchor, Outcome, Point, RunState, Status
from finitesum.settings import checks_of
from finitesum.stepping.stepper import Snapshot

FORMAT = 1
_SCHEDULE = "schedule"


def unsaved_schedule(k: int) -> float:
    """Stand in for the schedule of a loaded run."""
    raise ValueError(
        "this run had a schedule for alpha, and functions are not saved: "
        "resume it with options whose alpha is the schedule"
    )


def write(path: FilePath, state: RunState, outcome: Outcome, is_checkpoint: bool) -> None:
    """Save a run, leaving any earlier file whole if that fails."""
    writer = _Writer()
    write_archive(
        path, writer.header(state, outcome) | {"checkpoint": is_checkpoint}, writer.arrays
    )


def read(path: FilePath) -> tuple[RunState, Outcome]:
    """Load a run, or raise a ValueError that names the path and the cause."""
    try:
        return _Reader(*read_archive(path)).run(path)
    except ValueError as error:
        cause = str(error)
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        cause = f"a part is missing or damaged ({error})"
    raise ValueError(f"cannot load a saved run from {os.fspath(path)}: {cause}")


class _Writer:
    """Turns a record into JSON, in which each array is the name of an entry in the archive."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def header(self, state: RunState, outcome: Outcome) -> dict[str, Any]:
        run = state._asdict() | {"options": self._options(state.options)}
        return {
            "format": FORMAT,
            "method": state.options.title.lower(),
            "run": self._plain("run", run),
            "outcome": self._plain("outcome", outcome),
        }

    def _options(self, options: MethodOptions) -> dict[str, Any]:
        names = checks_of(method_table()[options.title.lower()])
        return {name: getattr(options, name) for name in names} | {
            "alpha": _SCHEDULE if callable(options.alpha) else options.alpha,
            "rng": int(options.rng) if isinstance(options.rng, int | np.integer) else None,
            "callback": None,
            "checkpoint": options.checkpoint is not None,
        }

    def _plain(self, name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            # The same x is often the last point, the best one and the anchor: store it once.
            name = next((key for key, array in self.arrays.items() if array is value), name)
            self.arrays[name] = value
            return name
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)  # strict JSON has no such numbers
        if isinstance(value, Status):
            return value.name
        if hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, dict):
            return {key: self._plain(f"{name}.{key}", part) for key, part in value.items()}
        if isinstance(value, tuple):
            return [self._plain(f"{name}.{i}", part) for i, part in enumerate(value)]
        return value


class _Reader:
    """Builds the record again, and checks that its parts fit together."""

    def __init__(self, header: Any, archive: Mapping[str, Array]) -> None:
        self._header = header
        if self._header["format"] != FORMAT:
            raise ValueError(
                f"it has format {self._header['format']}, newer than format {FORMAT} that this "
                "version reads; upgrade finitesum"
            )
        self._arrays = dict(archive)
        self._x = self._arrays[self._header["run"]["snapshot"]["x"]]

    def run(self, path: FilePath) -> tuple[RunState, Outcome]:
        run, outcome = self._header["run"], self._header["outcome"]
        options = self._options(run["options"], path)
        slots = len(options.slots())
        anchor = run["anchor"] and Anchor(
            self._snapshot(run["anchor"]["snapshot"], slots),
            self._array(run["anchor"]["gradient"], self._x.shape),
            float(run["anchor"]["scale"]),
            int(run["anchor"]["misses"]),
        )
        state = RunState(
            options,
            int(run["N"]),
            int(run["seed"]),
            self._snapshot(run["snapshot"], slots),
            self._array(run["log"], (4, self._arrays[run["log"]].shape[-1])),
            self._point(run["last"]),
            self._point(run["best"]),
            anchor,
            float(run["seconds"]),
            str(run.get("call", "")),
        )
        return state, Outcome(
            Status[outcome["status"]],
            str(outcome["message"]),
            int(outcome["nit"]),
            self._point(outcome["point"]),
            self._point(outcome["best"]),
        )

    def _options(self, fields: dict[str, Any], path: FilePath) -> MethodOptions:
        method = self._header["method"]
        if method not in method_table():
            raise ValueError(f"its method {method!r} is unknown to this version of finitesum")
        if fields["alpha"] == _SCHEDULE:
            fields["alpha"] = unsaved_schedule
        if fields["bounds"] is not None:
            fields["bounds"] = tuple(
                self._arrays[side] if side in self._arrays else float(side)
                for side in fields["bounds"]
            )
        # An earlier file does not say, but a checkpoint is what a running run writes.
        running = fields["checkpoint"] and self._header["outcome"]["status"] == "RUNNING"
        fields["checkpoint"] = (
            Path(path).absolute() if self._header.get("checkpoint", running) else None
        )
        return method_table()[method](**fields)

    def _array(self, name: str, shape: Shape) -> Array:
        array: Array = self._arrays[name]
        if array.shape != shape or array.dtype.kind != "f":
            raise ValueError(f"its array {name} is damaged: expected numbers of shape {shape}")
        return array

    def _snapshot(self, saved: dict[str, Any], slots: int) -> Snapshot:
        return Snapshot(
            int(saved["k"]),
            self._array(saved["x"], self._x.shape),
            self._array(saved["state"], (slots, *self._x.shape)),
            saved["touched"] and self._array(saved["touched"], (self._x.size,)),
        )

    def _point(self, saved: dict[str, Any]) -> Point:
        x = self._array(saved["x"], self._x.shape)
        return Point(int(saved["k"]), x, float(saved["f"]), float(saved["norm"]))
