"""Runs the examples in the docstrings of every module."""

import doctest
import importlib
from pathlib import Path

import pytest

import allocator

PACKAGE = Path(allocator.__file__).parent
SOURCES = [path for path in sorted(PACKAGE.rglob("*.py")) if ">>>" in path.read_text(encoding="utf-8")]


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.relative_to(PACKAGE).as_posix())
def test_every_example_runs(source):
    name = ".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    failed, tried = doctest.testmod(importlib.import_module(name))
    assert not failed
    assert tried == source.read_text(encoding="utf-8").count(">>> ")
