"""The values of flags, read from their text. These are `argparse` types."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable

from allocator.base.errors import InputError
from allocator.base.sizes import parse_size

_FOREVER = 1e9
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_TERM = r"(\d{1,12}(?:\.\d{0,12})?|\.\d{1,12})(h|ms|m|s|us|ns)"


def seconds(text: str) -> float:
    """`2.5`, `500ms`, `1m30s` or `inf`."""
    if re.fullmatch(rf"\+?(?:{_TERM})+", text):
        return sum(float(count) * _SECONDS_IN[unit] for count, unit in re.findall(_TERM, text))
    try:
        if float(text) >= 0:
            return min(float(text), _FOREVER)
    except ValueError:
        pass
    raise ArgumentTypeError(f"must be a time such as 10, 2.5, 500ms or 1m30s, not {text!r}")


def share(text: str) -> float:
    """`0.01` or `1%`."""
    if re.fullmatch(r"(\d{1,3}(\.\d{0,12})?|\.\d{1,12})%?", text):
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if value < 1:
            return value
    raise ArgumentTypeError(f"must be a share under 1, such as 0.01 or 1%, not {text!r}")


def count(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (re.fullmatch(r"\d{1,30}", text) and least <= int(text) <= most):
            raise ArgumentTypeError(f"must be a whole number from {least} to {most}, not {text!r}")
        return int(text)

    return read


def size(text: str) -> int:
    try:
        return parse_size(text)
    except InputError as error:
        raise ArgumentTypeError(error.cause) from None


def named(read: Callable[[str], int], *, name_needed: bool = True) -> Callable[[str], tuple[str, int]]:
    """`NAME=VALUE`. A name may itself hold `=`, and one that is left out is empty."""

    def read_pair(text: str) -> tuple[str, int]:
        name, sign, value = text.rpartition("=")
        if not name and (name_needed or sign):
            raise ArgumentTypeError(f"must look like NAME=NUMBER, not {text!r}")
        return name, read(value)

    return read_pair
