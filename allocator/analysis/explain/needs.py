"""Proves, without a search, that some pools must hold more at once than their capacities allow."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from allocator.analysis.explain.pins import whole_pinned_homes
from allocator.analysis.explain.wording import largest_first, names, with_sizes
from allocator.base.text import byte_count
from allocator.graph.tables import Tables
from allocator.problem.homes import home_pools
from allocator.problem.instance import Instance
from allocator.problem.plan import Explanation, home_buffers
from allocator.problem.workload import ALWAYS_LIVE
from allocator.program.occupancy import Occupancy
from allocator.search.least_load import LeastLoads, Load

_MOST_GROUPS = 16

Group: TypeAlias = frozenset[str]
"""Pools that some tensors cannot avoid. Together they must have room for those tensors."""


@dataclass(frozen=True)
class Need:
    """A proof that, in every plan, `pools` together hold at least `size` bytes."""

    pools: tuple[str, ...]
    size: int
    explanation: Explanation


def unmet_needs(instance: Instance, tables: Tables | None) -> list[Need]:
    """The largest need of each pool or group that lacks room: single pools first, the worst first."""
    loads = _graph_loads(instance, tables) if tables else _range_loads(instance)
    needs = [*(_need(instance, group, load) for group, load in loads), *_pin_needs(instance, tables)]
    short = [need for need in needs if need.size > _room(instance, need.pools)]
    short.sort(key=lambda need: (len(need.pools), _room(instance, need.pools) - need.size))
    worst: dict[tuple[str, ...], Need] = {}
    for need in short:
        worst.setdefault(need.pools, need)
    return list(worst.values())


def _room(instance: Instance, pools: Iterable[str]) -> int:
    return sum(instance.pool_named[pool].capacity or 0 for pool in pools)


def _capped(instance: Instance, groups: Iterable[Group]) -> list[Group]:
    capped = {pool.name for pool in instance.pools if pool.capacity is not None}
    return sorted((group for group in dict.fromkeys(groups) if group <= capped), key=len)[:_MOST_GROUPS]


def _need(instance: Instance, group: Group, load: Load) -> Need:
    pools = tuple(pool for pool in instance.pool_named if pool in group)
    room = _room(instance, pools)
    whose = "its capacity" if len(pools) == 1 else "their joint capacity"
    explanation = Explanation(
        text=(
            f"{load.place}, {names(pools)} must hold at least {byte_count(load.size)}, "
            f"{load.size - room:,} more than {whose} of {room:,}: {with_sizes(instance, load.held)}."
        ),
        proved=True,
        pool=pools[0],
        op=load.op,
        time=load.time,
        tensors=tuple(largest_first(load.held)),
        bytes_short=load.size - room,
    )
    return Need(pools, load.size, explanation)


def _pin_needs(instance: Instance, tables: Tables | None) -> Iterator[Need]:
    for buffer in whole_pinned_homes(instance, tables):
        capacity, end = instance.pool_named[buffer.pool].capacity, buffer.offset + buffer.size
        if capacity is not None and end > capacity:
            text = (
                f"The pin of {buffer.name!r} at offset {buffer.offset:,} ends "
                f"{byte_count(end - capacity)} past the capacity of {buffer.pool!r}, {capacity:,}."
            )
            blame = Explanation(text=text, proved=True, pool=buffer.pool, tensors=(buffer.name,))
            yield Need((buffer.pool,), end, replace(blame, bytes_short=end - capacity))


def _range_loads(instance: Instance) -> Iterator[tuple[Group, Load]]:
    samples, alike = instance.columns.groups("home", "pools", "kind")
    choices = [frozenset(home_pools(instance.chip, tensor)) for tensor in samples]
    for group in _capped(instance, choices):
        confined = instance.columns.take(np.array([pools <= group for pools in choices])[alike])
        occupancy = Occupancy(
            instance, home_buffers(confined, [""] * len(confined), np.zeros(len(confined), np.int64))
        )
        always = {tensor.name: tensor.size for tensor in confined.take(confined.having("kind", ALWAYS_LIVE))}
        moment, most, intervals = occupancy.fullest("")
        if most == sum(always.values()):
            yield group, Load(most, always, "At all times")
        else:
            held = {each.buffer.name: each.high - each.low for each in intervals}
            yield group, Load(most, held, f"At time {moment:,}", time=moment)
        if largest := max(occupancy.timeless[""], key=lambda buffer: buffer.size, default=None):
            held = {**always, largest.name: largest.size}
            yield group, Load(sum(held.values()), held, "Even if no tensors conflicted")


def _graph_loads(instance: Instance, tables: Tables) -> Iterator[tuple[Group, Load]]:
    choices = [value.candidates.homes for value in tables.values]
    choices += [use.pools for task in tables.tasks for use in task.uses]
    numbers = {
        frozenset(tables.pools[pool].name for pool in pools): pools for pools in dict.fromkeys(choices)
    }
    loads = LeastLoads(tables)
    return ((group, loads.of(numbers[group])) for group in _capped(instance, numbers))
