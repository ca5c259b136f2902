"""The colours of every picture."""

INKS = {
    "paper": ("#ffffff", "#14181f"),
    "panel": ("#f5f7fa", "#1d232d"),
    "grid": ("#dde2ea", "#313a48"),
    "ink": ("#1b2430", "#e6eaf0"),
    "faint": ("#5f6b7c", "#9aa6b6"),
    "capacity": ("#cf2f35", "#ff7b72"),
    "bound": ("#12855a", "#4fd19b"),
    "tie": ("#8a4500", "#b35f0b"),
}
"""The colours of lines, text and backgrounds, each on a light page and on a dark one."""

OVERLAP_OPACITY = 0.45
LABEL = "#16202c"
"""The colour of text on a fill. Fills are the same on both kinds of page."""

FILLS = {
    "tensor": ("#8db8f0", "#aecdf7", "#76a7e8", "#9dc1ee"),
    "input or output": ("#74cdb4", "#9adcc9"),
    "constant": ("#b3bccb", "#cbd2de"),
    "state": ("#e3a3cf", "#edc0e0"),
    "copy": ("#b7a1f0", "#cdbef6"),
    "single buffer": ("#b9d47c", "#cfe3a3"),
    "double buffer": ("#f59e42", "#fbcd96", "#ecc033", "#f7e299"),
    "ring": ("#62c7dc", "#94dbe9", "#4db6d0"),
    "at fault": ("#f4877f", "#f8aca6"),
    "shared bytes": ("#56688a",),
    "op": ("#93a5c0", "#b0bfd5"),
    "stripe": ("#7fb5ac", "#b5d8d1", "#98b9d6", "#cfe0ea"),
    "run again": ("#e58ad6", "#f2b8e8"),
    "stall": ("#ec5f59",),
}
"""The shades of each role, which neighbours take in turn. A double buffer's come in pairs."""

SERIES = ("#2f74d0", "#e07b1a", "#1d9a6c", "#cf4a8c", "#8662d6", "#a38a12", "#1d9cb4", "#d64541", "#7d8896")
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', Helvetica, Arial, sans-serif"


def shade(role: str, turn: int) -> str:
    return FILLS[role][turn % len(FILLS[role])]
