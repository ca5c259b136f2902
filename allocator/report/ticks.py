"""The ticks of a picture's axes."""

from math import ceil, floor, log2, log10

_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_COUNT_UNITS = ("", "k", "M", "G", "T", "P", "E")


def byte_ticks(top: float, most: int) -> list[tuple[float, str]]:
    """Multiples of a power of two, from 0 to `top`."""
    step = 2 ** max(0, ceil(log2(top / most)))
    power = min(max(0, int(log2(top)) // 10), len(_BYTE_UNITS) - 1)
    return [
        (value, f"{value / 1024**power:g} {_BYTE_UNITS[power]}" if value else "0")
        for value in range(0, int(top) + 1, step)
    ]


def round_ticks(low: float, high: float, most: int, least_step: float = 0) -> list[tuple[float, str]]:
    """Multiples of 1, 2 or 5 times a power of ten, from `low` to `high`."""
    rough = max((high - low) / most, least_step)
    step = next(s for s in (m * 10.0 ** floor(log10(rough)) for m in (1, 2, 5, 10)) if s >= rough)
    largest = max(abs(low), abs(high))
    power = min(int(log10(largest)) // 3, len(_COUNT_UNITS) - 1) if largest >= 100_000 else 0
    if step * 1000 < 1000**power:
        power = 0
    values = [index * step for index in range(ceil(low / step), floor(high / step) + 1)]
    return [
        (value, f"{value / 1000**power:,.12g}{_COUNT_UNITS[power]}" if value else "0") for value in values
    ]
