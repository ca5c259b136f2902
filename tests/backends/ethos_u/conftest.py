"""These tests need Vela."""

from importlib.util import find_spec

collect_ignore_glob = [] if find_spec("ethosu") else ["test_*.py"]
