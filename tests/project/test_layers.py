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
