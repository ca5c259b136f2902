"""The exceptions that the library raises, and its warning."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fractions import Fraction
from itertools import islice
from typing import Literal, TypeAlias

from allocator.base.pickling import public

Verdict: TypeAlias = Literal["unsafe", "mistimed", "misreported"]
VERDICT_IN_WORDS: dict[Verdict, str] = {
    "unsafe": "unsafe",
    "mistimed": "safe to run, but mistimed",
    "misreported": "safe to run, but misreports a figure",
}


@public
class AllocatorError(Exception):
    """The base of every exception that the library raises on purpose."""


@public
class InputError(AllocatorError, ValueError):
    """A file, an instance or an argument is wrong. Prints as `file: place: cause`."""

    def __init__(self, cause: str, place: str | None = None, file: str | None = None) -> None:
        super().__init__(cause, place, file)
        self.cause, self.place, self.file = cause, place, file

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.place, self.cause) if part)

    def within(self, place: str | None = None, file: str | None = None) -> "InputError":
        """The same error, as seen from an enclosing place or file."""
        places = ", ".join(part for part in (place, self.place) if part)
        return InputError(self.cause, places or None, self.file or file)


@public
class InvalidPlanError(AllocatorError):
    """A plan failed its check. `problems` has one sentence for each fault.

    `verdict` is `unsafe` or, for a plan that is safe to run, `mistimed` or `misreported`.
    """

    def __init__(self, problems: Sequence[str], verdict: Verdict = "unsafe") -> None:
        super().__init__(tuple(problems), verdict)
        self.problems, self.verdict = tuple(problems), verdict

    def __str__(self) -> str:
        return "\n  ".join([f"the plan is {VERDICT_IN_WORDS[self.verdict]}:", *self.problems])


@public
class MissingExtraError(AllocatorError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(purpose, extra)
        self.purpose, self.extra = purpose, extra

    def __str__(self) -> str:
        return (
            f"{self.purpose} needs the '{self.extra}' extra: "
            f'run pip install ".[{self.extra}]" in a clone of tensor-allocator'
        )


class FalseProofError(AssertionError):
    """A valid plan contradicts a bound or a proof of infeasibility, so one of our provers is wrong."""

    @classmethod
    def unless_below(cls, figure: str, bound: Fraction | int, reached: Fraction | int) -> None:
        if bound > reached:
            raise cls(f"a plan's {figure} is {reached}, though {bound} was proved to be the least")


@public
class AllocatorWarning(UserWarning):
    """Something that the caller should know, but that does not make the result wrong."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The ending `; did you mean 'x'?` that names the nearest known word, or nothing if none is near."""
    near = get_close_matches(word[:200], list(islice(known, 5000)), n=1)
    return f"; did you mean {near[0]!r}?" if near else ""
