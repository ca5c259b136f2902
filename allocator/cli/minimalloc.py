"""MiniMalloc's own flags, so that its users need change only the program's name."""

import re
from argparse import ArgumentParser
from collections.abc import Sequence

_SWITCH = re.compile(r"--?(no)?(validate|minimize_capacity)(?:=(.*))?")
_TUNING = re.compile(
    r"--?(no)?(canonical_only|section_inference|dynamic_ordering|check_dominance|unallocated_floor"
    r"|static_preordering|dynamic_decomposition|monotonic_floor|hatless_pruning|preordering_heuristics)(=.*)?"
)
_ONE_DASH = re.compile(r"-(capacity|input|output|timeout)(=.*)?")


def declare(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "as MiniMalloc", "--output and --timeout work too; the flags that tune its search are ignored."
    )
    group.add_argument(
        "--input", metavar="FILE", help="as FILE, but with a --capacity, stop at the first fit"
    )
    group.add_argument("--minimize_capacity", action="store_true", help="do not stop at the first fit")
    group.add_argument("--validate", action="store_true", help="say that the plan was checked, as all are")


def respelled(words: Sequence[str]) -> list[str]:
    """Abseil also takes one dash, `--noflag` and `--flag=false`, none of which `argparse` can."""
    kept = []
    for word in words:
        if switch := _SWITCH.fullmatch(word):
            if not switch[1] and (switch[3] or "true").lower() not in ("false", "f", "no", "n", "0"):
                kept.append(f"--{switch[2]}")
        elif not _TUNING.fullmatch(word):
            kept.append(f"-{word}" if _ONE_DASH.fullmatch(word) else word)
    return kept
