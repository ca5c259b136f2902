"""How small a plan each solver finds, and how soon."""

from collections.abc import Mapping
from functools import partial

from allocator import Instance
from bench.peers import PEERS
from bench.results import Results, amount, duration
from bench.runs import OURS, Options, Run, run_ours, run_peer, suits_peers
from bench.transfers import has_transfers
from instances import generators

_GENERATED = (
    partial(generators.live_ranges, 1000),
    partial(generators.conflict_lists, 5000),
    partial(generators.tiered_ranges, 1000),
    partial(generators.randomly_wired, 1200),
)


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    rivals = [name for name in options.rivals if name != "greedy-prefetch"]
    title = "Minimise: the objective, and how far above ours each rival's is"
    table = results.table(title, "Instance", "Tensors", "Bound", "Ours", "Status", "Time", *rivals)
    for name, instance in options.chosen(instances, _GENERATED):
        if has_transfers(instance):
            continue
        runs = {OURS: run_ours(name, instance, OURS, options)[0]}
        for rival in rivals:
            if rival not in PEERS:
                runs[rival] = run_ours(name, instance, rival, options)[0]
            elif suits_peers(instance):
                runs[rival] = run_peer(name, instance, rival, options)
        results.runs["minimise"] += runs.values()
        ours = runs[OURS]
        figures = [amount(len(instance.tensors)), amount(ours.bound), amount(ours.objective)]
        others = [_against(runs[rival], ours) if rival in runs else "" for rival in rivals]
        table.rows.append([name, *figures, ours.status, duration(ours.seconds), *others])


def _against(rival: Run, ours: Run) -> str:
    if rival.objective is None:
        return rival.status
    if rival.objective == ours.objective:
        return f"tie, {duration(rival.seconds)}"
    excess = (
        f"{100 * (rival.objective / ours.objective - 1):+.3g}%" if ours.objective else amount(rival.objective)
    )
    return f"{excess}, {duration(rival.seconds)}"
