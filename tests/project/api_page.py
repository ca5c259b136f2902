"""Writes docs/api.md, the index of public names, from their docstrings. `make api-page` runs it."""

import inspect
import textwrap
from pathlib import Path

import allocator
from allocator.executorch import plan_memory, planning_pass

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
_HEADER = """# Public names

These are the public names of `allocator`. Their docstrings are the reference, as in `help(allocator.solve)`,
and `make api-page` writes this index from them. [The library](library.md) has examples."""


def render() -> str:
    public = {name: getattr(allocator, name) for name in allocator.__all__}
    public["executorch.plan_memory"] = plan_memory
    public["executorch.planning_pass"] = planning_pass
    functions = [name for name, item in public.items() if inspect.isfunction(item)]
    classes = [name for name, item in public.items() if inspect.isclass(item)]
    errors = [name for name in classes if issubclass(public[name], Exception)]
    groups = {
        "Classes": [name for name in classes if name not in errors],
        "Exceptions and warnings": errors,
        "Types and constants": [name for name in public if name not in functions + classes],
    }
    summaries = [f"- `{name}`: {inspect.getdoc(public[name]).splitlines()[0]}" for name in functions]
    sections = [_HEADER, "## Functions", "\n".join(summaries)]
    for heading, names in groups.items():
        sections += [f"## {heading}", textwrap.fill(", ".join(f"`{name}`" for name in names), 120)]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
