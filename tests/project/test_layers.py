"""What is imported at run time. The layers themselves are contracts in pyproject.toml."""

import subprocess
import sys


def test_a_plan_that_meets_its_bound_loads_nothing_heavy():
    script = (
        "import sys, allocator as a\n"
        "graph = a.Instance(tensors=[a.Tensor('x', 4), a.Tensor('y', 4)], ops=[a.Op('f', ['x'], ['y'])])\n"
        "ranges = a.Instance(tensors=[a.Tensor('x', 4, live=(0, 1))])\n"
        "assert a.solve(graph).status == a.solve(ranges).status == 'optimal'\n"
        "print([name for name in ('ortools', 'onnx', 'flatbuffers', 'dask', 'torch') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_command_loads_nothing_for_graphs_or_models_to_solve_live_ranges(tmp_path):
    (tmp_path / "in.csv").write_text("id,lower,upper,size\na,0,2,8\nb,1,3,4\n")
    script = (
        "import sys\nfrom allocator.cli import solve_main\n"
        "assert solve_main(['in.csv', '-q', '-o', 'out.csv']) == 0\nprint(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path).split()
    ours = (
        "frontends",
        "backends.tflm",
        "formats.targets",
        "graph.tables",
        "schedule.model",
        "checker.replay",
        "report.svg",
    )
    unwanted = ("networkx", *(f"allocator.{name}" for name in ours))
    assert "allocator.checker.sweep" in loaded
    assert [name for name in loaded if name.startswith(unwanted)] == []
