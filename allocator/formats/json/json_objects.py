"""JSON objects read into dataclasses, by the fields that those declare."""

import reprlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, repeat
from numbers import Number
from typing import Any, TypeVar

from allocator.base.errors import InputError, suggestion
from allocator.base.version import FORMAT_VERSION
from allocator.formats.json.json_text import MOST_DEPTH
from allocator.problem.columns import Columns, regrouped
from allocator.problem.declarations import Field, declared, first_refused, validated
from allocator.problem.fields import checked
from allocator.problem.plan import Buffer
from allocator.problem.workload import Operand, Tensor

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
    """Reads a JSON object into a dataclass. `value` may be an object of that class already.

    The parts of instances are `strict`, and check their own values. For the parts of plans, unknown
    keys are ignored and the values are checked here.
    """
    if isinstance(value, kind):
        return value
    cached: Any = kind  # mypy takes no class for hashable.
    found = read_object(_spelled_out(kind, value), declared(cached), required_keys(cached), strict)
    for field in _converted(cached, strict):
        if field.key in found:
            found[field.name] = _read_field(field, found.pop(field.key), strict)
    return kind(**found)


def _read_field(field: Field, value: object, strict: bool) -> object:
    if not (classes := field.type.classes):
        return value if strict else checked(field.key, field.type.rule, value)
    read_one = partial(read, classes[0]) if len(classes) == 1 else partial(_read_either, classes)
    if "items" in field.type.schema:
        items = _list(value, field.key)
        try:
            return _read_all(classes, items, strict)
        except InputError:
            index = first_refused(len(items), lambda part: _read_all(classes, items[part], strict))
            with _naming(field.key, items, index):
                read_one(items[index], strict)
            raise
    try:
        return read_one(value, strict)
    except InputError as error:
        raise error.within(None if error.place else field.key) from None


def _read_all(classes: Sequence[type], values: Sequence[Any], strict: bool) -> Sequence[object]:
    """Reads a list of objects, one field of them all at a time. An error does not say which is wrong."""
    kind: Any = classes[0]
    if len(classes) > 1:
        return tuple(_read_either(classes, value, strict) for value in values)
    if kind is Operand:
        values = [_spelled_out(kind, value) for value in values]
    if set(map(type, values)) != {dict}:
        return tuple(read(kind, value, strict) for value in values)
    columns = {}
    for key in read_object(dict.fromkeys(set().union(*values), True), declared(kind), strict=strict):
        field = declared(kind)[key]
        columns[field.name] = _read_column(field, list(map(dict.get, values, repeat(key))), strict)
    found = validated(kind, len(values), columns)
    return found if kind in (Tensor, Buffer) else found.rows


def _read_column(field: Field, values: list[Any], strict: bool) -> list[Any]:
    """Reads the objects within one field of many objects."""
    if field.key == "meta":
        for value in values:
            _check_depth(value)
    if not field.type.classes:
        return values
    if "items" not in field.type.schema:
        return [None if value is None else _read_field(field, value, strict) for value in values]
    lists = [_list(value, field.key) for value in values if value is not None]
    items = iter(
        regrouped(_read_all(field.type.classes, list(chain.from_iterable(lists)), strict), map(len, lists))
    )
    return [None if value is None else next(items) for value in values]


def _spelled_out(kind: type, value: object) -> object:
    """Expands an operand that is given as just its tensor's name. Any other value is unchanged."""
    return {"tensor": value} if kind is Operand and isinstance(value, str) else value


def _read_either(classes: Collection[type], value: object, strict: bool) -> object:
    """Reads an object of one of these classes, each of which is recognised by its first required key."""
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
    """Reads each item of the list under a key."""
    items, found = _list(value, key), []
    for index, item in enumerate(items):
        with _naming(key, items, index):
            found.append(read_item(item))
    return found


def _list(value: object, key: str) -> Sequence[Any]:
    if not isinstance(value, (list, tuple, Columns)):
        raise InputError(f"{key!r} must be a list, not {_described(value)}")
    return value


@contextmanager
def _naming(key: str, items: Sequence[object], index: int) -> Iterator[None]:
    """Adds an item's name or index to an error that does not name it."""
    try:
        yield
    except InputError as error:
        name = item.get("name") if isinstance(item := items[index], dict) else None
        place = f"{key.removesuffix('s')} {name!r}" if name and isinstance(name, str) else None
        if place and error.place and error.place.startswith(place):
            raise
        raise error.within(place or f"{key}[{index}]") from None


def check_version(document: object) -> None:
    """Refuses another version. Call it before reading keys, since a newer version explains unknown ones."""
    version = document.get("version") if isinstance(document, dict) else None
    if version is None or (version == FORMAT_VERSION and version is not True):
        return
    if isinstance(version, int | float) and FORMAT_VERSION < version < 10**6:
        cause = f"version {version} is newer than this release reads ({FORMAT_VERSION}); upgrade it"
        raise InputError(cause, "version")
    raise InputError(f"it must be the number {FORMAT_VERSION}", "version")
