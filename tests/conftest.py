"""Fixtures for any test file."""

import signal
from importlib.util import find_spec

import pytest

collect_ignore = [] if find_spec("executorch") else ["api/test_executorch_export.py"]


@pytest.fixture(autouse=True)
def ctrl_c_handler():
    """A `CpSolver` with default parameters removes it, and a later test of Ctrl-C would then kill pytest."""
    handler = signal.getsignal(signal.SIGINT)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture
def dask_executor():
    """A Dask cluster inside this process, on the loopback address."""
    distributed = pytest.importorskip("distributed", reason="needs the 'dask' extra")
    cluster = distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
    )
    with cluster, distributed.Client(cluster) as client:
        yield client.get_executor()
