"""Runs a function in a fresh process, where it can be killed and its memory is its own."""

import multiprocessing
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def isolated(call: Callable[[], T], seconds: float) -> T | None:
    """`None` if it has not returned after `seconds`."""
    with multiprocessing.get_context("spawn").Pool(1) as process:
        try:
            return process.apply_async(call).get(seconds)
        except multiprocessing.TimeoutError:
            return None
