"""Older formats, each turned into the next. Names are spelt out, since the code's may change."""

from collections.abc import Callable
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array

Header = dict[str, Any]

_SLOTS_IN_FORMAT_1 = {"adadelta": "MD", "sgd": "v", "adagrad": "G", "rmsprop": "M", "adam": "SM"}


def _from_1(old: Header, arrays: dict[str, Array]) -> Header:
    run, outcome = old["run"], old["outcome"]
    options, snapshot, anchor = dict(run["options"]), run["snapshot"], run["anchor"]
    f, norm, epoch, seconds = arrays[run["log"]]

    def entry(name: str, array: Array) -> Header:
        arrays[name] = array
        return {"$array": name}

    def slots(saved: Header, prefix: str) -> Header:
        stack = arrays[saved["state"]]
        names = _SLOTS_IN_FORMAT_1[old["method"]][: len(stack)]
        return {prefix + n: entry(prefix + n, stack[i, ...]) for i, n in enumerate(names)}

    def passes(epochs: Any, rows: Any) -> Any:
        return 2 * epochs + rows if options["variance_reduction"] else epochs

    def point(saved: Header) -> Header:
        epochs = saved["k"] * options["batchsize"] / run["N"]
        rows = int(np.searchsorted(epoch, epochs)) + 1
        values = {"f": saved["f"], "gradient_norm": saved["norm"], "epoch": epochs}
        return {
            "step": saved["k"],
            "x": {"$array": saved["x"]},
            "passes": passes(epochs, rows),
        } | values

    state = slots(snapshot, "")
    if snapshot["touched"]:
        shape = arrays[snapshot["x"]].shape
        state["touched"] = entry("touched", arrays[snapshot["touched"]].reshape(shape))
    if anchor:
        state |= slots(anchor["snapshot"], "anchor.") | {"gradient": {"$array": anchor["gradient"]}}
        state |= {"scale": anchor["scale"], "misses": anchor["misses"]}
    if options["alpha"] == "schedule":
        options["alpha"] = {"$unsaved": "schedule"}
    if options["bounds"]:
        sides = [{"$array": side} if isinstance(side, str) else side for side in options["bounds"]]
        options["bounds"] = {"$tuple": sides}
    log = {"f": f, "gradient_norm": norm, "epoch": epoch, "seconds": seconds}
    log["passes"] = passes(epoch, np.arange(1, len(epoch) + 1))
    points = {"last": run["last"], "best": run["best"]}
    points |= {"reported": outcome["point"], "reported_best": outcome["best"]}
    # Format 1 does not tell a checkpoint from a backup, but only a checkpoint is written mid-run.
    is_checkpoint = options["checkpoint"] and outcome["status"] == "RUNNING"
    return {
        "format": 2,
        "method": old["method"],
        "options": options,
        "checkpoint_of": "" if is_checkpoint else None,
        "structure": None,
        "step": snapshot["k"],
        "x": {"$array": snapshot["x"]},
        "state": state,
        "log": {name: entry(f"log.{name}", column) for name, column in log.items()},
        "points": {name: point(saved) for name, saved in points.items()},
        **{name: run[name] for name in ("N", "seed", "seconds")},
        **{name: outcome[name] for name in ("status", "message", "nit")},
    }


def _from_2(old: Header, arrays: dict[str, Array]) -> Header:
    unknown = {"validation": {"$number": "nan"}}
    names = {"last": "last", "best": "best", "end": "reported"}
    points = {new: old["points"][was] | unknown for new, was in names.items()}
    arrays["log.validation"] = np.full(len(arrays[old["log"]["f"]["$array"]]), np.nan)
    log = old["log"] | {"validation": {"$array": "log.validation"}}
    return old | {"format": 3, "points": points, "log": log}


MIGRATIONS: dict[int, Callable[[Header, dict[str, Array]], Header]] = {1: _from_1, 2: _from_2}
