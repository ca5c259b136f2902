"""JSON objects read into dataclasses, by the fields that those declare."""

import reprlib
from collections.abc import Callable, Collection
from functools import cache, partial
from numbers import Number
from typing import Any, TypeVar

from allocator.base.errors import InputError, suggestion
from allocator.base.version import FORMAT_VERSION
from allocator.formats.json.json_text import MOST_DEPTH
from allocator.problem.declarations import Field, declared
from allocator.problem.fields import checked
from allocator.problem.workload import Operand

T = TypeVar("T")

HEADING = ("version", "$schema")


@cache
def required_keys(kind: Any) -> list[str]:
    return [key for key, field in declared(kind).items() if field.required]


@cache
def _converted(kind: Any, strict: bool) -> list[Field]:
    """The fields that cannot go to the constructor as they are."""
    return [f for f in declared(kind).values() if not strict or f.type.classes or f.key != f.name]


def read(kind: type[T], value: object, strict: bool = True) -> T:
    """An object of that class, which `value` may be already.

    The parts of instances are `strict`, and check their own values. For the parts of plans, unknown
    keys are ignored and the values are checked here.
    """
    if isinstance(value, kind):
        return value
    cached: Any = kind  # mypy takes no class for hashable.
    if kind is Operand and isinstance(value, str):
        value = {"tensor": value}
    found = read_object(value, declared(cached), required_keys(cached), strict)
    for field in _converted(cached, strict):
        if field.key in found:
            found[field.name] = _read_field(field, found.pop(field.key), strict)
    return kind(**found)


def _read_field(field: Field, value: object, strict: bool) -> object:
    if not (classes := field.type.classes):
        return value if strict else checked(field.key, field.type.rule, value)
    read_one = partial(read, classes[0]) if len(classes) == 1 else partial(_read_either, classes)
    if "items" in field.type.schema:
        return tuple(read_list(value, field.key, lambda item: read_one(item, strict)))
    try:
        return read_one(value, strict)
    except InputError as error:
        raise error.within(None if error.place else field.key) from None


def _read_either(classes: Collection[type], value: object, strict: bool) -> object:
    """Each class is recognised by its first required key."""
    by_key = {required_keys(kind)[0]: kind for kind in classes}
    given = [kind for key, kind in by_key.items() if _object(value).get(key) is not None]
    if len(given) != 1:
        raise InputError(f"it needs either {' or '.join(map(repr, by_key))}")
    return read(given[0], value, strict)


def _object(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"it must be an object, not {_described(value)}")
    return value


def _described(value: object) -> str:
    """A value as a JSON user would describe it."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return "a number" if isinstance(value, Number) else reprlib.repr(value)


def read_object(
    value: object, known: Collection[str], required: Collection[str] = (), strict: bool = True
) -> dict[str, Any]:
    """The object's known keys, without those that are null. If `strict`, an unknown key is refused."""
    found = {}
    for key, item in _object(value).items():
        if key in known and item is not None:
            found[key] = item
        elif strict and key not in known:
            near = suggestion(str(key).strip().lower(), known) or f"; the keys are {', '.join(known)}"
            raise InputError(f"unknown key {reprlib.repr(key)}{near}")
    if "meta" in found:
        _check_depth(found["meta"])
    for key in required:
        if key not in found:
            raise InputError(f"{key!r} is missing")
    return found


def _check_depth(meta: object) -> None:
    level = [meta]
    for _ in range(MOST_DEPTH):
        nests = [item for item in level if isinstance(item, dict | list)]
        level = [inner for nest in nests for inner in (nest.values() if isinstance(nest, dict) else nest)]
        if not level:
            return
    raise InputError(f"'meta' is nested more than {MOST_DEPTH} levels deep")


def read_list(value: object, key: str, read_item: Callable[[object], T]) -> list[T]:
    """Reads each item. An error that does not name its item gets the item's name or index."""
    if not isinstance(value, list | tuple):
        raise InputError(f"{key!r} must be a list, not {_described(value)}")
    found: list[T] = []
    try:
        for item in value:
            found.append(read_item(item))
    except InputError as error:
        name = item.get("name") if isinstance(item, dict) else None
        place = f"{key.removesuffix('s')} {name!r}" if name and isinstance(name, str) else None
        if place and error.place and error.place.startswith(place):
            raise
        raise error.within(place or f"{key}[{len(found)}]") from None
    return found


def check_version(document: object) -> None:
    """Comes before the keys are read, since a newer version explains any unknown one."""
    version = document.get("version") if isinstance(document, dict) else None
    if version is None or (version == FORMAT_VERSION and version is not True):
        return
    if isinstance(version, int | float) and FORMAT_VERSION < version < 10**6:
        cause = f"version {version} is newer than this release reads ({FORMAT_VERSION}); upgrade it"
        raise InputError(cause, "version")
    raise InputError(f"it must be the number {FORMAT_VERSION}", "version")
