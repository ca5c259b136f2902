"""Instances to and from their JSON documents."""

import dataclasses
from fractions import Fraction
from functools import cache
from typing import Any

from allocator.base.errors import InputError
from allocator.formats.files import blaming
from allocator.formats.json import json_text
from allocator.formats.json.json_objects import check_version, read_list, read_object
from allocator.problem.hardware import Path, Pool
from allocator.problem.instance import FORMAT_VERSION, Instance, Weights
from allocator.problem.validation import check_count
from allocator.problem.workload import Gap, Op, Operand, Overlap, Tensor

_RENAMED = {"source": "from", "destination": "to"}


@cache
def keys_of(kind: Any) -> tuple[str, ...]:
    """The JSON keys of one of the instance's classes."""
    return tuple(_RENAMED.get(field.name, field.name) for field in dataclasses.fields(kind))


def parse(data: bytes | str, file: str = "") -> Instance:
    with blaming(file):
        return from_document(json_text.parse(data))


def from_document(document: object) -> Instance:
    """In a document built in code, pools, paths, gaps, overlaps and weights may be objects already."""
    check_version(document)
    if isinstance(document, dict) and "status" in document and "tensors" not in document:
        raise InputError("this is a plan, not an instance")
    if isinstance(document, dict) and "engines" in document and "tensors" not in document:
        raise InputError("this is a hardware model, not an instance; give it as the --target")
    found = read_object(document, "", ("version", "$schema", *keys_of(Instance)))
    found.pop("version", None)
    found.pop("$schema", None)
    readers = {"pools": read_pool, "paths": read_path, "tensors": _read_tensor, "ops": _read_op}
    for key in readers:  # Every count comes before any item, so that a refusal is quick.
        if isinstance(found.get(key), list):
            check_count(key, len(found[key]))
    for key, read in readers.items():
        if key in found:
            found[key] = read_list(found[key], key, read)
    if not isinstance(found.get("objective"), Weights | None):
        found["objective"] = Weights(**read_object(found["objective"], "objective", keys_of(Weights)))
    return Instance(**found)


def read_pool(value: object) -> Pool:
    return value if isinstance(value, Pool) else Pool(**read_object(value, "", keys_of(Pool), ("name",)))


def read_path(value: object) -> Path:
    if isinstance(value, Path):
        return value
    found = read_object(value, "", keys_of(Path), ("from", "to"))
    return Path(found.pop("from"), found.pop("to"), **found)


def _read_tensor(value: object) -> Tensor:
    found = read_object(value, "", keys_of(Tensor), ("name", "size"))
    if "gaps" in found:
        found["gaps"] = read_list(found["gaps"], "gaps", _read_gap)
    return Tensor(**found)


def _read_gap(value: object) -> Gap:
    return value if isinstance(value, Gap) else Gap(**read_object(value, "", keys_of(Gap), ("live",)))


def _read_op(value: object) -> Op:
    found = read_object(value, "", keys_of(Op), ("name",))
    for key, read in (("inputs", _read_operand), ("outputs", _read_operand), ("overlaps", _read_overlap)):
        if key in found:
            found[key] = read_list(found[key], key, read)
    return Op(**found)


def _read_operand(value: object) -> Operand:
    if isinstance(value, str):
        return Operand(value)
    return Operand(**read_object(value, "", keys_of(Operand), ("tensor",)))


def _read_overlap(value: object) -> Overlap:
    if isinstance(value, Overlap):
        return value
    return Overlap(**read_object(value, "", keys_of(Overlap), ("output", "input")))


def render(instance: Instance) -> str:
    return json_text.render(to_document(instance))


def to_document(instance: Instance) -> dict[str, Any]:
    """Leaves out what has its default value. Fractional numbers stay `Fraction`s."""
    return {"version": FORMAT_VERSION, **_given(instance)}


@cache
def _defaults(kind: Any) -> list[tuple[str, str, object]]:
    plain = Op("plain")  # An op's defaults are in its constructor, not in its fields.
    return [
        (field.name, key, getattr(plain, key) if kind is Op and key != "name" else field.default)
        for field, key in zip(dataclasses.fields(kind), keys_of(kind), strict=True)
    ]


def _given(part: Any) -> dict[str, Any]:
    found = {}
    for name, key, default in _defaults(part.__class__):
        value = getattr(part, name)
        if value is not default and (name == "meta" or value != default):
            found[key] = value if name == "meta" else _written(value)
    return found


def _written(value: object) -> object:
    if isinstance(value, int | str):
        return value
    if isinstance(value, tuple):
        return [_written(item) for item in value]
    if isinstance(value, Fraction):
        return value.numerator if value.denominator == 1 else value
    found = _given(value)
    return value.tensor if isinstance(value, Operand) and len(found) == 1 else found
