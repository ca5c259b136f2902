"""The calls for PyTorch, where it is not installed. `tests/pytorch/` has the tests with it."""

import sys

import pytest

import allocator
from allocator.executorch import planning_pass


@pytest.mark.parametrize(
    ("call", "extra"),
    [
        (lambda: allocator.from_torch(None), "torch"),
        (lambda: allocator.training_step(None, (), 0), "torch"),
        (planning_pass, "executorch"),
    ],
)
def test_each_names_its_extra(monkeypatch, call, extra):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(allocator.MissingExtraError, match=rf'pip install "\.\[{extra}\]"'):
        call()
