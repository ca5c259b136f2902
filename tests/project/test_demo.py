"""`make demo`, run with none of the optional dependencies."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXTRAS = ("dask", "executorch", "flatbuffers", "onnx", "onnxruntime", "tflite", "tflite_micro", "torch")


def test_the_demo_shows_each_saving_and_names_its_pages(tmp_path):
    shutil.copytree(ROOT / "instances", tmp_path / "instances")
    for name in EXTRAS:  # The working folder comes first on the path, in the demo's own commands too.
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    done = subprocess.run(
        [sys.executable, "-m", "instances.demo"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    order, double_buffers, cascade, pages, _ = done.stdout.split("\n\n")
    assert re.search(r"first-fit .* -\d\d% memory", order)
    assert re.search(r"greedy-prefetch .* -[1-9]\d*% cycles", double_buffers)
    assert "pointwise1.weights" in double_buffers
    assert re.search(r"first-fit .* -\d\d% memory", cascade)
    assert "wide 3" in cascade
    files = [Path(line.strip()) for line in pages.splitlines()[1:]]
    assert ["<html" in file.read_text(encoding="utf-8") for file in files] == [True] * 3
