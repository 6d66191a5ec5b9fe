"""Set-up shared by the tests and the docstrings' examples."""

import importlib.util
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.name == "finitesum.plotting.plot" and not importlib.util.find_spec("matplotlib"):
        pytest.skip("needs the extra plot")
