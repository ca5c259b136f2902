"""The phrases that explanations share. Names are quoted, so that no character in one can do harm."""

from collections.abc import Iterable, Mapping

_MOST_LISTED = 6
_LONGEST_NAME = 64


def byte_count(size: int) -> str:
    return f"{size:,} byte{'s' * (size != 1)}"


def listed(phrases: Iterable[str], joint: str = "and") -> str:
    """`a, b and c`, or the first few `and 9 more`."""
    items = list(phrases)
    if len(items) > _MOST_LISTED:
        items[_MOST_LISTED - 1 :] = [f"{len(items) - _MOST_LISTED + 1:,} more"]
    return f"{', '.join(items[:-1])} {joint} {items[-1]}" if len(items) > 1 else "".join(items)


def names(all_names: Iterable[str], joint: str = "and") -> str:
    return listed(map(repr, all_names), joint)


def largest_first(sizes: Mapping[str, int]) -> list[str]:
    return sorted(sizes, key=sizes.__getitem__, reverse=True)


def with_sizes(sizes: Mapping[str, int]) -> str:
    """`'b' (2,048) and 'a' (64)`."""
    order = largest_first(sizes)
    return listed(
        [*(f"{shortened(name)!r} ({sizes[name]:,})" for name in order[:_MOST_LISTED]), *order[_MOST_LISTED:]]
    )


def shortened(name: str) -> str:
    """Converters join the names of fused ops, to hundreds of characters."""
    half = _LONGEST_NAME // 2 - 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}...{name[-half:]}"
