"""What a caller gives a picture, beyond an instance and its plan."""

from collections.abc import Sequence
from typing import NamedTuple

from allocator.problem.instance import Instance
from allocator.problem.plan import Plan


class BaselinePlan(NamedTuple):
    """A plan to draw beside ours, with the name of what made it. It may be of another form of the model."""

    name: str
    instance: Instance
    plan: Plan


class Context(NamedTuple):
    """What is known of where a plan came from, and of how it is to be used."""

    title: str = ""
    """The title, which takes the place of the instance's name."""
    notes: Sequence[str] = ()
    given: Instance | None = None
    """The instance as it was before the plan rewrote it."""
    arena_size: int | None = None
    """The limit on TFLite Micro's whole arena."""
    trips: int | None = None
    """How many of a loop's trips to draw. By default, its start, a few steady ones and its end."""


NO_CONTEXT = Context()
