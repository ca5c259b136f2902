"""Fixtures for any test file."""

import signal

import pytest

# `make test-torch` runs these by name. They import PyTorch outright, so they fail without it.
collect_ignore = ["pytorch"]


@pytest.fixture(autouse=True)
def ctrl_c_handler():
    """Gives each test, and the processes that it starts, the usual response to Ctrl-C.

    A background job inherits an ignored SIGINT, and a `CpSolver` with default parameters removes the handler.
    """
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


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
