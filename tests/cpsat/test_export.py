"""The exported model, read and solved by OR-Tools alone, has the instance's optimum."""

from pathlib import Path

import pytest
from ortools.sat.python import cp_model

import allocator
from allocator.cli import main

INSTANCES = Path(__file__).parents[2] / "instances"


@pytest.mark.parametrize("name", ["double_buffer", "in_place", "spill", "two_pools", "gaps", "does_not_fit"])
def test_its_optimum(name, tmp_path):
    file, output = INSTANCES / f"{name}.json", tmp_path / "model.pbtxt"
    assert main(["convert", str(file), "-o", str(output)]) == 0
    model, solver = cp_model.CpModel(), cp_model.CpSolver()
    assert model.proto.parse_text_format(output.read_text())
    solver.parameters.num_workers, solver.parameters.keep_all_feasible_solutions_in_presolve = 1, True
    status, plan = solver.solve(model), allocator.solve(allocator.load(file), time_limit=60)
    assert solver.status_name(status).lower() == plan.status
    assert not plan.found or solver.objective_value == pytest.approx(plan.objective)
