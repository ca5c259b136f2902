"""MiniMalloc's own flags, so that its users need change only the program's name."""

import os
import re
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence

from allocator.base.errors import InputError
from allocator.formats.files import decode, error_context, read_bytes

_OBEYED = ("validate", "minimize_capacity", "print_solution")
_SWITCHES = (
    *_OBEYED,
    *("canonical_only", "section_inference", "dynamic_ordering", "check_dominance", "unallocated_floor"),
    *("static_preordering", "dynamic_decomposition", "monotonic_floor", "hatless_pruning"),
)
_PASSED_ON = ("capacity", "input", "output", "timeout")
_SOURCES = ("flagfile", "fromenv", "tryfromenv")
_WITH_VALUES = (*_PASSED_ON, *_SOURCES, "preordering_heuristics", "undefok")
_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
_FLAG = re.compile(r"--?(\w+)(?:=(.*))?", re.DOTALL)
_MOST_FLAG_FILE_BYTES = 2**16


def declare(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "as MiniMalloc",
        "--output and --timeout work too, and the flags that tune its search are ignored. Abseil's\n"
        "spellings work: one dash or two, = or a space, --noflag, --flag=false, --flagfile, --fromenv,\n"
        "--tryfromenv and --undefok.",
    )
    group.add_argument(
        "--input", metavar="FILE", help="as FILE, but with a --capacity, stop at the first fit"
    )
    group.add_argument("--minimize_capacity", action="store_true", help="do not stop at the first fit")
    group.add_argument("--validate", action="store_true", help="say that the plan was checked, as all are")
    group.add_argument("--print_solution", action="store_true", help="only points to -o plan.svg")


def respelled(words: Sequence[str]) -> list[str]:
    """The words as `argparse` takes them, from any spelling that Abseil does."""
    end = words.index("--") if "--" in words else len(words)
    flags = list(_flags(words[:end], ()))
    unknown = [each for name, value, _ in flags if name == "undefok" for each in (value or "").split(",")]
    kept, switches = [], {}
    for name, value, word in flags:
        if name in _SWITCHES:
            switches[name] = _TRUTH.get("true" if value is None else value.strip().lower())
            if switches[name] is None:
                raise InputError(f"must be true or false, not {value!r}", f"--{name}")
        elif name.removeprefix("no") in _SWITCHES and value is None:
            switches[name.removeprefix("no")] = False
        elif name in _PASSED_ON:
            kept += [f"--{name}={value}"] if value or name != "output" else []
        elif name in ("help", "helpfull", "helpshort", "version"):
            kept.append("--version" if name == "version" else "--help")
        elif not (name and (name in _WITH_VALUES or name in unknown or name.removeprefix("no") in unknown)):
            kept.append(word)
    return [*kept, *(f"--{name}" for name in _OBEYED if switches.get(name)), *words[end:]]


def _flags(words: Sequence[str], within: Sequence[str]) -> Iterator[tuple[str, str | None, str]]:
    """The name (empty if it is no flag), value and text of each word, with its sources read in."""
    rest = iter(words)
    for word in rest:
        name, value = match.groups() if (match := _FLAG.fullmatch(word)) else ("", None)
        if name in _WITH_VALUES and value is None and (value := next(rest, None)) is None:
            raise InputError("it needs a value", word)
        if name not in _SOURCES:
            yield name, value, word
            continue
        for source in filter(None, (value or "").split(",")):
            if source in within:
                raise InputError(f"{source!r} includes itself", f"--{name}")
            yield from _flags(_words_in(name, source), [*within, source])


def _words_in(kind: str, source: str) -> list[str]:
    if kind == "flagfile":
        with error_context(source):
            lines = map(str.strip, decode(read_bytes(source, _MOST_FLAG_FILE_BYTES)).splitlines())
        return [line for line in lines if line and not line.startswith("#")]
    value = os.environ.get(variable := f"FLAGS_{source}")
    if value is None and kind == "fromenv":
        raise InputError(f"{variable} is not set", "--fromenv")
    return [] if value is None else [f"--{source}={value}"]
