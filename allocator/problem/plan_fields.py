"""The types of a plan's fields, and the JSON document of any part of a plan."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from fractions import Fraction
from functools import cache
from typing import Annotated, Any, TypeAlias

from allocator.base.errors import InputError
from allocator.problem import fields
from allocator.problem.declarations import ValueType, declared

Figure: TypeAlias = int | float
"""An `int` whenever it is whole, which it is unless a weight is fractional."""


def figure(value: int | float | Fraction) -> Figure:
    return int(value) if value == int(value) else float(value)


# A file need only hold values of the right types. The checker says which values are wrong.
_integer = fields.whole(-(2**1000), 2**1000)
_integers = fields.many(_integer)


def _pair(value: object) -> object:
    if len(pair := _integers(value)) != 2:
        raise InputError("must be [start, end]")
    return pair


def _figure(value: object) -> object:
    return value if type(value) in (int, float) else figure(fields.real()(value))


def _named_sizes(value: Any) -> dict[str, int]:
    if not isinstance(value, dict):
        raise InputError("must be an object that maps names to sizes")
    return {name: _integer(size) for name, size in value.items()}


_COUNT = {"type": "integer", "minimum": 0}
_PAIR = {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2}
PlanInteger: TypeAlias = Annotated[int, ValueType(_integer, {"type": "integer"}, ranged=int)]
PlanCount: TypeAlias = Annotated[int, ValueType(_integer, _COUNT, ranged=int)]
EventId: TypeAlias = Annotated[
    int | None, ValueType(fields.optional(_integer), {"type": ["integer", "null"], "minimum": 0})
]
Pair: TypeAlias = Annotated[tuple[int, int], ValueType(_pair, _PAIR, ranged=tuple)]
PlanFigure: TypeAlias = Annotated[Figure, ValueType(_figure, {"type": "number", "minimum": 0})]
Sizes: TypeAlias = Annotated[
    Mapping[str, int], ValueType(_named_sizes, {"type": "object", "additionalProperties": _COUNT})
]


@cache
def _keys(kind: Any, first: tuple[str, ...]) -> list[tuple[str, str, bool]]:
    """Each field's JSON key and name, and whether it is a list."""
    ordered = [declared(kind)[key] for key in dict.fromkeys([*first, *declared(kind)])]
    return [(each.key, each.name, "items" in each.type.schema) for each in ordered]


def document_of(part: object, *first: str) -> dict[str, Any]:
    """The declared fields that are not `None`, starting with the keys `first`."""
    kind: Any = type(part)  # mypy takes no class for hashable.
    return {
        key: list(value) if is_list else value
        for key, name, is_list in _keys(kind, first)
        if (value := getattr(part, name)) is not None
    }


def nested_document(part: object) -> dict[str, Any]:
    """The document of a part whose lists may hold further parts."""
    document = document_of(part)
    for key, value in document.items():
        if isinstance(value, list):
            document[key] = [nested_document(each) if is_dataclass(each) else each for each in value]
    return document
