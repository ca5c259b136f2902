"""How much memory do I need? The front of peak against cycles."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from os.path import realpath
from pathlib import Path

from allocator.analysis.pareto import pareto
from allocator.base.errors import InputError
from allocator.base.text import listed
from allocator.base.version import FORMAT_VERSION
from allocator.cli import inputs, outputs, searching, values
from allocator.cli.terminal import Exit
from allocator.formats import files
from allocator.formats.json import json_plan, json_text
from allocator.formats.notes import notes_of
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.report import scatter, summary, tables

EXAMPLES = """\
Each point is a checked plan, and none has both less memory and fewer cycles than another. A point is proved
if no plan takes fewer cycles without more memory. The JSON lists the plans under "points", by rising peak.
After Ctrl-C the front so far is written.

examples:
  allocator pareto instance.json -o front.json -o front.svg
  allocator pareto model.tflite --target ethos-u55-128 --save-plans plans

exit status: 0 a front, 1 proved infeasible, 2 bad input or usage, 3 no plan found in time
"""

_POINT = re.compile(r"point-[1-9][0-9]*\.json")


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [-o OUT]... [options]"
    parser.add_argument("file", metavar="FILE", help=inputs.FILE_HELP)
    outputs.declare(parser, "write the front as .json, with every plan, or plot it as .svg")
    parser.add_argument(
        "--save-plans",
        metavar="FOLDER",
        help="write point-1.json and so on into this folder, which must exist, in place of any earlier ones",
    )
    searching.declare(parser, "the whole command").add_argument(
        "--points", type=values.count(2, 1000), default=8, metavar="N", help="at most this many (default: 8)"
    )
    inputs.declare(parser)


def run(options: Namespace) -> Exit:
    folder, given = options.save_plans, [options.file, options.target]
    saved = [str(Path(folder, f"point-{n + 1}.json")) for n in range(options.points)] if folder else []
    earlier = _earlier_points(folder, options.outputs) if folder else []
    outputs.check([*options.outputs, *saved, *earlier], (".json", ".svg"), given)
    loader, source = inputs.Loader(options, [options.file]), inputs.read(options.file)
    instance = loader.load(source)
    notes = notes_of(instance) + searching.slow_loading(options)
    written = options.points * len(options.outputs) + len(saved)
    kept_back = outputs.writing_seconds(instance, [".json"] * written)
    plans = pareto(
        instance,
        points=options.points,
        time_limit=searching.seconds_left(options, kept_back),
        workers=options.workers,
        seed=options.seed,
    )
    searching.stop_if_interrupted(plans[0])
    as_json = [output for output in options.outputs if outputs.format_of(output) == ".json"]
    if not plans[0].found:
        if earlier:
            notes.append(f"These are left from an earlier run, since there is no plan: {listed(earlier)}.")
        contents = dict.fromkeys(as_json, json_text.render({**plans[0].to_dict(), "points": []}))
        outputs.deliver(contents, summary.render(instance, plans[0], source.file, notes), notes)
        return Exit.of(plans[0])
    contents = {o: _document(plans) if o in as_json else _plot(instance, plans) for o in options.outputs}
    contents.update(zip(saved, map(json_plan.render, plans), strict=False))
    pools = [pool.name for pool in instance.pools if pool.kind == "scratch"]
    blocks = [summary.describe(instance, source.file), tables.front(plans, pools), *map(summary.note, notes)]
    outputs.deliver(contents, "\n\n".join(blocks), notes)
    for stale in set(earlier) - set(contents):
        files.remove(stale)
    return Exit.DONE


def _earlier_points(folder: str, other_outputs: Sequence[str]) -> list[str]:
    """The plans that an earlier run saved. No other output may be named like one of them."""
    for output in map(Path, other_outputs):
        if _POINT.fullmatch(output.name) and realpath(output.parent) == realpath(folder):
            raise InputError("--save-plans uses that name; give the output another", file=str(output))
    return sorted(str(file) for file in Path(folder).glob("point-*.json") if _POINT.fullmatch(file.name))


def _document(plans: Sequence[Plan]) -> str:
    return json_text.render({"version": FORMAT_VERSION, "points": [plan.to_dict() for plan in plans]})


def _plot(instance: Instance, plans: Sequence[Plan]) -> str:
    points = [(plan.peak or 0, plan.cycles or 0) for plan in plans]
    title = f"{instance.name}: peak against cycles" if instance.name else "Peak against cycles"
    return scatter.render(
        {"front": points}, title=title, x_label="peak (bytes)", y_label="cycles", steps=True
    )
