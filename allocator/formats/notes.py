"""What an importer wants its user to know. The summary and a C header both pass it on."""

from collections.abc import Mapping
from dataclasses import replace

from allocator.problem.instance import Instance


def notes_of(instance: Instance) -> list[str]:
    """The strings in `meta["notes"]`, where a user may have put anything."""
    notes = _meta(instance).get("notes")
    return [text for text in notes if isinstance(text, str)] if isinstance(notes, list | tuple) else []


def with_notes(instance: Instance, *notes: str) -> Instance:
    """The instance with these notes after its own."""
    return replace(instance, meta={**_meta(instance), "notes": [*notes_of(instance), *notes]})


def why_unreliable(instance: Instance) -> str | None:
    """Why the instance may not show all the memory that its model touches, from `meta["unreliable"]`."""
    reason = _meta(instance).get("unreliable")
    return reason if isinstance(reason, str) else None


def is_head_of_arena(instance: Instance, pool: str) -> bool:
    """Whether a pool is only the head of TFLite Micro's arena. The firmware must provide the tail too."""
    return pool == "arena" and "tflite" in _meta(instance)


def _meta(instance: Instance) -> Mapping[str, object]:
    return instance.meta if isinstance(instance.meta, Mapping) else {}
