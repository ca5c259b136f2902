"""These tests need Vela, and compile each model only once."""

from functools import cache
from importlib.util import find_spec

import pytest

from allocator.frontends.ethos_u import vela

collect_ignore_glob = [] if find_spec("ethosu") else ["test_*.py"]
_compiled = cache(vela.compiled)


@pytest.fixture(autouse=True)
def remembered_files(monkeypatch):
    monkeypatch.setattr(vela, "compiled", _compiled)
