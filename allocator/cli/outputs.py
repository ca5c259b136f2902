"""The `-o` flag: checked before the work starts, and written only when all is rendered."""

import sys
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from contextlib import suppress

from allocator.base.text import printable
from allocator.base.timings import Seconds
from allocator.cli import terminal
from allocator.formats.files import check_output, ending, write_together
from allocator.problem.instance import Instance

STANDARD = "-"

_WRITING = {
    ".json": Seconds.WRITE_TEXT_ITEM,
    ".csv": Seconds.WRITE_TEXT_ITEM,
    ".html": Seconds.WRITE_PAGE_ITEM,
    ".tflite": Seconds.WRITE_MODEL_ITEM,
}


def declare(parser: ArgumentParser, what: str) -> None:
    parser.add_argument(
        "-o",
        "--output",
        dest="outputs",
        action="append",
        default=[],
        metavar="OUT",
        help=f"{what}; - prints only JSON; may be repeated",
    )


def format_of(output: str) -> str:
    return ".json" if output == STANDARD else ending(output)


def check(outputs: Sequence[str], formats: Sequence[str], inputs: Sequence[str | None]) -> None:
    read: list[str | int] = [file for file in inputs if file]
    if STANDARD in read and sys.stdin:
        with suppress(OSError, ValueError):  # A stream with no descriptor is no file.
            read.append(sys.stdin.fileno())
    for output in outputs:
        if output != STANDARD:
            check_output(output, formats, read)


def writing_seconds(instance: Instance, formats: Sequence[str]) -> float:
    """What to keep back from the time limit, by about how many buffers and commands a plan will have."""
    items = len(instance.tensors) + (2 if instance.paths else 1) * sum(op.parts for op in instance.ops or ())
    per_item = Seconds.SUMMARY_ITEM + sum(_WRITING.get(kind, Seconds.WRITE_PICTURE_ITEM) for kind in formats)
    return Seconds.END_COMMAND + per_item * items


def deliver(contents: Mapping[str, bytes | str], for_people: str | None, notes: Sequence[str] = ()) -> None:
    """Writes the files, then prints the text, or else the JSON, with `notes` kept apart from it."""
    files = [output for output in contents if output != STANDARD]
    write_together({file: contents[file] for file in files})
    if isinstance(document := contents.get(STANDARD), str):
        for note in notes:
            terminal.complain(*f"note: {note}".split("\n"))
        terminal.write(document)
    elif for_people is not None:
        terminal.say(for_people + (f"\n\nWrote {printable(', '.join(files))}" if files else ""))
