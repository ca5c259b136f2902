"""Takes out of the tables what cannot be part of any plan, once it is known which buffers there are."""

from collections.abc import Sequence

from allocator.graph.orders import topological_order
from allocator.graph.records import Candidates, Task, Use, Value
from allocator.graph.routes import reachable, successors

_NOWHERE = Candidates((), (), {}, ())


def narrow(values: Sequence[Value], tasks: Sequence[Task], *, is_loop: bool) -> Sequence[Task]:
    """Leaves each value only origins from which it can reach all its uses. Returns an order of the tasks.

    It goes from the last task back, since an input that an output must lie on is read where that is made.
    """
    known: dict[object, Candidates] = {}
    for task in reversed(tasks):
        required = [sharing for sharing in task.sharings if sharing.required]
        for sharing in required:
            source, target = task.uses[sharing.input], task.uses[sharing.output]
            _confine(target, [pool for pool in source.pools if pool in sharing.pools])
        for use in task.uses:
            if use.value.producer is task and not use.spec.distance:
                _narrow(use.value, known)
        for sharing in required:
            _confine(task.uses[sharing.input], task.uses[sharing.output].pools)
    for value in values:
        if value.at_start:
            _narrow(value, known)
    return tasks if is_loop else _with_readers_first(tasks)


def _confine(use: Use, pools: Sequence[int]) -> None:
    use.pools = tuple([pool for pool in use.pools if pool in pools])


def _narrow(value: Value, known: dict[object, Candidates]) -> None:
    """Narrows a value's candidates to suit its uses, and then its uses to suit those."""
    needs = [(use.spec.way, use.pools, use.streams) for use in value.uses]
    key = (value.candidates, value.kind == "output", *dict.fromkeys(needs))
    if (candidates := known.get(key)) is None:
        candidates = known[key] = _narrowed(value)
    if candidates is value.candidates:
        return
    value.candidates = candidates
    for use in value.uses:
        use.streams = tuple(stream for stream in use.streams if stream.link in candidates.copies)
        holders = candidates.origins if use.way == "write" else [*candidates.wholes, *candidates.rings]
        _confine(use, [*holders, *(stream.link.destination for stream in use.streams)])


def _narrowed(value: Value) -> Candidates:
    """The candidates that are left. They are the very same object if no use needs to change."""
    before = value.candidates
    holders = {*before.wholes, *before.rings}
    hops = [(link.source, link.destination) for link in before.copies]
    hops = [hop for hop in hops if holders.issuperset(hop)]
    backward = successors((destination, source) for source, destination in hops)
    needs = [before.homes] if value.kind == "output" else []
    needs += [(*use.pools, *(s.link.source for s in use.streams)) for use in value.uses if use.way == "read"]
    allowed = [reachable(holders.intersection(need), backward) for need in set(needs)]
    allowed += [set(use.pools) for use in value.uses if use.way == "write"]
    origins = tuple(
        pool for pool in before.origins if pool in holders and all(pool in each for each in allowed)
    )
    if not origins:
        return _NOWHERE
    present = reachable(origins, successors(hops))
    streamed = {stream.link for use in value.uses for stream in use.streams if stream.link.source in present}
    copies = tuple(
        link for link in before.copies if link in streamed or {link.source, link.destination} <= present
    )
    ends = present.intersection(before.wholes) if value.kind == "output" else origins
    homes = tuple(pool for pool in before.homes if pool in ends)
    touched = present | {link.destination for link in streamed}
    fills = {pool: count if pool in present else 0 for pool, count in before.fills.items() if pool in touched}
    unchanged = (origins, homes, fills, copies) == (before.origins, before.homes, before.fills, before.copies)
    if unchanged and touched == holders:
        return before
    return Candidates(origins, homes, fills, copies, before.rings & present) if homes else _NOWHERE


def _with_readers_first(tasks: Sequence[Task]) -> Sequence[Task]:
    """Orders the tasks so that an accumulator that cannot be copied is overwritten after its other readers.

    If there is no such order, or the value is kept, the value is left with no candidates.
    """
    added: dict[Task, list[Task]] = {}
    reordered = []
    for task in tasks:
        for overlap in task.overlaps:
            if not overlap.required or (value := task.uses[overlap.input].value).candidates.copies:
                continue
            if value.producer and value.producer.repeatable:  # Another run can serve the other readers.
                continue
            if value.kept:
                value.candidates = _NOWHERE
            if any(use.task.has_windows for use in value.uses):  # Their stripes may alternate.
                continue
            known = {task, *task.prerequisites, *added.get(task, ())}
            if others := [use.task for use in value.uses if use.task not in known]:
                added.setdefault(task, []).extend(dict.fromkeys(others))
                reordered.append(value)
    if not added:
        return tasks
    prerequisites = {task: [*task.prerequisites, *added.get(task, ())] for task in tasks}
    if len(order := topological_order(prerequisites)) < len(tasks):
        for value in reordered:
            value.candidates = _NOWHERE
        return tasks
    for task, earlier in prerequisites.items():
        task.prerequisites = earlier
    return order
