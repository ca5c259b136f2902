"""How small a plan each solver finds, and how soon.

One table has each instance, and another sums them up by folder. The plot shows each result against our proved
lower bound.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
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
    rivals = [name for name in options.rivals if name not in ("greedy-prefetch", "checkpoints")]
    title = "Minimise: the objective, and how far above ours each rival's is"
    table = results.table(title, "Instance", "Tensors", "Bound", "Ours", "Status", "Time", *rivals)
    by_folder: defaultdict[str, list[dict[str, Run]]] = defaultdict(list)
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
        by_folder[options.folders.get(name, "generated")].append(runs)
    summary = results.table("Minimise, by folder", "Files", "Proved optimal", "Slowest", *rivals)
    summary.rows += [[folder, *_summed_up(group, rivals)] for folder, group in by_folder.items()]


def _summed_up(group: Sequence[Mapping[str, Run]], rivals: Sequence[str]) -> list[str]:
    """The cells for some instances, each given as its runs by solver."""
    proved = sum(runs[OURS].status == "optimal" for runs in group)
    cells = [f"{proved} of {len(group)}", duration(max(runs[OURS].seconds for runs in group))]
    for rival in rivals:
        pairs = [(runs[rival].objective, runs[OURS].objective) for runs in group if rival in runs]
        excesses = [theirs / ours - 1 for theirs, ours in pairs if theirs and ours]
        parts = [f"{min(excesses):.1%} to {max(excesses):.1%}"] if excesses else []
        if unsolved := sum(theirs is None for theirs, _ in pairs):
            parts.append(f"{unsolved} unsolved")
        cells.append(", ".join(parts))
    return cells


def _against(rival: Run, ours: Run) -> str:
    if rival.objective is None:
        return rival.status
    if rival.objective == ours.objective:
        return f"tie, {duration(rival.seconds)}"
    excess = (
        f"{100 * (rival.objective / ours.objective - 1):+.3g}%" if ours.objective else amount(rival.objective)
    )
    return f"{excess}, {duration(rival.seconds)}"
