"""JSON Schemas for instances, plans and hardware models, generated from their classes' fields.

They describe each value by itself. Only loading a file checks how its parts agree.
"""

import inspect

from allocator.base.version import FORMAT_VERSION
from allocator.formats.json.json_objects import required_keys
from allocator.formats.targets.model_file import VARIANT_LISTS
from allocator.problem.declarations import Schema, declared
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.problem.target import Target

_VARIANT = """A name, and any keys of a hardware model that it adds or overrides.

Its pools and engines are merged into those of the same name, and its paths into those with the same ends. One
variant of each list is applied: an accelerator, a system configuration and a memory mode, in that order. The
first system configuration and the first memory mode are the defaults. A variant may have its own of the later
lists, which replace the file's."""


def _optional(description: str, schema: Schema) -> Schema:
    return {"description": description, "anyOf": [schema, {"type": "null"}]}


def _object(kind: type, definitions: Schema, *, strict: bool) -> Schema:
    """A class's schema. The classes that it refers to are added to `definitions`."""
    properties = {}
    for key, field in declared(kind).items():
        for inner in field.type.classes:
            definitions[inner.__name__] = _object(inner, definitions, strict=strict)
        if field.required:
            properties[key] = {"description": field.description, **field.type.schema}
        elif strict or key != "meta":
            default = {"default": field.default} if isinstance(field.default, int | str) else {}
            properties[key] = _optional(field.description, field.type.schema) | default
    keys = {"properties": properties, "required": [*required_keys(kind)], "additionalProperties": not strict}
    return {"description": inspect.getdoc(kind), "type": "object", **keys}


def _document(title: str, kind: type, *, strict: bool = True) -> Schema:
    definitions: Schema = {}
    schema = _object(kind, definitions, strict=strict)
    schema["properties"]["version"] = _optional("The format's version.", {"const": FORMAT_VERSION})
    if strict:
        schema["properties"]["$schema"] = _optional("For editors.", {"type": "string"})
    heading = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"tensor-allocator {title}",
    }
    return {**heading, **schema, "$defs": definitions}


def instance_schema() -> Schema:
    schema = _document("instance", Instance)
    unsliced = {"not": {"type": "object", "required": ["slices"]}}
    schema["$defs"]["Op"]["properties"]["outputs"]["items"] = unsliced
    return schema


def plan_schema() -> Schema:
    return _document("plan", Plan, strict=False)


def target_schema() -> Schema:
    """The schema of a hardware model. Its name may come from its file, and other keys from a variant."""
    schema, variant = _document("hardware model", Target), _object(Target, {}, strict=True)
    listed = {"type": "array", "items": {"$ref": "#/$defs/Variant"}}
    variants = _optional("Named variants, which add to the chip or override it.", listed)
    for part, lists, required in ((schema, VARIANT_LISTS, []), (variant, VARIANT_LISTS[1:], ["name"])):
        for key in {*part["required"]} - {*required}:
            part["properties"][key] = _optional(declared(Target)[key].description, part["properties"][key])
        part["properties"] |= dict.fromkeys(lists, variants)
        part["required"] = required
    schema["$defs"]["Variant"] = variant | {"description": _VARIANT}
    return schema


SCHEMAS = {"instance": instance_schema, "plan": plan_schema, "target": target_schema}
