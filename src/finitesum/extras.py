"""Importing what only an extra installs."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module, or raise an ImportError that names the extra which brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"this needs {package}, from the extra finitesum[{extra}]. Run "
            f'`pip install {package}`, or `pip install ".[{extra}]"` in a clone of finitesum.',
            name=package,
        ) from error
