"""The front of SRAM against modelled cycles, for graphs whose ops can run as stripes.

It has eight points, each with the time limit. A `.tflite` model is loaded for the target with `--cascade` and
`--estimate`.
"""

from collections.abc import Mapping

import allocator
from allocator import Instance
from allocator.report import scatter
from bench.results import Results, amount
from bench.runs import Options

TARGET = "ethos-u55-128"
_POINTS = 8


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    table = results.table("Cascades, as plans", "Model", "Least SRAM", "Its cycles", "Fewest cycles")
    for name, instance in ((name, each) for name, each in instances.items() if each.has_windows):
        plans = allocator.pareto(
            instance, points=_POINTS, time_limit=_POINTS * options.time_limit, workers=options.workers
        )
        front = [(float(plan.peak or 0), float(plan.cycles or 0)) for plan in plans if plan.found]
        if front:
            table.rows.append([name, *map(amount, (*front[0], front[-1][1]))])
            results.pictures[f"front-{name}.svg"] = scatter.render(
                {"Front": front}, title=name, x_label="Bytes of SRAM", y_label="Modelled cycles"
            )
