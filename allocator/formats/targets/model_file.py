"""A hardware model's JSON file: a chip, and named variants that add to it or override its figures."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from allocator.base.errors import InputError, suggestion
from allocator.formats.json import json_text
from allocator.formats.json.json_objects import (
    HEADING,
    check_version,
    read,
    read_list,
    read_object,
    required_keys,
)
from allocator.problem import fields
from allocator.problem.declarations import declared
from allocator.problem.fields import checked
from allocator.problem.hardware import Path, Pool
from allocator.problem.target import Engine, Target

Document: TypeAlias = dict[str, Any]

VARIANT_LISTS = ("accelerators", "system_configs", "memory_modes")
"""The keys of the lists of variants, in the order in which they are applied."""

_PARTS = {"pools": Pool, "paths": Path, "engines": Engine}
"""The lists whose items a variant may override. An item is identified by its required keys."""


@dataclass(frozen=True)
class ModelFile:
    base: Document
    """The file's document, in which each of `VARIANT_LISTS` maps names to variants."""

    @property
    def accelerators(self) -> list[str]:
        return list(self.base.get("accelerators", ()))

    def target(
        self, accelerator: str | None = None, system_config: str | None = None, memory_mode: str | None = None
    ) -> Target:
        """The target with these variants. The first system configuration and memory mode are defaults."""
        return self.configured(accelerator, system_config, memory_mode)[0]

    def configured(
        self, accelerator: str | None, system_config: str | None, memory_mode: str | None
    ) -> tuple[Target, list[str]]:
        """Returns the target, and the names of the system configuration and the memory mode that it has."""
        if accelerator is None and len(self.accelerators) > 1:
            raise InputError(f"choose its accelerator from {', '.join(self.accelerators)}")
        merged, setup = dict(self.base), []
        for key, name in zip(VARIANT_LISTS, (accelerator, system_config, memory_mode), strict=True):
            variants = merged.pop(key, {})
            if name is None and not variants:
                continue
            variant = variants[chosen(key, name, list(variants))]
            if key != "accelerators":
                setup.append(variant["name"])
                variant = {**variant, "name": merged["name"]}
            merged = _overlaid(merged, variant)
        if setup:
            merged = {
                **merged,
                "description": f"{merged.get('description', '')} ({', '.join(setup)})".strip(),
            }
        return read(Target, merged), setup


def chosen(what: str, name: str | None, names: Sequence[str]) -> str:
    """One of `names`, whatever the case of `name`; the first if it is `None`."""
    for known in sorted(names, key=lambda known: known != name):
        if name is None or known.lower() == name.lower():
            return known
    listed = f"they are {', '.join(names)}" if names else "there are none"
    raise InputError(
        f"{name!r} is not one of its {what.replace('_', ' ')}: {listed}{suggestion(name or '', names)}"
    )


def parse(data: bytes, default_name: str) -> ModelFile:
    document = json_text.parse(data)
    check_version(document)
    if isinstance(document, dict) and "tensors" in document:
        raise InputError("this is an instance, not a hardware model")
    found = read_object(document, (*HEADING, *declared(Target), *VARIANT_LISTS))
    base = {key: value for key, value in found.items() if key not in HEADING}
    return ModelFile(_read_variant(VARIANT_LISTS, {"name": default_name, **base}))


def _read_variant(lists: Sequence[str], value: object) -> Document:
    """Reads a variant. `lists` are applied after it, so it may have its own in place of the file's."""
    found = _read_part((*declared(Target), *lists), ("name",), value)
    for position, key in enumerate(lists, 1):
        if key in found:
            listed = read_list(found[key], key, partial(_read_variant, lists[position:]))
            _check_unique(listed, key, ("name",))
            found[key] = {variant["name"]: variant for variant in listed}
    checked("description", fields.text, found.get("description", ""))
    for key, kind in _PARTS.items():
        found[key] = read_list(
            found.get(key, []), key, partial(_read_part, declared(kind), required_keys(kind))
        )
        _check_unique(found[key], key, required_keys(kind))
    return found


def _read_part(keys: Collection[str], identity: Sequence[str], value: object) -> Document:
    """Reads an object without its `meta`, which describes figures that a variant may override."""
    found = read_object(value, keys, identity)
    found.pop("meta", None)
    for key in identity:
        checked(key, fields.name, found[key])
    for key, field in declared(Pool).items():  # A misspelt size is refused even in a variant not chosen.
        if "pattern" in field.type.schema and isinstance(found.get(key), str):
            checked(key, field.type.rule, found[key])
    return found


def _check_unique(parts: Sequence[Document], key: str, identity: Sequence[str]) -> None:
    seen = set()
    for part in parts:
        label = _label(part, identity)
        if label in seen:
            raise InputError(f"{label} is listed twice", key)
        seen.add(label)


def _label(part: Document, identity: Sequence[str]) -> str:
    return " -> ".join(repr(part[key]) for key in identity)


def _overlaid(base: Document, variant: Document) -> Document:
    merged = {**base, **variant}
    for key, kind in _PARTS.items():
        parts: dict[str, Document] = {}
        for part in [*base[key], *variant[key]]:
            parts.setdefault(_label(part, required_keys(kind)), {}).update(part)
        merged[key] = list(parts.values())
    return merged
