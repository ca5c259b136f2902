"""The public classes' names and pickles, in which executors and child processes pass them on."""

import dataclasses
from typing import Any, TypeVar

T = TypeVar("T", bound=type)


def public(kind: T) -> T:
    """Names the class `allocator.NAME`, and pickles a dataclass's fields without what it has cached."""
    kind.__module__ = "allocator"
    if dataclasses.is_dataclass(kind):
        kind.__getstate__, kind.__setstate__ = _state, _restore  # type: ignore
    return kind


def _state(owner: Any) -> dict[str, object]:
    return {name: getattr(owner, name) for name in owner.__dataclass_fields__}


def _restore(owner: Any, state: dict[str, object]) -> None:
    for name, value in state.items():
        object.__setattr__(owner, name, value)
