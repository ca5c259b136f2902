"""Instances to and from their JSON documents."""

from fractions import Fraction
from typing import Any

from allocator.base.errors import InputError
from allocator.base.version import FORMAT_VERSION
from allocator.formats.files import error_context
from allocator.formats.json import json_text
from allocator.formats.json.json_objects import HEADING, check_version, read, read_object
from allocator.problem.columns import Columns
from allocator.problem.declarations import declared
from allocator.problem.instance import Instance
from allocator.problem.validation import MOST_ITEMS, check_count
from allocator.problem.workload import Operand


def parse(data: bytes | str, file: str = "") -> Instance:
    with error_context(file):
        return from_document(json_text.parse(data))


def from_document(document: object) -> Instance:
    """Reads an instance. In a document built in code, any part may be an object already."""
    check_version(document)
    if isinstance(document, dict) and "status" in document and "tensors" not in document:
        raise InputError("this is a plan, not an instance")
    if isinstance(document, dict) and "engines" in document and "tensors" not in document:
        raise InputError("this is a hardware model, not an instance; give it as the --target")
    found = read_object(document, (*HEADING, *declared(Instance)))
    for key in MOST_ITEMS:  # Every count comes before any item, so that a refusal is quick.
        if isinstance(found.get(key), list):
            check_count(key, len(found[key]))
    return read(Instance, {key: value for key, value in found.items() if key not in HEADING})


def render(instance: Instance) -> str:
    return json_text.render(to_document(instance))


def to_document(instance: Instance) -> dict[str, Any]:
    """The instance's document, without what has its default value. Fractional numbers stay `Fraction`s."""
    return {"version": FORMAT_VERSION, **_given(instance)}


def _given(part: Any) -> dict[str, Any]:
    found = {}
    for key, field in declared(part.__class__).items():
        value = getattr(part, field.name)
        if value is not field.default and (key == "meta" or value != field.default):
            found[key] = value if key == "meta" else _written(value)
    return found


def _written(value: object) -> object:
    if isinstance(value, int | str):
        return value
    if isinstance(value, tuple | Columns):
        return [_written(item) for item in value]
    if isinstance(value, Fraction):
        return value.numerator if value.denominator == 1 else value
    found = _given(value)
    return value.tensor if isinstance(value, Operand) and len(found) == 1 else found
