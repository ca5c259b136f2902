"""The phrases that explanations share. Names are quoted, so that no character in one can do harm."""

from collections.abc import Iterable, Mapping, Sequence

from allocator.base.names import SHORT_ENOUGH, short_names
from allocator.base.text import MOST_LISTED, listed
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance


def names(all_names: Iterable[str], joint: str = "and") -> str:
    return listed(map(repr, all_names), joint)


def searcher(options: SolveOptions) -> str:
    """What looked for a plan, as the subject of a sentence."""
    return f"The {options.solver} baseline" if options.is_baseline else "The search"


def largest_first(sizes: Mapping[str, int]) -> list[str]:
    return sorted(sizes, key=sizes.__getitem__, reverse=True)


def with_sizes(instance: Instance, sizes: Mapping[str, int]) -> str:
    """Lists names with their sizes, largest first, as in `'b' (2,048) and 'a' (64)`."""
    order = largest_first(sizes)
    shown = order[:MOST_LISTED]
    short = short_forms(instance, shown)
    return listed([*(f"{short[name]!r} ({sizes[name]:,})" for name in shown), *order[MOST_LISTED:]])


def short_forms(instance: Instance, buffers: Sequence[str]) -> Mapping[str, str]:
    """The short names of some buffers. Only a long one needs a pass over all the instance's names."""
    if all(len(name) <= SHORT_ENOUGH for name in buffers):
        return {name: name for name in buffers}
    return short_names([*instance.columns.values("name"), *buffers])
