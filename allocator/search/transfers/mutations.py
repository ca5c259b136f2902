"""The changes that annealing may make to a genome."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from allocator.graph.records import Use, Value
from allocator.search.transfers.encoding import EARLY, POLICY, POOL, VIA, Encoding
from allocator.search.transfers.kernels.annealer import Mutations
from allocator.search.transfers.kernels.steps import GENE_PER_BANK, GENES_PER_USE

_PREFETCH_DISTANCES = (0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 6, 10, 16, 25)

Site: TypeAlias = tuple[int, Sequence[Sequence[int]]]
"""The first of some adjacent genes, and the sets of values that they can take."""


def mutations(encoding: Encoding, *, at_addresses: bool = False) -> Mutations:
    found, tasks = sites(encoding), len(encoding.tables.tasks)
    if at_addresses:  # The list scheduler decides by its policy what is stored between uses.
        found = [site for site in found if site[0] >= encoding.origins_at or site[0] % GENES_PER_USE != VIA]
        for gene, (_, values) in enumerate(POLICY, encoding.policy_at):
            found.append((gene, [[value] for value in values]))
    reorder_share = min(0.9, tasks / (tasks + 2 * len(found) + 1))
    return Mutations(found, reorder_share if encoding.tables.can_reorder else 0.0)


def sites(encoding: Encoding) -> list[Site]:
    """The genes that can change, in the order of the tasks, so that sites near each other compete."""
    tables, found, met = encoding.tables, list[Site](), set[Value]()
    timing_matters = tables.has_several_engines or tables.links
    for use in encoding.flat.uses:
        if use.value not in met:
            met.add(use.value)
            found += _value_sites(encoding, use.value)
        if use.way == "read" and use.value.candidates.copies:
            found += _read_sites(encoding.first_gene(use), use)
        elif use.way == "write" and (use.task.views or (use.task.overlaps and timing_matters)):
            found.append((encoding.sharing_at + use.task.index, [[0], [1], [1]]))
    for value in tables.values:
        if value not in met:
            found += _value_sites(encoding, value)
    return [site for site in found if len(site[1]) > 1]


def _value_sites(encoding: Encoding, value: Value) -> Iterator[Site]:
    candidates = value.candidates
    yield encoding.origins_at + value.index, [[pool] for pool in candidates.origins]
    if value in encoding.flat.end_use and candidates.copies:
        first = GENES_PER_USE * encoding.flat.end_use[value]
        yield first + VIA, _detours(value)
        if value.kind == "output" and len(candidates.homes) > 1:
            yield first + POOL, [[-1], *([pool] for pool in candidates.homes)]


def _read_sites(first: int, use: Use) -> Iterator[Site]:
    candidates = use.value.candidates
    modes = [[pool, 0] for pool in use.pools if candidates.fills[pool]]
    streams = sorted({(stream.link.destination, len(stream.sizes)) for stream in use.streams})
    banks = len({pool for pool, _ in streams}) if use.is_banked else 1
    modes += [
        [pool, count + GENE_PER_BANK * stride]
        for pool, count in streams
        for stride in range(banks if count > 1 else 1)
    ]
    if len(candidates.origins) > 1 and len(use.pools) > 1:
        modes.append([-1, 0])
    yield first + POOL, modes
    yield first + VIA, _detours(use.value)
    yield first + EARLY, [[tasks] for tasks in _PREFETCH_DISTANCES]


def _detours(value: Value) -> list[list[int]]:
    fills = value.candidates.fills
    if len(fills) <= 2 and max(fills.values()) == 1:
        return []
    return [[-1], [-1], *([pool] for pool in value.candidates.wholes)]
