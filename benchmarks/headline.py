"""Every figure on the performance page, in under ten minutes."""

import argparse
import importlib
import subprocess
import sys
import time
from pathlib import Path

#: Tables of each kind, on which no peer needs minutes.
LOGISTIC = "a9a", "mushrooms", "raw cancer", "mnist", "easy", "ratings", "news20", "wide"


def training(module, folder):
    tasks = module.built(module.training_tasks.HELD_OUT)
    module.compare("Held-out tasks", tasks, module.OURS | module.PEERS, seeds=2)


PARTS = {
    "whole_runs": lambda module, folder: module.table(folder, {"a9a": ["adadelta"]}, epochs=2),
    "networks": lambda module, folder: module.table(),
    "training": training,
    "minimum": lambda module, folder: module.logistic(folder, LOGISTIC),
    "reliability": lambda module, folder: module.table(folder),
    "paths": lambda module, folder: module.table(folder, ["Caravan"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a9a, w8a, mushrooms and the rest")
    parser.add_argument("part", nargs="?", choices=PARTS, help="default: all")
    arguments, start = parser.parse_args(), time.perf_counter()
    if arguments.part:
        PARTS[arguments.part](importlib.import_module(arguments.part), arguments.data)
        importlib.import_module("harness").finish()
    else:  # one process each, so that no peer's threads or settings reach the next
        codes = [
            subprocess.call([sys.executable, __file__, arguments.data, part]) for part in PARTS
        ]
        print(f"\nThat took {time.perf_counter() - start:.0f} s.")
        sys.exit(max(map(abs, codes)))
