"""The phrases that explanations share. Names are quoted, so that no character in one can do harm."""

from collections.abc import Iterable, Mapping

from allocator.base.text import MOST_LISTED, listed, shortened


def names(all_names: Iterable[str], joint: str = "and") -> str:
    return listed(map(repr, all_names), joint)


def largest_first(sizes: Mapping[str, int]) -> list[str]:
    return sorted(sizes, key=sizes.__getitem__, reverse=True)


def with_sizes(sizes: Mapping[str, int]) -> str:
    """Lists names with their sizes, largest first, as in `'b' (2,048) and 'a' (64)`."""
    order = largest_first(sizes)
    return listed(
        [*(f"{shortened(name)!r} ({sizes[name]:,})" for name in order[:MOST_LISTED]), *order[MOST_LISTED:]]
    )
