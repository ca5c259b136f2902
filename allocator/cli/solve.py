"""Find a plan, print a summary of it, and write it out."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from allocator import api
from allocator.api import loading, saving
from allocator.api.baseline import best_baseline, better_of
from allocator.backends.rewrites import is_rewritable
from allocator.base.errors import InputError, MissingExtraError
from allocator.cli import inputs, minimalloc, outputs, searching, terminal, values
from allocator.cli.terminal import Exit
from allocator.formats.files import is_same_file
from allocator.formats.json import json_plan
from allocator.formats.notes import notes_of
from allocator.portfolio.options import ALL_SOLVERS
from allocator.problem.instance import Instance
from allocator.problem.objective import ObjectiveName
from allocator.problem.plan import Plan
from allocator.report import summary
from allocator.report.context import BaselinePlan

EXAMPLES = """\
examples:
  solve instance.json -o plan.json -o plan.html
  solve buffers.csv --capacity 1MiB --objective fit -o placed.csv
  solve model.tflite --kernels cmsis-nn-dsp --cascade -o small.cc
  solve model.tflite --target ethos-u55-128 --capacity 128K -o plan.h
  solve model.tflite --target ethos-u55-128 --cascade --objective peak -o small.tflite
  solve --capacity=12 --input=in.csv --output=out.csv --timeout=60s --validate

exit status: 0 a plan, 1 proved infeasible, 2 bad input or usage, 3 no plan found in time
"""

_PATIENCE, _PATIENCE_PER_ITEM = 2.0, 0.005


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [-o OUT]... [options]"
    parser.add_argument("file", nargs="?", metavar="FILE", help=inputs.FILE_HELP)
    outputs.declare(parser, f"write the plan, by ending: {', '.join(saving.FORMATS)} (for Perfetto)")
    parser.add_argument(
        "-q", "--quiet", action="store_true", help="print only warnings, and why there is no plan"
    )
    group = searching.declare(parser, "the whole command")
    searching.declare_objective(group)
    group.add_argument(
        "--solver",
        choices=ALL_SOLVERS,
        default="auto",
        metavar="NAME",
        help=f"auto (the default), cpsat alone, or a baseline: {', '.join(ALL_SOLVERS[2:])}",
    )
    group.add_argument(
        "--gap", type=values.share, default=0, metavar="G", help="stop within this of the bound, such as 1%%"
    )
    group.add_argument(
        "--patience",
        type=values.seconds,
        metavar="S",
        help="stop after this long with no better plan or bound (default: 2 s, plus 5 ms for each tensor "
        "and each part of an op; with a --time-limit, never)",
    )
    group.add_argument(
        "-v", "--verbose", action="store_true", help="log each better plan and bound, and summarise in full"
    )
    group.add_argument(
        "--reproducible",
        action="store_true",
        help="count work instead of time, so that the same input and seed give the same bytes",
    )
    group.add_argument("--warm-start", metavar="PLAN", help="an earlier .json or .csv plan to start from")
    inputs.declare(parser, arena=True).add_argument(
        "--verify",
        action="store_true",
        help="run both models on TFLite Micro, compare their outputs and find the least arenas that start",
    )
    minimalloc.declare(parser)


def run(options: Namespace) -> Exit:
    file = _checked_input(options)
    loader, source = inputs.Loader(options, [file]), inputs.read(file)
    instance = loader.load(source)
    needs_model = options.verify or options.arena_size is not None
    finisher = saving.Finisher(options.outputs, instance, source, needs_model=needs_model)
    warm_start = loading.load_plan(options.warm_start, instance) if options.warm_start else None
    formats = [saving.format_of(output) or ".json" for output in options.outputs]
    notes = notes_of(instance) + ([] if options.reproducible else searching.slow_loading(options))
    greedy = _greedy(instance, options)
    if source.format == ".tflite":  # Its planned model is made whether or not it is written.
        formats.append(".tflite")
    kept_back = outputs.writing_seconds(instance, formats)
    with (
        terminal.log()
        if options.verbose
        else terminal.progress(options.started, shown=not options.quiet) as on_progress
    ):
        plan = api.solve(
            instance,
            time_limit=searching.seconds_left(options, kept_back, reproducible=options.reproducible),
            workers=options.workers,
            seed=options.seed,
            objective=_objective(options),
            solver=options.solver,
            gap=options.gap,
            patience=_patience(instance, options),
            reproducible=options.reproducible,
            warm_start=warm_start,
            on_progress=on_progress,
        )
    searching.stop_if_interrupted(plan)
    if greedy and options.solver == "auto" and not is_rewritable(instance):
        plan = better_of(instance, plan, greedy[1], _objective(options))
    options.kept = instance, plan  # A process can then end without freeing them.
    result = finisher.result(plan)
    baseline = saving.baseline_of(result, greedy) if ".html" in formats else None
    return _finish(options, result, baseline, notes, warm_start)


def _greedy(instance: Instance, options: Namespace) -> tuple[str, Plan] | None:
    if ".html" not in map(saving.format_of, options.outputs):
        return None
    return best_baseline(instance, options.time_limit, _objective(options), reproducible=options.reproducible)


def _checked_input(options: Namespace) -> str:
    files: list[str] = [file for file in (options.file, options.input) if file is not None]
    if len(files) != 1:
        raise InputError(
            "give either FILE or --input, not both" if files else "give a FILE to solve; see --help"
        )
    if options.verify and loading.format_of(files[0]) != ".tflite":
        raise InputError("--verify is only for .tflite files")
    if options.verify and find_spec("tflite_micro") is None:
        raise MissingExtraError("--verify", "tflm")
    for output in options.outputs:
        # The starting plan may give way to a new plan, but not to a picture or a trace.
        is_plan = options.warm_start and saving.format_of(output) == loading.format_of(options.warm_start)
        outputs.check(
            [output], saving.FORMATS, [*files, options.target, None if is_plan else options.warm_start]
        )
    return files[0]


def _objective(options: Namespace) -> ObjectiveName:
    as_minimalloc = options.input is not None and options.capacity and not options.minimize_capacity
    objective: ObjectiveName = options.objective or ("fit" if as_minimalloc else "weighted")
    # The solver knows only the head, so the first plan within its capacity may not fit the arena.
    return "peak" if objective == "fit" and options.arena_size is not None else objective


def _patience(instance: Instance, options: Namespace) -> float | None:
    """How long to search without progress. Someone who gives a time limit means the search to use it."""
    if options.patience is not None or options.limit_given:
        given: float | None = options.patience
        return given
    items = len(instance.tensors) + sum(op.parts for op in instance.ops or ())
    return _PATIENCE + _PATIENCE_PER_ITEM * items


def _finish(
    options: Namespace,
    result: saving.Result,
    baseline: BaselinePlan | None,
    notes: list[str],
    warm_start: Plan | None,
) -> Exit:
    if result.model and (found := result.model.verification) and not found.identical:
        terminal.complain(*found.text.split("\n"), "Nothing was written.")
        return Exit.REFUTED
    warnings = saving.array_warnings(options.outputs, result)
    instance, plan, notes = result.instance, result.plan, [*result.notes, *notes]
    if options.verbose and result.model:
        notes += result.model.details
    contents: dict[str, bytes | str] = {}
    for output in options.outputs:
        if output == outputs.STANDARD:
            contents[output] = json_plan.render(plan)
        elif not plan.found and warm_start and warm_start.found and is_same_file(output, options.warm_start):
            warnings.append(f"{output} still has the earlier plan, since there is no new one.")
        elif plan.found or saving.format_of(output) in saving.FORMATS_WITHOUT_A_PLAN:
            contents[output] = saving.render(output, result, baseline)
        else:
            notes.append(f"{output} was not written, since there is no plan.")
    if options.validate and plan.found:
        notes.append("Validation PASS: the plan was checked, as every plan is.")
    if options.print_solution:
        notes.append("--print_solution prints no LaTeX here; -o plan.svg draws the plan.")
    if not options.objective:
        notes += summary.objective_advice(instance, plan)
    notes = list(dict.fromkeys([*notes, *warnings]))
    if options.quiet:
        outputs.deliver(contents, None)
        warnings += result.warnings
        terminal.complain(*(f"warning: {each}" for each in warnings))
        if not plan.found:
            terminal.complain(f"{plan.status}: {plan.reason}")
    else:
        title = result.source.file if result.source else ""
        cost = result.model.cost if result.model else ""
        text = summary.render(instance, plan, title, notes, cost=cost, verbose=options.verbose)
        outputs.deliver(contents, text, notes)
    return Exit.of(plan)
