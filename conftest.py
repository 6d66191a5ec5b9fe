"""Set-up shared by the tests and the docstrings' examples."""

import importlib.util
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the tests' own processes already use the cores
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.name == "finitesum.display.plotting.plot" and not importlib.util.find_spec(
        "matplotlib"
    ):
        pytest.skip("needs the extra plot")


@pytest.fixture
def cluster():
    """A client of two Dask workers on loopback. It is nobody's default scheduler."""
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **local) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def path(tmp_path):
    """Where a run may be saved."""
    return tmp_path / "run"
