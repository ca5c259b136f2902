"""Pickles of the public classes, which keep loading after a class moves or gains a field."""

import dataclasses
from typing import Any, TypeVar

T = TypeVar("T", bound=type)


def public(kind: T) -> T:
    """Names the class `allocator.NAME`, and pickles a dataclass's fields by name."""
    kind.__module__ = "allocator"
    if dataclasses.is_dataclass(kind):
        kind.__getstate__, kind.__setstate__ = _state, _restore  # type: ignore
    return kind


def _state(owner: Any) -> dict[str, object]:
    return {name: getattr(owner, name) for name in owner.__dataclass_fields__}


def _restore(owner: Any, state: dict[str, object] | list[object]) -> None:
    fields = owner.__dataclass_fields__
    if isinstance(state, list):  # The first release's form. So a new field goes last, but for `meta`.
        names = [*fields][: len(state)]
        state = dict(zip([*names[:-1], "meta"] if "meta" in fields else names, state, strict=True))
    for name, field in fields.items():
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        object.__setattr__(owner, name, state.get(name, default))
