"""Describe the fields of instances, plans or hardware models, as a JSON Schema or for people."""

import json
from argparse import ArgumentParser, Namespace

from allocator.base.errors import InputError
from allocator.cli import outputs, terminal
from allocator.cli.terminal import Exit
from allocator.formats.json_schema import SCHEMAS
from allocator.report import reference

EXAMPLES = """\
A file's "$schema" key can point an editor to a saved schema.

examples:
  allocator schema -o instance.schema.json
  allocator schema plan --text
"""


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=SCHEMAS, default="instance", help="(default: instance)")
    parser.add_argument("--text", action="store_true", help="list each field with its meaning and default")
    outputs.declare(parser, "write it as .json (default: -)")


def run(options: Namespace) -> Exit:
    if options.text and options.outputs:
        raise InputError("--text only prints, so it takes no -o")
    outputs.check(options.outputs, (".json",), ())
    schema = SCHEMAS[options.kind]()
    if options.text:
        terminal.say(reference.render(schema))
    else:
        contents = dict.fromkeys(options.outputs or [outputs.STANDARD], json.dumps(schema, indent=2) + "\n")
        outputs.deliver(contents, f"The {options.kind} schema.")
    return Exit.DONE
