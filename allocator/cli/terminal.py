"""What a command shows while it runs, and the status with which it ends."""

import logging
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from threading import Event, Thread
from typing import TextIO

from allocator.base.errors import InputError
from allocator.base.text import number, printable
from allocator.problem.plan import Plan
from allocator.problem.plan_fields import Figure
from allocator.report.tables import percent

_REDRAW_SECONDS = 0.2


class Exit(IntEnum):
    DONE = 0
    REFUTED = 1
    """There is no plan, or a given one is wrong."""
    BAD_INPUT = 2
    UNKNOWN = 3
    FAULT = 70
    INTERRUPTED = 130

    @staticmethod
    def of(plan: Plan) -> "Exit":
        return Exit.DONE if plan.found else Exit.REFUTED if plan.status == "infeasible" else Exit.UNKNOWN


def write(text: str) -> None:
    """Writes to standard output. A reader that has gone away is no error."""
    try:
        _write(sys.stdout, text)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", file="standard output") from None


def say(text: str) -> None:
    write(f"{text}\n")


def complain(*lines: str) -> None:
    with suppress(OSError):
        _write(sys.stderr, "".join(f"{printable(line)}\n" for line in lines))


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Or the flush at exit fails too.
        raise


@contextmanager
def log() -> Iterator[None]:
    """Shows the library's log on standard error."""
    logger, handler = logging.getLogger("allocator"), logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def progress(
    started: float, *, shown: bool = True
) -> Iterator[Callable[[Figure | None, Figure], None] | None]:
    """On a terminal, keeps one line up to date with what the yielded function was last told."""
    if not (shown and sys.stderr and sys.stderr.isatty()):
        yield None
        return
    news, done = "looking for a first plan", Event()

    def tell(best: Figure | None, bound: Figure) -> None:
        nonlocal news
        if best is None:
            news = f"no plan yet  bound {number(bound)}"
        else:
            gap = percent((best - bound) / best if best else 0)
            news = f"best {number(best)}  bound {number(bound)}  gap {gap}  (Ctrl-C keeps the best)"

    def redraw() -> None:
        width = shutil.get_terminal_size().columns - 1
        with suppress(OSError):
            while not done.wait(_REDRAW_SECONDS):
                _write(sys.stderr, "\r" + f"{time.monotonic() - started:5.1f} s  {news}".ljust(width)[:width])
            _write(sys.stderr, f"\r{'':{width}}\r")

    painter = Thread(target=redraw, daemon=True)
    painter.start()
    try:
        yield tell
    finally:
        done.set()
        painter.join()
