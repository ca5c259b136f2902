"""The `allocator` and `solve` commands. Each subcommand is a module with `EXAMPLES`, `declare` and `run`."""

import gc
import sys
import time
import traceback
import warnings
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module

from allocator.cli import minimalloc, terminal
from allocator.cli.terminal import Exit
from allocator.errors import AllocatorWarning, InputError, MissingExtraError
from allocator.version import VERSION

__all__ = ["main", "solve_main"]

_COMMANDS = ("solve", "check", "convert", "compare", "pareto", "targets", "schema")
_EXAMPLES = """\
examples:
  allocator solve instance.json -o plan.json       (or just: solve instance.json -o plan.json)
  allocator check instance.json plan.json
  allocator pareto model.tflite --target ethos-u55-128
  allocator solve --help
"""


def main(arguments: Sequence[str] | None = None) -> int:
    started = _start(arguments)
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words and words[0] in _COMMANDS:
        return _run(f"allocator {words[0]}", words[0], words[1:], started)
    parser = _parser("allocator", "A static memory allocator and scheduler for ML compilers.", _EXAMPLES)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        commands.add_parser(name, help=import_module(f"{__name__}.{name}").__doc__)
    if not words:
        parser.print_help(sys.stderr)
        return Exit.BAD_INPUT
    outcome = _parse(parser, words)
    return outcome if isinstance(outcome, int) else Exit.BAD_INPUT


def solve_main(arguments: Sequence[str] | None = None) -> int:
    return _run("solve", "solve", sys.argv[1:] if arguments is None else arguments, _start(arguments))


def _start(arguments: Sequence[str] | None) -> float:
    """When the call began, which for a process of its own was before the imports."""
    if arguments is not None:
        return time.monotonic()
    gc.set_threshold(100_000, 50, 100)  # By default, the collector takes a third of a large load.
    return time.monotonic() - time.process_time()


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


def _parse(parser: ArgumentParser, words: Sequence[str]) -> Namespace | int:
    """The options, or the exit status after help or a complaint."""
    try:
        return parser.parse_args(words)
    except SystemExit as stop:
        terminal.write("")
        return Exit.BAD_INPUT if stop.code else Exit.DONE


def _run(name: str, subcommand: str, words: Sequence[str], started: float) -> int:
    command = import_module(f"{__name__}.{subcommand}")
    parser = _parser(name, command.__doc__, command.EXAMPLES)
    command.declare(parser)
    options = _parse(parser, minimalloc.respelled(words) if subcommand == "solve" else words)
    if isinstance(options, int):
        return options
    options.started = started
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", AllocatorWarning)
            warnings.showwarning = lambda message, *_, **__: terminal.complain(f"warning: {message}")
            return int(command.run(options))
    except (InputError, MissingExtraError) as error:
        terminal.complain(f"{name}: error: {error}")
        return Exit.BAD_INPUT
    except KeyboardInterrupt:
        terminal.complain(f"{name}: interrupted")
        return Exit.INTERRUPTED
    except Exception:  # Python's own status for these is 1, which here would claim a proof.
        traceback.print_exc()
        terminal.complain(f"{name}: this is a fault in tensor-allocator {VERSION}; please report it")
        return Exit.FAULT
