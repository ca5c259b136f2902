"""Puts together why an instance has no plan, and what would give it one."""

from collections.abc import Sequence
from dataclasses import replace

from allocator.analysis.explain.needs import Need, unmet_needs
from allocator.analysis.explain.peak import what_sets_size
from allocator.analysis.explain.pins import impossible_pin
from allocator.analysis.explain.relaxation import Relaxation, Trials
from allocator.analysis.explain.routes import stranded_tensor
from allocator.analysis.explain.wording import names, searcher
from allocator.base.errors import FalseProofError
from allocator.base.text import byte_count, listed
from allocator.graph.features import REPEATED_OPS, STRIPED_OPS, Feature
from allocator.graph.tables import Tables
from allocator.portfolio.options import SolveOptions
from allocator.problem.homes import home_pools
from allocator.problem.instance import Instance
from allocator.problem.plan import Explanation, Plan
from allocator.program.occupancy import Occupancy

_PROVED = "It is proved that there is no plan."
_NOT_SEARCHED = "An op with 'recompute' might write in another pool, but no search tries that."
_PINS_SUPPORT, _LOADS_SUPPORT = STRIPED_OPS, REPEATED_OPS
"""The features that the proofs from pins and loads know. They decline a graph that has any other."""


def why_no_plan(instance: Instance, plan: Plan, options: SolveOptions) -> Explanation:
    """Explains a plan whose status is `infeasible` or `unknown`, within `options.time_limit`.

    `proved` says that there is no plan, which this may find out although the search did not.
    `bytes_short` is what takes `pool` to `smallest_capacity` or, if that is not known, a lower bound.
    """
    from allocator.graph.building import graph_tables  # NetworkX is slow to import.

    if instance.trips:
        from allocator.analysis.explain.loops import why_no_pipeline

        return why_no_pipeline(instance, plan, options)
    trials = Trials(instance, options)
    tables = None if instance.ops is None else graph_tables(instance, options.removals)
    if obstacle := stranded_tensor(instance, tables) or _removed_tensor(instance, tables, options):
        if tables and Feature.STRAY_WRITES in tables.features:
            return replace(obstacle, text=f"{obstacle.text} {_NOT_SEARCHED}", proved=False)
        return replace(obstacle, text=f"{obstacle.text} {_PROVED} More memory would not help.")
    if (tables is None or tables.features in _PINS_SUPPORT) and (
        obstacle := impossible_pin(instance, tables)
    ):
        return replace(obstacle, text=f"{obstacle.text} {_PROVED} More memory would not help.")
    needs = unmet_needs(instance, tables) if tables is None or tables.features in _LOADS_SUPPORT else []
    relaxation = trials.more_room([need.pools[0] for need in needs if len(need.pools) == 1])
    proved = plan.status == "infeasible" or bool(needs)
    if relaxation and relaxation.overflowing:
        return _too_small(instance, needs, relaxation, options, proved=proved)
    if relaxation and proved:
        raise FalseProofError("there is a plan, though it was proved that there is none")
    if relaxation:
        text = f"{searcher(options)} found no plan, but there is one: {_advice(options)}."
        return Explanation(text=text, overflowing_plan=relaxation.plan)
    if trials.never_fits:
        pins = tuple(trials.pins_to_blame())
        noun = "pins" if len(pins) > 1 else "pin"
        blame = f"No plan can keep the {noun} of {names(pins)}. " if pins else ""
        return Explanation(text=f"{blame}{_PROVED} More memory would not help.", proved=True, tensors=pins)
    cause = needs[0].explanation if needs else Explanation(text="", proved=proved)
    sentences = [cause.text, _verdict(options, proved=proved)]
    if any(pool.capacity is not None for pool in instance.pools):
        sentences.append("No capacity is known to work.")
    return replace(cause, text=" ".join(filter(None, sentences)))


def _removed_tensor(instance: Instance, tables: Tables | None, options: SolveOptions) -> Explanation | None:
    """A tensor that cannot do without the buffers that the caller removed from the graph."""
    if tables:
        stranded = [value.name for value in tables.values if not value.candidates.origins]
    else:
        removed = options.removals.tensors_and_pools
        pools = ((tensor.name, home_pools(instance.chip, tensor)) for tensor in instance.tensors if removed)
        stranded = [name for name, own in pools if all((name, pool) in removed for pool in own)]
    if not stranded:
        return None
    text = f"The buffers that are left in the graph cannot get {names(stranded)} to where it is needed."
    return Explanation(text=text, proved=True, tensors=tuple(stranded))


def _too_small(
    instance: Instance, needs: Sequence[Need], relaxation: Relaxation, options: SolveOptions, *, proved: bool
) -> Explanation:
    sizes, over = relaxation.plan.pools, relaxation.overflowing
    capacities = {name: instance.pool_named[name].capacity or 0 for name in over}
    need = next((need for need in needs if set(need.pools) & set(over)), None)
    pool = next(name for name in (need.pools if need else over) if name in over)
    size, capacity = sizes[pool], capacities[pool]
    least = max(relaxation.least, need.size if need and len(need.pools) == 1 else 0)
    FalseProofError.unless_below(f"size of {pool!r}", least, size)
    proved = proved or least > capacity
    if len(over) > 1:
        each = listed(
            f"{sizes[name]:,} bytes for {name!r} ({sizes[name] - capacities[name]:,} more)" for name in over
        )
        remedy = f"The smallest capacities known to work together are {each}."
    else:
        least = max(least, capacity + 1 if proved else 0)
        remedy = (
            f"The smallest capacity of {pool!r} known to work is {byte_count(size)}, "
            f"{size - capacity:,} more than it has"
        )
        if least >= size:
            remedy += ", and none smaller can."
        else:
            remedy += f"; it needs at least {least:,}." if least > capacity + 1 else "."
    sentences = [_verdict(options, proved=proved), remedy]
    occupancy = Occupancy(instance, relaxation.plan.buffers, relaxation.plan.commands)
    seen = what_sets_size(instance, relaxation.plan, occupancy, pool)
    if (
        need is None
        or need.pools != (pool,)
        or (need.size < size and seen.tensors != need.explanation.tensors)
    ):
        sentences.append(f"In that plan, {seen.text[0].lower()}{seen.text[1:]}")
    verb = "is"
    if least < size:
        verb = "is at most" if proved else "may be up to"
    suspicion = f"Pool {pool!r} {verb} {byte_count(size - capacity)} short."
    cause = need.explanation if need else replace(seen, text=suspicion)
    return replace(
        cause,
        text=" ".join([cause.text, *sentences]),
        proved=proved,
        pool=pool,
        bytes_short=size - capacity,
        smallest_capacity=size,
        overflowing_plan=relaxation.plan,
    )


def _verdict(options: SolveOptions, *, proved: bool) -> str:
    if proved:
        return _PROVED
    return f"{searcher(options)} found no plan, but it is not proved that there is none: {_advice(options)}."


def _advice(options: SolveOptions) -> str:
    return "try the auto solver, or more time" if options.is_baseline else "allow it more time"
