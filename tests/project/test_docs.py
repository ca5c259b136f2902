"""Runs the manual: each page's `python` and `sh` blocks, in order, in a folder of its own."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import allocator
from allocator.cli import program
from allocator.search import baselines
from tests.builders import onnx_models, tflite_builder
from tests.project import api_page

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "instances", tmp_path / "instances")
    (tmp_path / "model.tflite").write_bytes(tflite_builder.example_model())
    (tmp_path / "model.onnx").write_bytes(onnx_models.example_model())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []


def test_the_api_page_is_current():
    assert api_page.PAGE.read_text(encoding="utf-8") == api_page.render(), "run `make api-page`"


def test_the_api_page_names_all_that_is_public():
    manual = api_page.render()
    assert [name for name in allocator.__all__ if not re.search(f"`{name}[`(]", manual)] == []


def test_the_worked_example_of_a_constraint_names_just_the_files_that_know_of_it():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    example = text.partition("## Adding a constraint")[2].partition("Then decide")[0]
    sources = {
        path.relative_to(ROOT / "allocator"): path.read_text("utf-8")
        for path in (ROOT / "allocator").rglob("*.py")
    }
    uses = re.compile(r"\.events\b|\bevents: Annotated|\bevents: int|'events'|def within_events")
    of_loops = re.compile(r"loop|pipeline|unrolling|reuse|kernel\.py")
    knowing = {path.as_posix() for path, source in sources.items() if uses.search(source)}
    knowing = {path for path in knowing if not of_loops.search(path)}
    assert set(re.findall(r"`([\w/]+\.py)`", example)) == knowing


def test_the_files_that_the_architecture_and_the_packages_name_exist():
    packages = sorted((ROOT / "allocator").rglob("__init__.py"))
    texts = [ast.get_docstring(ast.parse(path.read_bytes())) or "" for path in packages]
    texts.append((ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))
    named = set(re.findall(r"`((?:[\w-]+/)+|(?:[\w-]+/)*\w+\.py)`", " ".join(texts)))
    folders = [ROOT, *(path.parent for path in packages)]
    assert len(named) > 50
    assert [name for name in named if not any((folder / name).exists() for folder in folders)] == []


def test_the_manual_explains_every_command():
    page = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    assert [name for name in program._COMMANDS if not re.search(f"`{name}[` ]", page)] == []


def test_the_manual_describes_every_baseline():
    page = (ROOT / "docs" / "solving.md").read_text(encoding="utf-8")
    assert [name for name in (*baselines.METHODS, *baselines.FOR_LOOPS) if f"`{name}`" not in page] == []
