"""The `allocator` and `solve` commands. Each subcommand is a module with `EXAMPLES`, `declare` and `run`."""

import atexit
import gc
import os
import sys
import time
import traceback
import warnings
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import TypeAlias

from allocator.cli import minimalloc, terminal
from allocator.cli.terminal import Exit
from allocator.errors import AllocatorWarning, InputError, MissingExtraError
from allocator.version import VERSION

__all__ = ["main", "solve_main"]

_Program: TypeAlias = Callable[[Sequence[str], Namespace], int]

_COMMANDS = ("solve", "check", "convert", "compare", "pareto", "targets", "schema")
_EXAMPLES = """\
examples:
  allocator solve instance.json -o plan.json       (or just: solve instance.json -o plan.json)
  allocator check instance.json plan.json
  allocator pareto model.tflite --target ethos-u55-128
  allocator solve --help
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status. Without `arguments`, it takes the process for its own."""
    return _enter("allocator", _allocator, arguments)


def solve_main(arguments: Sequence[str] | None = None) -> int:
    return _enter("solve", lambda words, options: _run("solve", words, options), arguments)


def _enter(name: str, program: _Program, arguments: Sequence[str] | None) -> int:
    options = Namespace(program=name, started=time.monotonic())
    if arguments is not None:
        return _guarded(program, arguments, options)
    options.started -= time.process_time()  # The imports count toward the time limit.
    gc.set_threshold(100_000, 50, 100)  # By default, the collector takes a third of a large load.
    status = _guarded(program, sys.argv[1:], options)
    atexit.register(_leave, status, options)
    return status


def _leave(status: int, _kept: Namespace) -> None:
    """Skips Python's teardown, which is slow after a large instance and unsafe if CP-SAT still runs.

    Whatever a command has left in its options is never freed.
    """
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


def _guarded(program: _Program, words: Sequence[str], options: Namespace) -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", AllocatorWarning)
            warnings.showwarning = lambda message, *_, **__: terminal.complain(f"warning: {message}")
            return int(program(words, options))
    except (InputError, MissingExtraError) as error:
        terminal.complain(f"{options.program}: error: {error}")
        return Exit.BAD_INPUT
    except KeyboardInterrupt:
        terminal.complain(f"{options.program}: interrupted")
        return Exit.INTERRUPTED
    except Exception:  # Python's own status for these is 1, which here would claim a proof.
        traceback.print_exc()
        terminal.complain(
            f"{options.program}: this is a fault in tensor-allocator {VERSION}; please report it"
        )
        return Exit.FAULT


def _allocator(words: Sequence[str], options: Namespace) -> int:
    if words and words[0] in _COMMANDS:
        options.program = f"allocator {words[0]}"
        return _run(words[0], words[1:], options)
    parser = _parser(options.program, "A static memory allocator and scheduler for ML compilers.", _EXAMPLES)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        commands.add_parser(name, help=import_module(f"{__name__}.{name}").__doc__)
    if not words:
        parser.print_help(sys.stderr)
        return Exit.BAD_INPUT
    status = _parse(parser, words, options)
    return Exit.BAD_INPUT if status is None else status


def _run(subcommand: str, words: Sequence[str], options: Namespace) -> int:
    command = import_module(f"{__name__}.{subcommand}")
    parser = _parser(options.program, command.__doc__, command.EXAMPLES)
    command.declare(parser)
    status = _parse(parser, minimalloc.respelled(words) if subcommand == "solve" else words, options)
    return int(command.run(options)) if status is None else status


def _parser(name: str, description: str | None, examples: str) -> ArgumentParser:
    parser = ArgumentParser(
        name,
        description=description,
        epilog=examples,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tensor-allocator {VERSION}")
    return parser


def _parse(parser: ArgumentParser, words: Sequence[str], options: Namespace) -> Exit | None:
    """Fills in the options, or returns the exit status after help or a complaint."""
    try:
        parser.parse_args(words, options)
    except SystemExit as stop:
        terminal.write("")
        return Exit.BAD_INPUT if stop.code else Exit.DONE
    return None
