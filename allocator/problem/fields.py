"""Rules that check and normalise one value: a field of a frozen dataclass, or an argument."""

import operator
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from math import isfinite
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar

from allocator.base.errors import InputError, suggestion
from allocator.base.sizes import parse_size
from allocator.problem.columns import Columns, defaults

T = TypeVar("T")
Rule: TypeAlias = Callable[[Any], Any]
"""A function that returns a value in its normal form, or raises `InputError` with the cause."""

LARGEST = 2**56
"""The limit on every size and count, which leaves room to add them up in 64 bits."""
SMALLEST = Fraction(1, 10**60)
"""The least real number but 0, which keeps cycles and objectives within the range of a float."""


def normalise(owner: Any, place: str, rules: Mapping[str, Rule]) -> None:
    """Checks the fields of a frozen dataclass, and stores each in its normal form."""
    usual = defaults(owner.__class__)
    for field, rule in rules.items():
        value = getattr(owner, field)
        if value is usual[field]:
            continue
        try:
            normal = rule(value)
        except InputError as error:
            if error.place:
                raise error.within(place) from None
            raise InputError(f"{field!r} {error.cause}", place) from None
        if normal is not value:
            object.__setattr__(owner, field, normal)


def checked(name: str, rule: Callable[[Any], T], value: object, place: str | None = None) -> T:
    """The value in the rule's normal form. An error reads `place: 'name' must be ...`."""
    try:
        return rule(value)
    except InputError as error:
        raise InputError(f"{name!r} {error.cause}", place) from None


def _wrong(wanted: str, value: object) -> InputError:
    if isinstance(value, int | Fraction) and int(value).bit_length() > 100:
        shown = "a number that large"
    elif isinstance(value, Fraction):
        shown = repr(float(value))
    else:
        shown = str(value) if isinstance(value, Decimal) else reprlib.repr(value)
    return InputError(f"must be {wanted}, not {shown}")


def _exact(value: object, wanted: str) -> Fraction:
    """The number as a fraction. A float counts as the decimal that it prints as, so 0.1 is a tenth."""
    if isinstance(value, bool):
        raise _wrong(wanted, value)
    if isinstance(value, Integral):
        return Fraction(operator.index(value))
    if isinstance(value, Fraction):
        return value
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < 100:
        return Fraction(value)
    if isinstance(value, Real) and isfinite(value):
        return Fraction(str(value))
    raise _wrong(wanted, value)


def whole(least: int = 0, most: int = LARGEST, *, units: bool = False) -> Rule:
    """The rule for a whole number. With `units`, a string such as `"16KiB"` is accepted too."""

    def rule(value: object) -> int:
        if type(value) is not int:
            number = (
                parse_size(value) if units and isinstance(value, str) else _exact(value, "a whole number")
            )
            if number.denominator != 1:
                raise _wrong("a whole number", value)
            value = number.numerator
        if value < least:
            raise _wrong(f"at least {least}", value)
        if value > most:
            raise _wrong(f"at most {most}", value)
        return value

    return rule


def real(*, positive: bool = False) -> Rule:
    """The rule for an exact number that is not negative."""

    def rule(value: object) -> Fraction:
        number = _exact(value, "a finite number")
        if number < 0 or (positive and number == 0):
            raise _wrong("more than 0" if positive else "at least 0", value)
        if 0 < number < SMALLEST:
            raise _wrong(f"{'' if positive else '0 or '}at least {float(SMALLEST)}", value)
        if number > LARGEST:
            raise _wrong(f"at most {LARGEST}", value)
        return number

    # Fractions are slow to make and compare, and a file repeats a few numbers many times.
    remembered = lru_cache(maxsize=256, typed=True)(rule)
    return lambda value: remembered(value) if type(value) in (int, float) else rule(value)


def text(value: object) -> str:
    if not isinstance(value, str):
        raise _wrong("a string", value)
    return value


def name(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise _wrong("a non-empty string", value)
    return value


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise _wrong("true or false", value)
    return value


def one_of(*choices: str) -> Rule:
    def rule(value: object) -> object:
        if not isinstance(value, str) or value not in choices:
            cause = _wrong(f"one of {', '.join(choices)}", value).cause
            raise InputError(cause + (suggestion(value, choices) if isinstance(value, str) else ""))
        return value

    return rule


def optional(rule: Rule) -> Rule:
    return lambda value: None if value is None else rule(value)


def many(rule: Rule, *, at_least_one: bool = False) -> Rule:
    def each(values: Any) -> Sequence[object]:
        if type(values) is Columns and values:
            rule(values[0])  # They are valid objects of one class.
            return values
        if type(values) not in (tuple, list) and (
            isinstance(values, str | bytes | Mapping | set | frozenset) or not isinstance(values, Iterable)
        ):
            raise _wrong("a list", values)
        normal = tuple(map(rule, values))
        if at_least_one and not normal:
            raise InputError("must not be empty")
        return normal

    return each


def span(bound: Rule) -> Rule:
    """The rule for a half-open range."""
    bounds = many(bound)

    def rule(value: object) -> object:
        pair = bounds(value)
        if len(pair) != 2:
            raise _wrong("[start, end]", value)
        if pair[0] > pair[1]:
            raise InputError(f"is reversed: it starts at {pair[0]} and ends at {pair[1]}")
        return pair

    return rule


def instance_of(kind: type[T]) -> Callable[[object], T]:
    def rule(value: object) -> T:
        if not isinstance(value, kind):
            raise _wrong(f"of type {kind.__name__}", value)
        return value

    return rule
