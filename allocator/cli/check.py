"""Check anyone's plan against an instance."""

from argparse import ArgumentParser, Namespace

from allocator import checker
from allocator.api import loading, saving
from allocator.backends.rewrites import rewritten
from allocator.base.errors import VERDICT_IN_WORDS, InputError, InvalidPlanError
from allocator.base.text import printable
from allocator.cli import inputs, terminal
from allocator.cli.terminal import Exit
from allocator.report.summary import describe

EXAMPLES = """\
Give the same flags that the plan was made with, since they are part of the instance.

examples:
  allocator check instance.json plan.json
  allocator check buffers.csv placed.csv --capacity 1MiB
  solve instance.json -o - | allocator check instance.json -

exit status: 0 the plan is valid, 1 it is not, 2 bad input or usage
"""


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INSTANCE PLAN [options]"
    parser.add_argument("file", metavar="INSTANCE", help=inputs.FILE_HELP)
    parser.add_argument("plan", metavar="PLAN", help="a .json or .csv file, or - likewise")
    inputs.declare_as_for_solve(parser)


def run(options: Namespace) -> Exit:
    if options.file == options.plan == "-":
        raise InputError("only one of INSTANCE and PLAN can be standard input")
    loader, source = inputs.Loader(options, [options.file]), inputs.read(options.file)
    instance = loader.load(source)
    plan = loading.load_plan(inputs.read("-") if options.plan == "-" else options.plan, instance)
    name = "The plan" if options.plan == "-" else printable(options.plan)
    try:
        planned = rewritten(instance, plan)
        if options.arena_size is not None:  # Before the times: a plan that overflows is not just mistimed.
            checker.check_safety(planned, plan)
            result = saving.Finisher([], instance, source, needs_model=True).result(plan)
            if not result.plan.found:
                raise InvalidPlanError([result.plan.reason or ""])
        checker.check(planned, plan)
    except InvalidPlanError as error:
        heading = f"{name} is invalid. It is {VERDICT_IN_WORDS[error.verdict]}:"
        terminal.say("\n  ".join([heading, *map(printable, error.problems)]))
        if error.verdict != "unsafe":
            terminal.say("To get true figures, give it to solve as --warm-start.")
        return Exit.REFUTED
    terminal.say(f"{name} is valid for {describe(instance, '' if options.file == '-' else options.file)}.")
    return Exit.DONE
