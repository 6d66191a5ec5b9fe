"""The file format of a saved run. docs/long-runs.md describes it.

A released format must open for ever: to change anything here, or the meaning of a rule's state
arrays, raise FORMAT and keep reading the old files.
"""

import contextlib
import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from finitesum.arrays import Array, Shape
from finitesum.running.options import FilePath, MethodOptions, method_table
from finitesum.running.state import Anchor, Outcome, Point, RunState, Status
from finitesum.settings import checks_of
from finitesum.stepping.stepper import Snapshot

FORMAT = 1
_HEADER = "finitesum"
_SCHEDULE = "schedule"


def unsaved_schedule(k: int) -> float:
    """Stand in for the schedule of a loaded run."""
    raise ValueError(
        "this run had a schedule for alpha, and functions are not saved: "
        "resume it with options whose alpha is the schedule"
    )


def write(path: FilePath, state: RunState, outcome: Outcome) -> None:
    """Save a run, leaving any earlier file whole if that fails."""
    writer = _Writer()
    header = json.dumps(writer.header(state, outcome))
    # Not np.savez: in NumPy 2.0 a failed write leaves its archive open, to fail again later.
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in {_HEADER: np.array(header), **writer.arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


@contextlib.contextmanager
def _replacing(path: FilePath) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{target.name[:40]}.{os.urandom(4).hex()}.tmp"
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def read(path: FilePath) -> tuple[RunState, Outcome]:
    """Load a run, or raise a ValueError that names the path and the cause."""
    with open(path, "rb") as file:
        try:
            if file.read(2) != b"PK":
                raise ValueError("it is empty or not an .npz file")
            with zipfile.ZipFile(file) as raw:
                if entry := raw.testzip():  # NumPy would parse an entry before its checksum
                    raise zipfile.BadZipFile(f"wrong checksum of {entry}")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return _Reader(archive).run(path)
        except ValueError as error:
            cause = str(error)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            cause = f"it is truncated or damaged ({error})"
        except (LookupError, TypeError, AttributeError) as error:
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

    def __init__(self, archive: Mapping[str, Any]) -> None:
        if _HEADER not in archive:
            raise ValueError("it was not written by finitesum")
        self._header = json.loads(str(archive[_HEADER]))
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
            fields["bounds"] = tuple(self._arrays.get(side, side) for side in fields["bounds"])
        fields["checkpoint"] = Path(path).absolute() if fields["checkpoint"] else None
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
