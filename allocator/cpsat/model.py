"""A CP-SAT model whose hints are always complete, and its objective in safe integers."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from math import floor, gcd, lcm
from typing import NamedTuple, TypeAlias

from ortools.sat.python import cp_model
from ortools.sat.python.cp_model import IntVar
from ortools.sat.python.cp_model_helper import FlatIntExpr

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.cpsat import NotBuiltError

LARGEST = 2**60
"""The limit on sums and areas, since CP-SAT refuses those that could pass 64 bits."""

Expression: TypeAlias = cp_model.LinearExpr | int
Rule: TypeAlias = "Callable[[Values], int]"
"""A function that gives a variable's value from those of others."""


class HintedModel(cp_model.CpModel):
    """A model whose variables follow by a rule, or are decisions that a hint sets or leaves lowest."""

    def __init__(self, deadline: Deadline) -> None:
        super().__init__()
        self.deadline = deadline
        self.new_constant(1)  # OR-Tools would add it unseen, for the literal that is always true.
        self.defaults = [1]
        self.rules: dict[int, Rule] = {}

    def integer(self, low: int, high: int, name: str = "", rule: "Rule | None" = None) -> IntVar:
        if not len(self.defaults) % 64:
            self.tick(64)
        if high > LARGEST:
            raise NotBuiltError
        variable = self.new_int_var(low, high, name)
        self.defaults.append(low)
        if rule:
            self.rules[variable.index] = rule
        return variable

    def boolean(self, name: str = "", rule: "Rule | None" = None) -> IntVar:
        return self.integer(0, 1, name, rule)

    def define(self, variable: IntVar, expression: Expression) -> None:
        self.add(variable == expression)
        self.rules[variable.index] = lambda values: values[expression]

    def tick(self, variables: float) -> None:
        """Reports some building, and ends it if time is up."""
        self.deadline.spend(variables * Seconds.CPSAT_VARIABLE)
        if self.deadline.expired:
            raise NotBuiltError

    def add_any(self, slacks: Sequence[Expression], when: Sequence[IntVar]) -> None:
        """Requires at least one of the slacks not to be negative, `when` all those literals hold."""

        def holds(slack: Expression) -> IntVar:
            return self.boolean(rule=lambda values: values[slack] >= 0)

        literals: list[cp_model.LiteralT]
        if len(slacks) == 2:
            first = holds(slacks[0])
            literals = [first, ~first]
        else:
            literals = [holds(slack) for slack in slacks]
            self.add_bool_or(literals).only_enforce_if(when)
        for slack, literal in zip(slacks, literals, strict=True):
            self.add(slack >= 0).only_enforce_if([literal, *when])

    def set_hint(self, values: Sequence[int]) -> None:
        self.proto.clear_solution_hint()  # A variable hinted twice makes the model invalid.
        self.proto.solution_hint.vars.extend(range(len(values)))
        self.proto.solution_hint.values.extend(values)


class Values:
    """A value for every variable of a model: a solution, or a hint that is being written."""

    def __init__(self, model: HintedModel, known: Iterable[int] = ()) -> None:
        self._model, self._known = model, dict(zip(range(len(model.defaults)), known, strict=False))

    def __setitem__(self, variable: Expression, value: int) -> None:
        assert isinstance(variable, IntVar)
        self._known[variable.index] = int(value)

    def __getitem__(self, expression: Expression) -> int:
        if isinstance(expression, IntVar):
            return self._value(expression.index)
        if not isinstance(expression, cp_model.LinearExpr):
            return int(expression)
        flat = FlatIntExpr(expression)
        return flat.offset + sum(
            c * self._value(v.index) for v, c in zip(flat.vars, flat.coeffs, strict=True)
        )

    def all(self) -> list[int]:
        return list(map(self._value, range(len(self._model.defaults))))

    def _value(self, index: int) -> int:
        if index not in self._known:
            rule = self._model.rules.get(index)
            self._known[index] = int(rule(self)) if rule else self._model.defaults[index]
        return self._known[index]


class Term(NamedTuple):
    """`weight * variable`, for a variable in [0, `most`] and a weight that is not negative."""

    weight: Fraction | int
    variable: Expression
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
        self.unit = max(exact, most / LARGEST)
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
        return max(-1, min(floor((value - self.constant) / self.unit), LARGEST))
