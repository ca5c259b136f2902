"""Keeps CP-SAT's proofs true on models with large numbers.

OR-Tools 9.15 proves false optima and false infeasibility once a coefficient times a domain passes 2^63,
as odd sizes of a few GB do. Its presolve makes such coefficients from any two large domains.
"""

from typing import Any

from ortools.sat.python import cp_model

LARGEST_SAFE = 2**30
"""The largest number that is safe. The product of two such leaves a margin of eight."""


def largest_number(model: cp_model.CpModel) -> int:
    return max((abs(end) for variable in model.proto.variables for end in variable.domain), default=0)


def without_large_coefficients(model: cp_model.CpModel, largest: int) -> cp_model.CpModel:
    """A copy in which each large multiple of a variable is a new variable, defined by an equation.

    Without presolve, that is the one form of them that agrees with brute force.
    """
    copy, multiples = model.clone(), dict[tuple[int, int], int]()

    def multiple(index: int, factor: int) -> int:
        if (index, factor) not in multiples:
            variable = copy.get_int_var_from_proto_index(index)
            domain = list(copy.proto.variables[index].domain)
            product = copy.new_int_var(factor * domain[0], factor * domain[-1], "")
            copy.add(product == factor * variable)
            multiples[index, factor] = product.index
        return multiples[index, factor]

    for position in range(len(model.proto.constraints)):
        for terms in _linear_parts(copy.proto.constraints[position]):
            for at, (index, factor) in enumerate(zip(list(terms.vars), list(terms.coeffs), strict=True)):
                if abs(factor) > max(LARGEST_SAFE**2 // largest, 1):
                    terms.vars[at], terms.coeffs[at] = multiple(index, abs(factor)), factor // abs(factor)
    return copy


def _linear_parts(constraint: Any) -> list[Any]:
    if constraint.has_interval():
        return [constraint.interval.start, constraint.interval.size, constraint.interval.end]
    if constraint.has_lin_max():
        return list(constraint.lin_max.exprs)
    return [constraint.linear] if constraint.has_linear() else []
