"""A plan in a few lines, for a person at a terminal."""

import textwrap
from collections.abc import Iterable, Mapping

from allocator.base.text import counted, printable
from allocator.problem.instance import Instance
from allocator.problem.objective import DEFAULT_WEIGHTS
from allocator.problem.plan import Plan
from allocator.program.traffic import busy_shares
from allocator.report import details, outcome

_WIDTH = 100


def render(
    instance: Instance,
    plan: Plan,
    title: str = "",
    notes: Iterable[str] = (),
    *,
    cost: str = "",
    verbose: bool = False,
) -> str:
    """The result, and then what its user must do. `cost` is what a model's loops take."""
    facts = dict(outcome.facts(instance, plan))
    if cost:
        facts["Cost"] = cost
    if verbose:
        facts["Instance"] = describe(instance, title)
        facts |= {label: text for label, text in details.facts(instance, plan) if label not in facts}
    blocks = [_labelled(facts)]
    if verbose and plan.found:
        blocks.append(details.pools(instance, plan))
    # What limits a loop's interval tells its author what to change.
    is_explained = verbose or plan.pipeline or not plan.found
    if is_explained and (reason := plan.explanation.text if plan.explanation else plan.reason):
        blocks.append(paragraph(reason))
    if plan.pipeline:
        from allocator.report import kernel

        blocks.append(kernel.listing(instance, plan.pipeline))
    return "\n\n".join([*blocks, *map(note, [*overloads(instance, plan), *notes])])


def describe(instance: Instance, title: str = "") -> str:
    counts = [counted(len(instance.tensors), "buffer" if instance.ops is None else "tensor")]
    if instance.ops is not None:
        counts.insert(0, counted(len(instance.ops), "op"))
    if len(instance.pools) > 1:
        counts.append(counted(len(instance.pools), "pool"))
    if instance.trips:
        counts.append(counted(instance.trips, "trip"))
    name = title or instance.name
    return printable(f"{name} ({', '.join(counts)})" if name else ", ".join(counts))


def note(text: str) -> str:
    return "\n".join(map(paragraph, text.split("\n")))


def paragraph(text: str, first: str = "") -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _labelled(facts: Mapping[str, str]) -> str:
    width = max(map(len, facts)) + 2
    return "\n".join(paragraph(text, label.ljust(width)) for label, text in facts.items())


def objective_advice(instance: Instance, plan: Plan) -> list[str]:
    """Advises another objective where memory is limited anyway, so the default pays cycles for nothing."""
    limited = any(pool.capacity is not None and pool.peak_weight for pool in instance.pools)
    advice = (
        "The default objective makes a byte worth a cycle. For the fastest plan that fits the capacities, "
        "give --objective cycles."
    )
    return [advice] if limited and plan.cycles and instance.objective == DEFAULT_WEIGHTS else []


def overloads(instance: Instance, plan: Plan) -> list[str]:
    """A note for each pool that a chip could keep up with only if it had several ports."""
    return [
        f"Pool {name!r} is busy for {share:.0%} of the run, which only a memory with several ports can be. "
        'If it has one, give it "shared": true, and the cycles will count the waiting.'
        for name, share in busy_shares(instance, plan).items()
        if share > 1
    ]
