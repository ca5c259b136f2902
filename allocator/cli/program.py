"""Runs a subcommand, which is a module with `EXAMPLES`, `declare` and `run`, and reports how it ended."""

import errno
import sys
import traceback
import warnings
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from importlib import import_module

from allocator.base.errors import AllocatorWarning, InputError, MissingExtraError
from allocator.base.version import VERSION
from allocator.cli import minimalloc, terminal
from allocator.cli.terminal import Exit

_COMMANDS = ("solve", "check", "unroll", "convert", "compare", "pareto", "targets", "schema")
_EXAMPLES = """\
examples:
  allocator solve instance.json -o plan.json       (or just: solve instance.json -o plan.json)
  allocator check instance.json plan.json
  allocator pareto model.tflite --target ethos-u55-128
  allocator solve --help
"""
_OUT_OF_MEMORY = "error: out of memory; allow it more, or use fewer workers or a smaller input"


def run(words: Sequence[str], options: Namespace, release_interrupt: Callable[[], None]) -> int:
    """Returns the exit status. Ctrl-C is held back until `release_interrupt` is called."""
    try:
        import_module("allocator.api")
        release_interrupt()
        with warnings.catch_warnings():
            warnings.simplefilter("default", AllocatorWarning)
            warnings.showwarning = lambda message, *_, **__: terminal.complain(f"warning: {message}")
            return _run("solve", words, options) if options.program == "solve" else _allocator(words, options)
    except (InputError, MissingExtraError) as error:
        status, message = Exit.BAD_INPUT, f"error: {error}"
    except (Exception, KeyboardInterrupt) as error:  # Python's own status is 1, which would claim a proof.
        status, message = _unplanned_end(error)
    terminal.complain(f"{options.program}: {message}")  # Only now is the failed call's memory free.
    return status


def _unplanned_end(error: BaseException) -> tuple[Exit, str]:
    # An extension module that is stopped while it loads raises an error of its own.
    for each in filter(None, (error, error.__cause__)):
        if isinstance(each, KeyboardInterrupt):
            return Exit.INTERRUPTED, "interrupted"
        if _is_out_of_memory(each):
            return Exit.UNKNOWN, _OUT_OF_MEMORY
    traceback.print_exception(error)
    return Exit.FAULT, f"this is a fault in tensor-allocator {VERSION}; please report it"


def _is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)


def _allocator(words: Sequence[str], options: Namespace) -> int:
    if words and words[0] in _COMMANDS:
        options.program = f"allocator {words[0]}"
        return _run(words[0], words[1:], options)
    parser = _parser(options.program, "A static memory allocator and scheduler for ML compilers.", _EXAMPLES)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        commands.add_parser(name, help=import_module(f"{__package__}.{name}").__doc__)
    if not words:
        parser.print_help(sys.stderr)
        return Exit.BAD_INPUT
    status = _parse(parser, words, options)
    return Exit.BAD_INPUT if status is None else status


def _run(subcommand: str, words: Sequence[str], options: Namespace) -> int:
    command = import_module(f"{__package__}.{subcommand}")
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
        # Flushes what the parser printed, since a failure at exit would change the status.
        terminal.write("")
        terminal.complain()
        return Exit.BAD_INPUT if stop.code else Exit.DONE
    return None
