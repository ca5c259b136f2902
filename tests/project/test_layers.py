"""Data travels one road: a group imports only from itself and the groups above it."""

import ast
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

import allocator

ROOT = Path(allocator.__file__).parent
GROUPS = [
    "version errors wording fields hardware workload consistency instance plan cost occupancy"
    " threads deadline goal settings",
    "checker",
    "kernels",
    "graph",
    "lower incumbent",
    "bounds baselines search cpsat",
    "portfolio explain front comparison",
    "formats report targets",
    "api cli executorch __init__ __main__",
]
LEVELS = {name: level for level, group in enumerate(GROUPS) for name in group.split()}
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.rglob("*.py")}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def module_of(name):
    """The module that an imported name lives in."""
    parts = name.split(".")[1:]
    stems = [".".join(parts[:length]) for length in range(len(parts), 0, -1)]
    return next((m for stem in stems for m in (stem, f"{stem}.__init__") if m in MODULES), "__init__")


@pytest.fixture(scope="module")
def imports():
    graph = nx.DiGraph()
    for module, path in MODULES.items():
        ours = [name for name in imported_names(path) if name.split(".")[0] == "allocator"]
        graph.add_edges_from((module, module_of(name)) for name in ours)
    return graph


def level(module):
    return LEVELS[module.split(".")[0]]


def test_no_group_imports_from_one_below(imports):
    assert [(a, b) for a, b in imports.edges if level(b) > level(a)] == []


def test_files_and_pictures_know_nothing_of_the_solvers(imports):
    files, known = LEVELS["formats"], {LEVELS[name] for name in ("instance", "checker", "formats")}
    assert [(a, b) for a, b in imports.edges if level(a) == files and level(b) not in known] == []


def test_the_solvers_share_nothing_with_the_checker(imports):
    users = {a for a, b in imports.edges if b.startswith("checker") and not a.startswith("checker")}
    assert all(level(user) >= LEVELS["portfolio"] for user in users), users


def test_there_are_no_import_cycles(imports):
    assert list(nx.simple_cycles(imports)) == []


def test_only_the_cpsat_group_imports_ortools():
    users = {m for m, path in MODULES.items() if any(n.startswith("ortools") for n in imported_names(path))}
    assert {module.split(".")[0] for module in users} == {"cpsat"}


def test_a_plan_that_meets_its_bound_loads_nothing_heavy():
    script = (
        "import sys, allocator as a\n"
        "graph = a.Instance(tensors=[a.Tensor('x', 4), a.Tensor('y', 4)], ops=[a.Op('f', ['x'], ['y'])])\n"
        "ranges = a.Instance(tensors=[a.Tensor('x', 4, live=(0, 1))])\n"
        "assert a.solve(graph).status == a.solve(ranges).status == 'optimal'\n"
        "print([name for name in ('ortools', 'onnx', 'flatbuffers', 'dask', 'torch') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
