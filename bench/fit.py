"""How long it takes to find any plan within a capacity.

Our time is the median over seeds, and each peer that takes a capacity runs once. The speed-up over all files
is a geometric mean, and is marked `over` if a peer ran out of time.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from statistics import geometric_mean

from allocator import Instance
from bench.peers import PEERS
from bench.results import Results, duration
from bench.runs import OURS, Options, Run, run_ours, run_peer, suits_peers

_RESOLUTION_SECONDS = 0.0005
"""MiniMalloc reports its time to the nearest millisecond."""


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    peers = [name for name in options.rivals if name in PEERS and PEERS[name].takes_capacity]
    columns = [column for peer in peers for column in (peer, "Speed-up")]
    table = results.table("Fit", "Instance", "Buffers", f"Median of {options.seeds}", "Slowest", *columns)
    pairs: dict[str, list[tuple[Run, Run]]] = {peer: [] for peer in peers}
    for name, given in instances.items():
        capacity = given.pools[0].capacity if options.capacity is None else options.capacity
        if capacity is None or not suits_peers(given):
            continue
        instance = replace(given, pools=[replace(given.pools[0], capacity=capacity)])
        ours = [run_ours(name, instance, OURS, options, "fit", seed)[0] for seed in range(options.seeds)]
        theirs = [run_peer(name, instance, peer, options, fit=True) for peer in peers]
        results.runs["fit"] += [*ours, *theirs]
        ours.sort(key=lambda run: inf if run.objective is None else run.seconds)
        median = ours[len(ours) // 2]
        row = [name, f"{len(instance.tensors):,}", _time(median), _time(ours[-1])]
        for rival in theirs:
            pairs[rival.solver].append((median, rival))
            row += [_time(rival), _speed_up([(median, rival)])]
        table.rows.append(row)
    if table.rows and peers:
        means = [cell for peer in peers for cell in ("", _speed_up(pairs[peer]))]
        table.rows.append(["Geometric mean", "", "", "", *means])


def _time(run: Run) -> str:
    return duration(run.seconds) if run.objective is not None else f"{run.status}, {duration(run.seconds)}"


def _speed_up(pairs: list[tuple[Run, Run]]) -> str:
    """A peer that ran out of time would have taken longer still. Any other miss leaves no figure."""
    if any(ours.objective is None or theirs.status in ("invalid", "failed") for ours, theirs in pairs):
        return "none"
    mean = geometric_mean(max(theirs.seconds, _RESOLUTION_SECONDS) / ours.seconds for ours, theirs in pairs)
    return f"{'over ' if any(theirs.objective is None for _, theirs in pairs) else ''}{mean:,.1f}"
