"""Set each baseline beside our solver: peak, cycles, gap to the bound, time."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import groupby

from allocator.analysis.compare import Row, compared
from allocator.base.errors import InputError, MissingExtraError
from allocator.base.text import number, printable
from allocator.base.version import FORMAT_VERSION
from allocator.cli import inputs, outputs, searching, terminal
from allocator.cli.terminal import Exit
from allocator.formats.json import json_text
from allocator.portfolio.options import SolveOptions
from allocator.report.tables import aligned, percent, spreadsheet

EXAMPLES = """\
A row has instance, solver, status, peak, cycles, objective, bound, gap and seconds. The JSON lists them under
"rows", and the files that could not be read under "skipped". After Ctrl-C it has "interrupted": true, and its
last row may be from a shortened run. In the CSV, a name that a spreadsheet would run as a formula starts with
an apostrophe.

examples:
  allocator compare instance.json
  allocator compare *.csv --time-limit 2 -o results.json -o results.csv

exit status: 0 done, 2 bad usage, or a file could not be read (the others are still compared),
130 interrupted (the rows so far are written)
"""


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... [-o OUT]... [options]"
    parser.add_argument("files", nargs="+", metavar="FILE", help=inputs.FILE_HELP)
    outputs.declare(parser, "write the rows as .json or .csv")
    searching.declare_objective(searching.declare(parser, "each solver on each file"))
    inputs.declare(parser)


def run(options: Namespace) -> Exit:
    outputs.check(options.outputs, (".json", ".csv"), [*options.files, options.target])
    loader = inputs.Loader(options, options.files)
    instances, refused = {}, []
    for file in dict.fromkeys(options.files):
        try:
            instances[file] = loader.load(inputs.read(file))
        except (InputError, MissingExtraError) as error:
            if len(options.files) == 1:
                raise
            terminal.complain(
                f"skipped: {error}" if isinstance(error, InputError) else f"skipped: {file}: {error}"
            )
            refused.append({"instance": file, "error": str(error)})
    if not instances:
        raise InputError("none of the files could be read")
    settings = SolveOptions(
        time_limit=options.time_limit,
        workers=options.workers,
        seed=options.seed,
        objective=options.objective or "weighted",
    )
    rows, interrupted = compared(instances, settings)
    if interrupted and all(row.status == "unknown" for row in rows):
        raise KeyboardInterrupt
    records = [row.to_dict() for row in rows]
    document = {"version": FORMAT_VERSION, "rows": records, "skipped": refused, "interrupted": interrupted}
    as_json = json_text.render(document)
    contents = {
        o: as_json if outputs.format_of(o) == ".json" else spreadsheet(records) for o in options.outputs
    }
    tables = [
        f"{printable(name)}\n{_table(list(own))}" for name, own in groupby(rows, lambda row: row.instance)
    ]
    outputs.deliver(contents, "\n\n".join(tables))
    if interrupted:
        terminal.complain(f"{options.program}: interrupted, so these are only the rows so far")
        return Exit.INTERRUPTED
    return Exit.BAD_INPUT if refused else Exit.DONE


def _table(rows: Sequence[Row]) -> str:
    lines = [["Solver", "Status", "Peak", "Cycles", "Objective", "Gap", "Seconds"]]
    for row in rows:
        figures = map(number, (row.peak, row.cycles, row.objective))
        lines.append([row.solver, row.status, *figures, percent(row.gap), f"{row.seconds:.3f}"])
    return aligned(lines, "<<>>>>>")
