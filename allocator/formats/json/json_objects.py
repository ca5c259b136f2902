"""Strict reading of JSON objects, for instances and hardware models."""

import reprlib
from collections.abc import Callable, Collection
from numbers import Number
from typing import Any, TypeVar

from allocator.base.errors import InputError, suggestion
from allocator.base.sizes import parse_size
from allocator.formats.json.json_text import MOST_DEPTH
from allocator.formats.values import checked
from allocator.problem.instance import FORMAT_VERSION

T = TypeVar("T")

SIZE_KEYS = frozenset(
    {"size", "capacity", "base", "alignment", "burst", "offset", "hint", "run", "lead", "slices", "window"}
)
"""These count bytes, and so may be written as `"256KiB"`."""


def kind_of(value: object) -> str:
    """A value as a JSON user would describe it."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return "a number" if isinstance(value, Number) else reprlib.repr(value)


def read_object(
    value: object, place: str, known: Collection[str], required: Collection[str] = ()
) -> dict[str, Any]:
    """The object's keys, without those that are null, and with sizes as numbers.

    `meta` is always known. Any other key that is not in `known` is refused.
    """
    if not isinstance(value, dict):
        raise InputError(f"it must be an object, not {kind_of(value)}", place)
    found = {}
    for key, item in value.items():
        if key == "meta":
            _check_depth(item, place)
        elif key not in known:
            near = suggestion(str(key).strip().lower(), known) or f"; the keys are {', '.join(known)}"
            raise InputError(f"unknown key {reprlib.repr(key)}{near}", place)
        elif key in SIZE_KEYS and type(item) is not int:
            item = checked(key, _sizes, item, place)
        if item is not None:
            found[key] = item
    for key in required:
        if key not in found:
            raise InputError(f"{key!r} is missing", place)
    return found


def _sizes(value: object) -> object:
    if isinstance(value, list):
        return [parse_size(item) if isinstance(item, str) else item for item in value]
    return parse_size(value) if isinstance(value, str) else value


def _check_depth(meta: object, place: str) -> None:
    level = [meta]
    for _ in range(MOST_DEPTH):
        nests = [item for item in level if isinstance(item, dict | list)]
        level = [inner for nest in nests for inner in (nest.values() if isinstance(nest, dict) else nest)]
        if not level:
            return
    raise InputError(f"'meta' is nested more than {MOST_DEPTH} levels deep", place)


def read_list(value: object, key: str, read: Callable[[object], T]) -> list[T]:
    """Reads each item. An error that does not name its item gets the item's name or index."""
    if not isinstance(value, list | tuple):
        raise InputError(f"{key!r} must be a list, not {kind_of(value)}")
    found: list[T] = []
    try:
        for item in value:
            found.append(read(item))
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
