"""Runs a CP-SAT model under a deadline."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from math import floor
from threading import Lock
from typing import NamedTuple

from ortools.sat.python import cp_model

from allocator.base.budget import Budget
from allocator.base.threads import run_in_threads
from allocator.base.timings import Seconds
from allocator.cpsat.large_numbers import LARGEST_SAFE, largest_number, without_large_coefficients
from allocator.cpsat.model import HintedModel, Sum, Values

METHOD = "CP-SAT"


class Outcome(NamedTuple):
    """What was found and proved about the model that was run, which need not be the whole instance."""

    bound: Fraction = Fraction(0)
    best: Values | None = None
    optimal: bool = False
    infeasible: bool = False


class Search(cp_model.CpSolverSolutionCallback):
    """Minimises a sum. The callbacks run in other threads, and never after `run` has returned."""

    def __init__(
        self,
        model: HintedModel,
        objective: Sum,
        on_solution: Callable[[Values], object] | None = None,
        on_bound: Callable[[Fraction], object] | None = None,
    ) -> None:
        super().__init__()
        self._model, self._objective = model, objective
        self._on_solution, self._on_bound = on_solution, on_bound
        self._solver, self._lock = cp_model.CpSolver(), Lock()
        self._error: BaseException | None = None
        self._bound = Fraction(0)
        model.minimize(objective.expression)

    def run(
        self,
        budget: Budget,
        parameters: Mapping[str, object] | None = None,
        restricted: cp_model.CpModel | None = None,
    ) -> Outcome:
        """Solves the model, or a `restricted` copy of it."""
        deadline, solver, statuses = budget.deadline, self._solver, list[cp_model.CpSolverStatus]()
        self._deadline = deadline
        if deadline.expired:
            return Outcome()
        model = self._configure(restricted or self._model, budget, parameters or {})
        if not model:
            return Outcome()
        solver.best_bound_callback = self._report_bound
        # In its own thread, so that this one gets Ctrl-C. A reproducible run may stop only itself.
        run_in_threads(
            [lambda: statuses.append(solver.solve(model, self))],
            solver.stop_search,
            lambda: not deadline.reproducible and deadline.expired,
        )
        if self._error:
            raise self._error
        if not statuses:
            return Outcome()
        deadline.spend(Seconds.CPSAT_CALL + solver.deterministic_time * Seconds.CPSAT_WORK_UNIT)
        if statuses[0] == cp_model.MODEL_INVALID:
            raise AssertionError(f"CP-SAT refused a model: {solver.solution_info()}")
        if statuses[0] not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return Outcome(self._bound, infeasible=statuses[0] == cp_model.INFEASIBLE)
        best, optimal = Values(self._model, solver.response_proto.solution), statuses[0] == cp_model.OPTIMAL
        bound = self._objective.value(best[self._objective.expression]) if optimal else self._bound
        return Outcome(bound, best, optimal)

    def _configure(
        self, model: cp_model.CpModel, budget: Budget, more: Mapping[str, object]
    ) -> cp_model.CpModel | None:
        """Returns the model to run, or `None` if its numbers are too large for that."""
        parameters = self._solver.parameters
        parameters.num_workers, parameters.random_seed = budget.workers, budget.seed % 2**31
        parameters.catch_sigint_signal = False  # Its handler would outlive the call.
        parameters.absolute_gap_limit = 0  # The gap is a float, which is coarse above 2^53.
        # In 9.15, presolve's dual reductions can cut off the optimum of a model with `no_overlap_2d`.
        parameters.keep_all_feasible_solutions_in_presolve = True
        for name, value in more.items():
            if isinstance(value, list):
                getattr(parameters, name).extend(value)
            else:
                setattr(parameters, name, value)
        if (
            not model.validate()
            and (largest := max(self._objective.most, largest_number(model))) > LARGEST_SAFE
        ):
            model, parameters.cp_model_presolve = without_large_coefficients(model, largest), False
            # The newer propagator can follow a cycle one unit at a time, until memory runs out.
            parameters.new_linear_propagation = False
        if (fault := model.validate()) and "overflow" not in fault and "domain" not in fault:
            raise AssertionError(f"invalid CP-SAT model: {fault}")
        if budget.deadline.reproducible:
            parameters.max_deterministic_time = budget.deadline.remaining / Seconds.CPSAT_WORK_UNIT
        else:
            parameters.max_time_in_seconds = budget.deadline.remaining
        return None if fault else model

    def on_solution_callback(self) -> None:
        self._call(
            lambda: self._on_solution and self._on_solution(Values(self._model, self.response_proto.solution))
        )

    def _report_bound(self, bound: float) -> None:
        rounding = floor(abs(bound)) >> 48  # It has been through floats.
        self._bound = max(self._bound, self._objective.value(floor(bound) - rounding))
        self._call(lambda: self._on_bound and self._on_bound(self._bound))

    def _call(self, callback: Callable[[], object]) -> None:
        with self._lock:
            try:
                if not self._error:
                    callback()
            except BaseException as error:  # It cannot pass through CP-SAT, so `run` raises it.
                self._error = error
            if self._error or self._deadline.expired:
                self._solver.stop_search()
