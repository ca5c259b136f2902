"""One value from a file or a call, checked under its name."""

from collections.abc import Callable
from typing import Any, TypeVar

from allocator.base.errors import InputError

T = TypeVar("T")


def checked(name: str, rule: Callable[[Any], T], value: object, place: str | None = None) -> T:
    """The value in the rule's normal form. An error reads `place: 'name' must be ...`."""
    try:
        return rule(value)
    except InputError as error:
        raise InputError(f"{name!r} {error.cause}", place) from None
