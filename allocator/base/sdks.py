"""The ages of TFLite Micro that loops must tell apart, and the vendors' SDKs that have them."""

from datetime import date
from typing import NamedTuple

from allocator.base.errors import InputError


class Age(NamedTuple):
    """A span of TFLite Micro's history. A model that is written for one also runs on every later one."""

    since: date
    sdks: dict[str, str]
    """Their titles, by the names that `--sdk` takes."""


OLDEST = Age(date(2023, 2, 13), {"arduino": "Arduino", "edge-impulse": "Edge Impulse"})
"""The age in which every subgraph takes its offsets from the start of the plan's table."""
OLDER = Age(
    date(2023, 3, 29),
    {
        "nxp": "NXP eIQ",
        "pico": "Raspberry Pi Pico",
        "silicon-labs": "Silicon Labs",
        "zephyr-3.6": "Zephyr 3.6",
        "zephyr-4.1": "Zephyr 4.1",
    },
)
"""The age that reads the table rightly, but has no DYNAMIC_UPDATE_SLICE."""
CURRENT = Age(
    date(2025, 11, 10),
    {
        "ambiq": "Ambiq helia-rt",
        "espressif": "esp-tflite-micro 1.3.5",
        "infineon": "Infineon 3.3",
        "zephyr-4.4": "Zephyr 4.4",
    },
)
WITH_ESP_NN = "espressif"
AGES = (OLDEST, OLDER, CURRENT)
AGE_OF = {name: age for age in AGES for name in age.sdks}


def age_of(sdk: object) -> Age:
    """The age of a named SDK, or of the runtime of a date. Raises `InputError` for anything else."""
    if sdk is None:
        return CURRENT
    if isinstance(sdk, str) and sdk in AGE_OF:
        return AGE_OF[sdk]
    try:
        day = date.fromisoformat(str(sdk))
    except ValueError:
        names = ", ".join(sorted(AGE_OF))
        raise InputError(f"must be a date such as 2024-06-30, or one of {names}; not {sdk!r}") from None
    if day < OLDEST.since:
        raise InputError(f"must be {OLDEST.since} or later, since no older runtime is supported")
    return max(age for age in AGES if age.since <= day)


def titles_since(age: Age, *, with_esp_nn: bool) -> list[str]:
    """The SDKs that run a model which is written for that age."""
    named = (sdk for each in AGES if each.since >= age.since for sdk in each.sdks.items())
    return [title for name, title in named if with_esp_nn or name != WITH_ESP_NN]
