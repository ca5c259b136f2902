"""How much memory do I need? The front of peak against cycles."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from allocator.cli import inputs, outputs, searching, values
from allocator.cli.terminal import Exit
from allocator.formats import json_plan, json_text
from allocator.formats.notes import notes_of
from allocator.front import pareto
from allocator.instance import FORMAT_VERSION, Instance
from allocator.plan import Plan
from allocator.report import scatter, summary, tables
from allocator.wording import listed

EXAMPLES = """\
examples:
  allocator pareto instance.json -o front.json -o front.svg
  allocator pareto model.tflite --target ethos-u55-128 --save-plans plans

exit status: 0 a front, 1 proved infeasible, 2 bad input or usage, 3 no plan found in time
"""


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [-o OUT]... [options]"
    parser.add_argument("file", metavar="FILE", help=inputs.FILE_HELP)
    outputs.declare(parser, "write the front as .json, with every plan, or plot it as .svg")
    parser.add_argument(
        "--save-plans",
        metavar="FOLDER",
        help="write point-1.json and so on into this folder, which must exist",
    )
    searching.declare(parser, "the whole command").add_argument(
        "--points", type=values.count(2, 1000), default=8, metavar="N", help="at most this many (default: 8)"
    )
    inputs.declare(parser)


def run(options: Namespace) -> Exit:
    folder, given = options.save_plans, [options.file, options.target]
    saved = [str(Path(folder, f"point-{n + 1}.json")) for n in range(options.points)] if folder else []
    outputs.check([*options.outputs, *saved], (".json", ".svg"), given)
    loader, source = inputs.Loader(options, [options.file]), inputs.read(options.file)
    instance = loader.load(source)
    kept_back = outputs.writing_seconds(
        instance, [".json"] * options.points * (len(options.outputs) + bool(saved))
    )
    plans = pareto(
        instance,
        points=options.points,
        time_limit=searching.seconds_left(options, kept_back),
        workers=options.workers,
        seed=options.seed,
    )
    notes = notes_of(instance)
    as_json = [output for output in options.outputs if outputs.format_of(output) == ".json"]
    if stale := [file for file in saved[sum(plan.found for plan in plans) :] if Path(file).exists()]:
        notes.append(f"These are left from an earlier run, and are not of this front: {listed(stale)}.")
    if not plans[0].found:
        contents = dict.fromkeys(as_json, json_text.render({**plans[0].to_dict(), "points": []}))
        outputs.deliver(contents, summary.render(instance, plans[0], source.file, notes), notes)
        return Exit.of(plans[0])
    contents = {o: _document(plans) if o in as_json else _plot(instance, plans) for o in options.outputs}
    contents.update(zip(saved, map(json_plan.render, plans), strict=False))
    pools = [pool.name for pool in instance.pools if pool.kind == "scratch"]
    blocks = [summary.describe(instance, source.file), tables.front(plans, pools), *map(summary.note, notes)]
    outputs.deliver(contents, "\n\n".join(blocks), notes)
    return Exit.DONE


def _document(plans: Sequence[Plan]) -> str:
    return json_text.render({"version": FORMAT_VERSION, "points": [plan.to_dict() for plan in plans]})


def _plot(instance: Instance, plans: Sequence[Plan]) -> str:
    points = [(plan.peak or 0, plan.cycles or 0) for plan in plans]
    title = f"{instance.name}: peak against cycles" if instance.name else "Peak against cycles"
    return scatter.render(
        {"front": points}, title=title, x_label="peak (bytes)", y_label="cycles", steps=True
    )
