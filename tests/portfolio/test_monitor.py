"""What a search tells its caller, and when it stops early. Time here is counted work."""

import json
import logging

import pytest

import allocator
from allocator import api
from allocator.base.budget import WorkClock
from allocator.cli import main
from instances import generators

HARD = generators.flash_attention(16)


@pytest.fixture
def work(monkeypatch):
    """The seconds of work that a reproducible solve does."""

    def measured(**options):
        spent, spend = [], WorkClock.spend
        with monkeypatch.context() as patch:
            patch.setattr(WorkClock, "spend", lambda clock, s: spent.append(s) or spend(clock, s))
            return allocator.solve(HARD, reproducible=True, **options), sum(spent)

    return measured


def test_it_stops_at_a_gap(work):
    plan, spent = work(time_limit=1000, gap=0.2)
    assert plan.status == "feasible" and plan.gap <= 0.2 and spent < 10


def test_it_stops_when_nothing_improves(work):
    plan, spent = work(time_limit=1000, patience=0.05)
    assert plan.status == "feasible" and 0.05 <= spent < 10


def test_a_plan_says_how_it_was_found(tmp_path):
    plan = allocator.solve(HARD, time_limit=0.3)
    assert plan.seconds > 0 and plan.found_by and plan.bound_by
    allocator.save(tmp_path / "plan.json", HARD, plan)
    read = allocator.load_plan(tmp_path / "plan.json")
    assert (read.seconds, read.found_by, read.bound_by) == (plan.seconds, plan.found_by, plan.bound_by)
    assert "seconds" not in allocator.solve(HARD, time_limit=0.1, reproducible=True).to_dict()


def test_the_search_is_logged(caplog):
    with caplog.at_level(logging.INFO, "allocator"):
        plan = allocator.solve(HARD, time_limit=0.3, reproducible=True)
    assert len(caplog.messages) > 2 and f"objective {plan.objective:,}" in caplog.messages[-1]


@pytest.mark.parametrize(
    ("flags", "gap", "patient"),
    [("", 0, True), ("--time-limit 10 --gap 2%", 0.02, False), ("--timeout 9 --patience 1", 0, True)],
)
def test_the_command_waits_for_nothing_only_if_it_is_told_to(
    flags, gap, patient, tmp_path, monkeypatch, capsys
):
    calls, solve, file = [], api.solve, tmp_path / "in.json"
    monkeypatch.setattr(
        api, "solve", lambda instance, **given: calls.append(given) or solve(instance, **given)
    )
    file.write_text(json.dumps({"tensors": [{"name": "a", "size": 4, "live": [0, 1]}]}))
    assert main(["solve", str(file), "--verbose", *flags.split()]) == 0
    assert (calls[0]["gap"], calls[0]["patience"] is not None) == (gap, patient)
    printed = capsys.readouterr()
    assert "objective 4  bound 4" in printed.err and "plan by" in printed.out
    assert not logging.getLogger("allocator").handlers
