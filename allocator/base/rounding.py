"""Rounding up, in exact integers."""


def divided_up(count: int, size: int) -> int:
    """How many pieces of that size it takes to cover the count."""
    return -(-count // size)


def rounded_up(count: int, step: int) -> int:
    """The least multiple of the step that is no less than the count."""
    return count + -count % step
