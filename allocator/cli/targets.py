"""List the built-in hardware models, or show the figures of one."""

from argparse import ArgumentParser, Namespace

from allocator.base.text import number
from allocator.cli import inputs, terminal
from allocator.cli.terminal import Exit
from allocator.formats.targets import Target, built_in
from allocator.problem.declarations import Real
from allocator.report.summary import paragraph
from allocator.report.tables import aligned

EXAMPLES = """\
An Ethos-U takes Vela's names for its system configurations and memory modes, and has Vela's defaults.

examples:
  allocator targets
  allocator targets ethos-u55-128 --memory-mode Sram_Only
  allocator targets vela.ini --system-config Ethos_U65_High_End --accelerator ethos-u65-256
"""


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("target", nargs="?", metavar="NAME|FILE", help="the one to show")
    inputs.declare_configuration(parser)


def run(options: Namespace) -> Exit:
    if target := inputs.target_of(options):
        terminal.say(_details(target))
    else:
        rows = [["Target", "Description"], *([each.name, each.description] for each in built_in())]
        terminal.say(f"{aligned(rows, '<<')}\n\nFor its pools and paths: allocator targets NAME")
    return Exit.DONE


def _limit(value: Real | None) -> str:
    return "unlimited" if value is None else number(value)


def _details(target: Target) -> str:
    clock = f", {number(target.clock_hz / 10**6)} MHz" if target.clock_hz else ""
    pools = [["Pool", "Kind", "Capacity", "Alignment", "Read", "Write", "Latency", "Burst", "Weight"]]
    for pool in target.pools:
        rates = _limit(pool.read_bandwidth), _limit(pool.write_bandwidth)
        costs = f"{pool.read_latency} / {pool.write_latency}", number(pool.burst), number(pool.peak_weight)
        pools.append([pool.name, pool.kind, _limit(pool.capacity), number(pool.alignment), *rates, *costs])
    paths = [["From", "To", "Engine", "Bandwidth", "Latency"]]
    paths += [
        [p.source, p.destination, p.engine, _limit(p.bandwidth), number(p.latency)] for p in target.paths
    ]
    legend = "Sizes are bytes, rates are bytes a cycle, and latencies are cycles."
    if target.events:
        legend += f" Each ordered pair of engines has {target.events} events."
    if target.capacity_pool:
        legend += f" A --capacity that names no pool limits {target.capacity_pool}."
    return "\n\n".join(
        [
            paragraph(f"{target.name}: {target.description}{clock}"),
            aligned(pools, "<<>>>>>>>"),
            aligned(paths, "<<<>>") if target.paths else "It has no paths, so nothing is copied.",
            paragraph(legend),
        ]
    )
