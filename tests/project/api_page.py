"""Writes docs/api.md from the public signatures and docstrings. `make api-page` runs it."""

import ast
import inspect
import re
from collections.abc import Callable
from pathlib import Path

import allocator
from allocator.executorch import plan_memory

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
_HEADER = """# API reference

Every public name. [Calling it from a compiler](library.md) has examples. `make api-page` writes this page
from the signatures and docstrings, so edit those. A `FileName` is a `str` or an `os.PathLike`, and a `Figure`
is an `int` or a `float`."""
_CLASSES = """## Classes

Arguments after `*` are given by keyword. For the meanings and defaults of the fields, see
[the formats](formats.md) and [hardware models](hardware-models.md#your-own)."""
_OTHERS = {
    "Command": "The type `OpCommand \\| CopyCommand`.",
    "Status": "The type of [a plan's `status`](solving.md#what-the-status-means).",
    "__version__": "The release, as a string.",
}
"""The names that cannot have a docstring."""


def render() -> str:
    public = {name: getattr(allocator, name) for name in allocator.__all__ if name not in _OTHERS}
    functions = {name: item for name, item in public.items() if not inspect.isclass(item)}
    functions["executorch.plan_memory"] = plan_memory
    classes = {name: item for name, item in public.items() if name not in functions}
    errors = {name: item for name, item in classes.items() if issubclass(item, Exception)}
    data = [item for name, item in classes.items() if name not in errors]
    fields = inspect.signature(allocator.Plan).parameters
    members = [name for name in vars(allocator.Plan) if name[0] != "_" and name not in fields]
    sections = [
        _HEADER,
        "## Functions",
        *(_function(name, item) for name, item in functions.items()),
        _CLASSES,
        _table("Class", {_constructor(item): _docstring(item) for item in data}),
        _table("Also on a `Plan`", {name: _docstring(getattr(allocator.Plan, name)) for name in members}),
        "## Exceptions and warnings",
        _table("Class", {_with_bases(item): _docstring(item) for item in errors.values()}),
        "## Other names",
        _table("Name", _OTHERS),
    ]
    return "\n\n".join(sections) + "\n"


def _function(name: str, function: Callable[..., object]) -> str:
    text, _, arguments = _docstring(function).partition("\n\nArgs:\n")
    arguments, _, rest = arguments.partition("\n\n")
    described = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE)
    table = _table("Argument", dict(described)) if described else ""
    parts = [f"### `{name}`", f"```text\n{_signature(function)}\n```", text, table, rest]
    return "\n\n".join(part for part in parts if part)


def _signature(function: Callable[..., object]) -> str:
    """As the source has it: at run time, type aliases are expanded and classes have private paths."""
    source = inspect.getsource(function)
    definition = ast.parse(source).body[0]
    assert isinstance(definition, ast.FunctionDef)
    lines = source.splitlines()[definition.lineno - 1 : definition.body[0].lineno - 1]
    return "\n".join(lines).removeprefix("def ").removesuffix(":")


def _constructor(kind: type) -> str:
    bare = [
        each.replace(annotation=each.empty, default=each.empty)
        for each in inspect.signature(kind).parameters.values()
    ]
    return f"{kind.__name__}{inspect.Signature(bare)}"


def _with_bases(kind: type) -> str:
    return f"{kind.__name__}({', '.join(base.__name__ for base in kind.__bases__)})"


def _docstring(item: object) -> str:
    """Without the examples, which come last."""
    return inspect.cleandoc(item.__doc__ or "").partition("\n\n>>>")[0]


def _table(heading: str, rows: dict[str, str]) -> str:
    lines = [f"| `{name}` | {' '.join(text.split())} |" for name, text in rows.items()]
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *lines])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
