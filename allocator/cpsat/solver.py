"""Runs a CP-SAT model under a deadline, and states its objective in safe integers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import floor, gcd, lcm
from threading import Lock
from typing import NamedTuple, TypeAlias

from ortools.sat.python import cp_model

from allocator.base.budget import Budget
from allocator.base.threads import run_in_threads
from allocator.cpsat.large_numbers import LARGEST_SAFE, largest_number, without_large_coefficients

Values: TypeAlias = cp_model.CpSolverSolutionCallback
"""A solution, to read with `value` and `boolean_value`."""

_LARGEST_OBJECTIVE = 2**60
_SECONDS_PER_WORK_UNIT = 15.0
"""What a unit of CP-SAT's deterministic time takes on these models."""


class TooLargeError(Exception):
    """A model cannot be built, since its numbers would overflow."""


class OutOfTimeError(Exception):
    """The deadline passed while a model was being built."""


class Term(NamedTuple):
    """`weight * variable`, for a variable in [0, `most`] and a weight that is not negative."""

    weight: Fraction | int
    variable: cp_model.IntVar
    most: int


class Sum:
    """A weighted sum as `constant + unit * expression`, with whole coefficients that fit 64 bits.

    If the exact ones do not fit they are rounded down, so a bound on the expression is still a
    bound on the sum, though it may no longer be reached.
    """

    def __init__(self, terms: Sequence[Term], constant: Fraction | int = 0) -> None:
        terms = [term for term in terms if term.weight and term.most]
        weights = [Fraction(term.weight) for term in terms]
        exact = Fraction(gcd(*(w.numerator for w in weights)) or 1, lcm(*(w.denominator for w in weights)))
        most = sum((w * term.most for w, term in zip(weights, terms, strict=True)), Fraction(0))
        self.unit = max(exact, most / _LARGEST_OBJECTIVE)
        self.exact = self.unit == exact
        self.most = floor(most / self.unit)
        self.constant = Fraction(constant)
        self.expression = cp_model.LinearExpr.weighted_sum(
            [term.variable for term in terms], [floor(weight / self.unit) for weight in weights]
        )

    def value(self, expression: int) -> Fraction:
        return self.constant + self.unit * expression

    def at_most(self, value: Fraction) -> int:
        """The largest that the expression can be while the sum is at most `value`."""
        return max(-1, min(floor((value - self.constant) / self.unit), _LARGEST_OBJECTIVE))


@dataclass(frozen=True)
class Outcome:
    """What was proved about the model that was run, which need not be the whole instance."""

    bound: Fraction = Fraction(0)
    optimal: bool = False
    infeasible: bool = False


def minimise(
    model: cp_model.CpModel,
    objective: Sum,
    budget: Budget,
    on_solution: Callable[[Values], object],
    on_bound: Callable[[Fraction], object] | None = None,
    parameters: Mapping[str, object] | None = None,
) -> Outcome:
    """Searches until the deadline. The callbacks run in other threads, and never after the return."""
    if budget.deadline.expired:
        return Outcome()
    model.minimize(objective.expression)
    if fault := model.validate():
        if "overflow" in fault or "domain" in fault:
            return Outcome()  # Its numbers are too large, so nothing is proved.
        raise AssertionError(f"invalid CP-SAT model: {fault}")
    solver = _configured(budget, parameters or {})
    if (largest := max(objective.most, largest_number(model))) > LARGEST_SAFE:
        model, solver.parameters.cp_model_presolve = without_large_coefficients(model, largest), False
        # The newer propagator can follow a cycle one unit at a time, until memory runs out.
        solver.parameters.new_linear_propagation = False
        if model.validate():
            return Outcome()
    return _Search(solver, model, objective, on_solution, on_bound).run(budget)


def _configured(budget: Budget, parameters: Mapping[str, object]) -> cp_model.CpSolver:
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = budget.workers
    solver.parameters.random_seed = budget.seed % 2**31
    solver.parameters.catch_sigint_signal = False  # Its handler would outlive the call.
    solver.parameters.absolute_gap_limit = 0  # The gap is a float, which is coarse above 2^53.
    # In 9.15, presolve's dual reductions can cut off the optimum of a model with `no_overlap_2d`.
    solver.parameters.keep_all_feasible_solutions_in_presolve = True
    if budget.deadline.reproducible:
        solver.parameters.max_deterministic_time = budget.deadline.remaining / _SECONDS_PER_WORK_UNIT
    else:
        solver.parameters.max_time_in_seconds = budget.deadline.remaining
    for name, value in parameters.items():
        if isinstance(value, list):
            getattr(solver.parameters, name).extend(value)
        else:
            setattr(solver.parameters, name, value)
    return solver


class _Search(cp_model.CpSolverSolutionCallback):
    """One run, in a thread of its own, so that the caller stays awake to Ctrl-C and the deadline."""

    def __init__(
        self,
        solver: cp_model.CpSolver,
        model: cp_model.CpModel,
        objective: Sum,
        on_solution: Callable[[Values], object],
        on_bound: Callable[[Fraction], object] | None,
    ) -> None:
        super().__init__()
        self._solver, self._model, self._objective = solver, model, objective
        self._on_solution, self._on_bound = on_solution, on_bound
        self._status: cp_model.CpSolverStatus | None = None
        self._bound = Fraction(0)
        self._error: BaseException | None = None
        self._lock = Lock()
        self._should_stop: Callable[[], bool] = lambda: False

    def run(self, budget: Budget) -> Outcome:
        deadline = budget.deadline
        self._should_stop = lambda: deadline.expired
        self._solver.best_bound_callback = self._report_bound
        # A reproducible run may stop only in its own thread, at a point that does not vary.
        run_in_threads(
            [self._solve], self._solver.stop_search, lambda: not deadline.reproducible and deadline.expired
        )
        if self._error:
            raise self._error
        if self._status is None:
            return Outcome()
        deadline.spend(self._solver.deterministic_time * _SECONDS_PER_WORK_UNIT)
        return self._outcome()

    def on_solution_callback(self) -> None:
        self._call(lambda: self._on_solution(self))

    def _report_bound(self, bound: float) -> None:
        rounding = floor(abs(bound)) >> 48  # It has been through floats.
        self._bound = max(self._bound, self._objective.value(floor(bound) - rounding))
        if on_bound := self._on_bound:
            self._call(lambda: on_bound(self._bound))

    def _call(self, callback: Callable[[], object]) -> None:
        with self._lock:
            try:
                if not self._error:
                    callback()
            except BaseException as error:  # It cannot pass through CP-SAT, so `run` raises it.
                self._error = error
            if self._error or self._should_stop():
                self._solver.stop_search()

    def _solve(self) -> None:
        self._status = self._solver.solve(self._model, self)

    def _outcome(self) -> Outcome:
        if self._status == cp_model.MODEL_INVALID:
            raise AssertionError(f"CP-SAT refused a model: {self._solver.solution_info()}")
        if self._status == cp_model.INFEASIBLE:
            return Outcome(infeasible=True)
        if self._status == cp_model.OPTIMAL:
            return Outcome(
                self._objective.value(self._solver.value(self._objective.expression)), optimal=True
            )
        return Outcome(self._bound)
