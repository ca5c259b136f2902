"""Print the JSON Schema of instances, plans or hardware models."""

import json
from argparse import ArgumentParser, Namespace

from allocator.cli import outputs
from allocator.cli.terminal import Exit
from allocator.formats.json_schema import SCHEMAS

EXAMPLES = """\
examples:
  allocator schema -o instance.schema.json
  allocator schema plan
"""


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=SCHEMAS, default="instance", help="(default: instance)")
    outputs.declare(parser, "write it as .json (default: -)")


def run(options: Namespace) -> Exit:
    outputs.check(options.outputs, (".json",), ())
    text = json.dumps(SCHEMAS[options.kind](), indent=2) + "\n"
    outputs.deliver(dict.fromkeys(options.outputs or [outputs.STANDARD], text), f"The {options.kind} schema.")
    return Exit.DONE
