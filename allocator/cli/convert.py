"""Write any input as an instance, to show what an importer understood."""

from argparse import ArgumentParser, Namespace

from allocator.api import loading, saving
from allocator.backends.rewrites import rewritten
from allocator.base.errors import InputError, InvalidPlanError
from allocator.cli import inputs, outputs
from allocator.cli.terminal import Exit
from allocator.formats.notes import notes_of
from allocator.report import summary

EXAMPLES = """\
examples:
  allocator convert model.tflite -o instance.json
  allocator convert model.onnx --dim batch=1 --target cortex-m7
  allocator convert buffers.csv --capacity 1MiB -o instance.json
"""


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [-o OUT]... [options]"
    parser.add_argument("file", metavar="FILE", help=inputs.FILE_HELP)
    outputs.declare(parser, "write the instance as .json or .csv, or its CP-SAT model as .pbtxt (default: -)")
    parser.add_argument("--plan", metavar="PLAN", help="for a .tflite, write it with this plan's loops")
    inputs.declare_as_for_solve(parser)


def run(options: Namespace) -> Exit:
    outputs.check(
        options.outputs, (".json", ".csv", saving.MODEL), [options.file, options.target, options.plan]
    )
    loader, source = inputs.Loader(options, [options.file]), inputs.read(options.file)
    instance = loader.load(source)
    if options.plan:
        try:
            instance = rewritten(instance, loading.load_plan(options.plan, instance))
        except InvalidPlanError as error:
            raise InputError(error.problems[0], file=options.plan) from None
    contents = {
        each: saving.render_instance(each, instance) for each in options.outputs or [outputs.STANDARD]
    }
    notes = notes_of(instance)
    blocks = [f"Read {summary.describe(instance, source.file)}", *map(summary.note, notes)]
    outputs.deliver(contents, "\n\n".join(blocks), notes)
    return Exit.DONE
