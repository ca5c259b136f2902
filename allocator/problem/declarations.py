"""The annotations with which a dataclass declares its fields, and what is derived from them.

A field is declared once, as in `capacity: Annotated[Size | None, "Its limit."] = None`. That gives its
validation, its place in JSON and its JSON Schema. A field with no description has none of these.

A rule between fields belongs in a method `_fault`, which returns its message. If only the objects that give
certain fields can have a fault, `_RELATED` names those fields, and the others are never made to be asked.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from itertools import chain, compress, repeat
from operator import is_not
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from allocator.base.errors import InputError
from allocator.base.sizes import SIZE_PATTERN
from allocator.problem import fields
from allocator.problem.columns import Column, Columns, Numbers

T = TypeVar("T")
Schema: TypeAlias = dict[str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class ValueType:
    """How a value is checked, its JSON Schema, and the dataclasses that it or its items may be."""

    rule: fields.Rule
    schema: Schema
    classes: tuple[type, ...] = ()
    ranged: type | None = None
    """The type of which the rule accepts one unbroken range, if any: `int`, `str`, or `tuple` for pairs."""


class JsonKey(NamedTuple):
    """A field's key in JSON, where that is not its name."""

    key: str


class Field(NamedTuple):
    name: str
    key: str
    type: ValueType
    description: str
    default: Any
    required: bool


def integer(least: int = 0, most: int = fields.LARGEST) -> ValueType:
    return ValueType(
        fields.whole(least, most), {"type": "integer", "minimum": least, "maximum": most}, ranged=int
    )


def size(least: int = 0, most: int = fields.LARGEST) -> ValueType:
    """A number of bytes, which may be given as a string such as `"16KiB"`."""
    schema = integer(least, most).schema | {"type": ["integer", "string"], "pattern": SIZE_PATTERN}
    return ValueType(fields.whole(least, most, units=True), schema, ranged=int)


_NOT_EMPTY = object()
NonEmpty: TypeAlias = Annotated[Sequence[T], _NOT_EMPTY]
Name: TypeAlias = Annotated[str, ValueType(fields.name, {"type": "string", "minLength": 1}, ranged=str)]
Count: TypeAlias = Annotated[int, integer()]
PositiveCount: TypeAlias = Annotated[int, integer(1)]
Size: TypeAlias = Annotated[int, size()]
PositiveSize: TypeAlias = Annotated[int, size(1)]
Real: TypeAlias = Annotated[
    int | float | Fraction, ValueType(fields.real(), {"type": "number", "minimum": 0})
]
"""A real number, which is accepted in any of these forms and stored exactly, never as a float."""
Rate: TypeAlias = Annotated[
    int | float | Fraction, ValueType(fields.real(positive=True), {"type": "number", "exclusiveMinimum": 0})
]
Meta: TypeAlias = Annotated[Any, "Your own data, which the solvers do not read."]

_PLAIN: dict[object, ValueType] = {
    str: ValueType(fields.text, {"type": "string"}),
    bool: ValueType(fields.flag, {"type": "boolean"}),
    Any: ValueType(lambda value: value, {}),
}


def value_type(annotation: Any, *, at_least_one: bool = False) -> ValueType:
    """The value type that an annotation declares. `tuple[X, X]` is a half-open range."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        given = [mark for mark in arguments if isinstance(mark, ValueType)]
        return given[-1] if given else value_type(arguments[0], at_least_one=_NOT_EMPTY in arguments)
    if origin is Literal:
        return ValueType(fields.one_of(*arguments), {"enum": list(arguments)})
    if origin in (Sequence, tuple):
        item = value_type(arguments[0])
        schema: Schema = {"type": "array", "items": item.schema, "minItems": int(at_least_one)}
        if origin is tuple and arguments[1] is not ...:
            return ValueType(fields.span(item.rule), schema | {"minItems": 2, "maxItems": 2}, ranged=tuple)
        return ValueType(fields.many(item.rule, at_least_one=at_least_one), schema, item.classes)
    if type(None) in arguments:
        (present,) = (value_type(argument) for argument in arguments if argument is not type(None))
        return dataclasses.replace(present, rule=fields.optional(present.rule))
    if annotation in _PLAIN:
        return _PLAIN[annotation]
    classes = arguments or (annotation,)
    references = [{"$ref": f"#/$defs/{kind.__name__}"} for kind in classes]
    schema = {"oneOf": references} if arguments else references[0]
    return ValueType(fields.instance_of(annotation), schema, classes)


@cache
def declared(kind: Any) -> Mapping[str, Field]:
    """A dataclass's declared fields, by their JSON keys."""
    found = {}
    for field in dataclasses.fields(kind):
        marks = getattr(field.type, "__metadata__", ())
        if descriptions := [mark for mark in marks if isinstance(mark, str)]:
            key = next((mark.key for mark in marks if isinstance(mark, JsonKey)), field.name)
            required = field.default is field.default_factory is dataclasses.MISSING
            meaning = value_type(field.type)
            found[key] = Field(field.name, key, meaning, descriptions[-1], field.default, required)
    return found


@cache
def _rules(kind: Any) -> dict[str, fields.Rule]:
    return {field.name: field.type.rule for field in declared(kind).values()}


def validate(owner: Any, place: str = "") -> None:
    """Checks each declared field and stores it in its normal form, and then checks that the fields agree."""
    fields.normalise(owner, place, _rules(owner.__class__))
    if hasattr(owner, "_fault") and (fault := owner._fault()):
        raise InputError(fault, place)


def validated(kind: type[T], length: int, columns: Mapping[str, Column]) -> Columns[T]:
    """Does for the columns of many objects what `validate` does for one. In a list, `None` is the default.

    Its error does not say which object is wrong, or in which field. `first_refused` finds the object.
    """
    cached: Any = kind  # mypy takes no class for hashable.
    normal = {
        field.name: _normal_column(field, columns[field.name] if field.name in columns else [None] * length)
        for field in declared(cached).values()
        if field.required or field.name in columns
    }
    found = Columns(kind, length, normal)
    if hasattr(cached, "_fault"):
        suspects = found.take(found.given(*cached._RELATED)) if hasattr(cached, "_RELATED") else found
        if fault := next(filter(None, map(cached._fault, suspects)), None):
            raise InputError(fault)
    return found


def _normal_column(field: Field, column: Column) -> Column:
    """Applies a field's rule to a column, or to just its extremes if those stand for all its values."""
    rule, default = field.type.rule, field.default
    if isinstance(column, list) and field.type.ranged is tuple and _are_pairs_of_integers(column):
        column = Numbers.from_list(column, np.fromiter(map(bool, column), bool), (2,))
    if isinstance(column, Numbers):
        if field.required and not column.given.all():
            rule(None)
        for value in column.extremes():
            rule(value)
        return column.narrowed()
    if field.type.ranged is not tuple and set(map(type, column)) == {field.type.ranged}:
        if field.type.ranged is str:  # Only the empty one can be refused, and comparing texts is slow.
            rule(column[0] if all(column) else "")
        else:
            rule(min(column))
            rule(max(column))
        return column
    if field.type.classes and not field.required:  # The objects within have been checked as they were read.
        return [value or (default if value is None else rule(value)) for value in column]
    if field.required:
        return list(map(rule, column))
    return [default if value is None or value is default else rule(value) for value in column]


def _are_pairs_of_integers(column: list[Any]) -> bool:
    """Whether a column holds nothing but pairs of integers and `None`."""
    if not set(map(type, column)) <= {list, NoneType}:
        return False
    pairs = list(compress(column, map(is_not, column, repeat(None))))
    return set(map(len, pairs)) == {2} and set(map(type, chain.from_iterable(pairs))) == {int}


def first_refused(length: int, read: Callable[[slice], object]) -> int:
    """The index of the first item that `read` refuses, given that it raises `InputError` for all together."""
    low, high = 0, length
    while high - low > 1:
        middle = (low + high) // 2
        try:
            read(slice(low, middle))
            low = middle
        except InputError:
            high = middle
    return low
