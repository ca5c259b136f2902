"""Write a loop's plan as an ordinary plan, for some count of trips."""

from argparse import ArgumentParser, Namespace

from allocator import api
from allocator.api import loading, saving
from allocator.base.errors import InputError, InvalidPlanError
from allocator.base.text import counted, printable
from allocator.cli import inputs, outputs, terminal, values
from allocator.cli.terminal import Exit
from allocator.formats.json import json_plan
from allocator.problem.instance import MOST_TRIPS

EXAMPLES = """\
Give the same flags that the plan was made with. Trip i of an op or a tensor x is named x@i.

examples:
  allocator unroll loop.json plan.json --trips 5 -o five.json -o five.html
  allocator unroll loop.json plan.json --trips 5 -o five.json --instance unrolled.json

exit status: 0 done, 1 the plan is not valid, 2 bad input or usage
"""

_FORMATS = (".json", ".h", ".html", ".svg", saving.TRACE)


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INSTANCE PLAN [--trips N] [-o OUT]... [options]"
    parser.add_argument(
        "file", metavar="INSTANCE", help="a .json file that has 'trips', or - for standard input"
    )
    parser.add_argument("plan", metavar="PLAN", help="its plan")
    parser.add_argument(
        "--trips", type=values.count(1, MOST_TRIPS), metavar="N", help="(default: the instance's)"
    )
    outputs.declare(parser, f"write the plan, by ending: {', '.join(_FORMATS)} (default: -)")
    parser.add_argument("--instance", metavar="OUT", help="also write the unrolled instance, as .json")
    inputs.declare(parser)


def run(options: Namespace) -> Exit:
    given = [options.file, options.plan, options.target]
    outputs.check(options.outputs, _FORMATS, given)
    if options.instance:
        if options.instance in (outputs.STANDARD, *options.outputs):
            raise InputError("give it a file of its own", "--instance")
        outputs.check([options.instance], [".json"], given)
    loop = inputs.Loader(options, [options.file]).load(inputs.read(options.file))
    try:
        instance, plan = api.unroll(loop, loading.load_plan(options.plan, loop), options.trips)
    except InvalidPlanError as error:
        terminal.complain(
            f"{printable(options.plan)} is invalid:", *(f"  {printable(p)}" for p in error.problems)
        )
        return Exit.REFUTED
    result = saving.Result(instance, plan)
    contents = {
        each: json_plan.render(plan) if each == outputs.STANDARD else saving.render(each, result)
        for each in options.outputs or [outputs.STANDARD]
    }
    if options.instance:
        contents[options.instance] = saving.render_instance(options.instance, instance)
    trips = counted(options.trips or loop.trips or 1, "trip")
    outputs.deliver(
        contents, f"Unrolled {trips}: {len(plan.commands or ()):,} commands in {plan.cycles:,} cycles."
    )
    return Exit.DONE
