"""The methods for a graph whose tasks may run again."""

from allocator.base.budget import Budget
from allocator.portfolio.graph_state import GraphState
from allocator.portfolio.transforming import Variant
from allocator.transforms.recomputation import Unrolled

METHOD = "recomputation"


def solve_without_repeats(state: GraphState, budget: Budget) -> None:
    """Solves the graph as if no task could run again."""
    Variant(state, Unrolled(state.tables)).solve(budget)


def solve_with_repeats(state: GraphState, budget: Budget) -> None:
    solve_without_repeats(state, budget)
