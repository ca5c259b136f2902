from pathlib import Path

import pytest

import allocator

ATTENTION = Path(__file__).parents[2] / "instances" / "attention_loop.json"


@pytest.fixture(scope="session")
def attention():
    return allocator.load(ATTENTION, target="ascend-a5")


@pytest.fixture(scope="session")
def attention_plan(attention):
    return allocator.solve(attention, time_limit=0.4, reproducible=True)
