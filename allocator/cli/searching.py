"""The flags of every command that searches, and what is left of their time limit."""

import time
from argparse import Action, ArgumentParser, Namespace, _ArgumentGroup
from typing import get_args

from allocator import portfolio
from allocator.cli import values
from allocator.problem.objective import ObjectiveName
from allocator.problem.plan import Plan


class _GivenLimit(Action):
    def __call__(self, parser: ArgumentParser, options: Namespace, value: object, _: object = None) -> None:
        options.time_limit, options.limit_given = value, True


def declare(parser: ArgumentParser, covering: str) -> _ArgumentGroup:
    parser.set_defaults(limit_given=False)
    group = parser.add_argument_group("the search")
    group.add_argument(
        "--time-limit",
        "--timeout",
        type=values.seconds,
        action=_GivenLimit,
        default=10.0,
        metavar="S",
        help=f"the time for {covering}, such as 2.5, 500ms, 1m30s or inf (default: 10 seconds)",
    )
    group.add_argument(
        "--workers", type=values.count(1, 1024), metavar="N", help="threads (default: one a core, up to 8)"
    )
    group.add_argument(
        "--seed",
        type=values.count(0, 2**63),
        default=0,
        metavar="N",
        help="seeds the random choices (default: 0)",
    )
    return group


def declare_objective(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--objective",
        choices=get_args(ObjectiveName),
        help="peak and cycles each break ties by the other; fit stops at the first plan within the "
        "capacities (default: weighted, by the instance's weights)",
    )


def seconds_left(options: Namespace, kept_back: float, *, reproducible: bool = False) -> float:
    """The time for the search. If that is reproducible, it must not depend on the time for loading."""
    spent = 0.0 if reproducible else time.monotonic() - options.started
    return max(float(options.time_limit - spent - kept_back), 0.0)


def slow_loading(options: Namespace) -> list[str]:
    """A note, if half of the time limit has gone before the search starts."""
    spent, limit = time.monotonic() - options.started, options.time_limit
    if not 0 < limit < 2 * spent:
        return []
    left = f"less than {limit - spent:.2g} s" if spent < limit else "no time"
    return [
        f"Starting and loading took {spent:.2f} s, which left {left} of the {limit:g} s limit for the "
        "search. A larger --time-limit gives it more."
    ]


def stop_if_interrupted(plan: Plan) -> None:
    """Raises Ctrl-C again if it came before a first plan, so that no earlier result is replaced."""
    if plan.status == "unknown" and plan.reason == portfolio.INTERRUPTED:
        raise KeyboardInterrupt
