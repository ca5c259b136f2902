"""A JSON Schema as a reference for people: each kind of object, with its fields."""

import json
import textwrap

from allocator.problem.declarations import Schema

_WIDTH = 112


def render(schema: Schema) -> str:
    kinds = {schema["title"]: schema, **schema["$defs"]}
    return "\n\n\n".join(_section(name, kind) for name, kind in kinds.items())


def _section(name: str, kind: Schema) -> str:
    indent = max(map(len, kind["properties"])) + 4
    lines = [name, textwrap.indent(kind["description"], "  "), ""]
    for key, field in kind["properties"].items():
        meaning = f"({_form(field)}) {field['description']}"
        if key in kind["required"]:
            meaning += " Required."
        elif "default" in field:
            meaning += f" Default: {json.dumps(field['default'])}."
        start = f"  {key}".ljust(indent)
        lines.append(textwrap.fill(meaning, _WIDTH, initial_indent=start, subsequent_indent=" " * indent))
    return "\n".join(lines)


def _form(value: Schema) -> str:
    """What a value looks like, in a few words. That an optional one may be null goes unsaid."""
    if choices := value.get("anyOf") or value.get("oneOf"):
        return " or ".join(_form(choice) for choice in choices if choice != {"type": "null"})
    if "$ref" in value:
        return str(value["$ref"].rpartition("/")[2])
    if "enum" in value or "const" in value:
        return " or ".join(map(json.dumps, value.get("enum") or [value["const"]]))
    if "items" in value:
        return f"{'pair' if value.get('maxItems') == 2 else 'list'} of {_form(value['items'])}"
    if "pattern" in value:
        return "bytes"
    types = value.get("type", "anything")
    return types if isinstance(types, str) else " or ".join(types)
