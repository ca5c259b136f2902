"""The checker and an independent referee must agree on randomly damaged plans of random instances."""

import json
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import allocator
from allocator.formats.json import json_instance, json_plan
from tests.builders.random_graphs import FAMILIES, random_graph
from tests.oracles.ranges_oracle import random_ranges

REFEREE = Path(__file__).parents[3] / "shared/tools/referee.py"
pytestmark = [
    pytest.mark.skipif(not REFEREE.exists(), reason="the referee is in ../shared, which is absent"),
    pytest.mark.filterwarnings("ignore:.*no exact decimal form"),
]

# One process runs the script once for each line of arguments, which saves starting thousands.
RUN_EACH = """
import sys
script = compile(open(sys.argv[1]).read(), sys.argv[1], "exec")
for line in sys.stdin:
    sys.argv[1:] = line.split()
    try:
        exec(script, {"__name__": "__main__"})
    except SystemExit as stop:
        print(stop.code)
"""
ONLY_A_FIGURE = ("wrong: the pools' sizes", "wrong: cycles are", "wrong: peak is", "wrong: objective is")
MUTANTS = 25


def move(rng, plan, pools):
    buffer, other = rng.choices(plan["buffers"], k=2)
    near = rng.choice([buffer["offset"], other["offset"], other["offset"] + other["size"]])
    buffer["offset"] = near + rng.choice([0, 0, 0, -1, 1, -2, 4, -buffer["size"]])


def change_pool(rng, plan, pools):
    rng.choice(plan["buffers"])["pool"] = rng.choice(pools)


def resize(rng, plan, pools):
    rng.choice(plan["buffers"])["size"] += rng.choice([-1, 1])


def drop_buffer(rng, plan, pools):
    plan["buffers"].remove(rng.choice(plan["buffers"]))


def drop_wait(rng, plan, pools):
    waits = rng.choice([command["waits"] for command in plan["commands"] if command["waits"]] or [[0]])
    waits.remove(rng.choice(waits))


def add_wait(rng, plan, pools):
    rng.choice(plan["commands"])["waits"].append(rng.randrange(len(plan["commands"])))


def rearrange(rng, plan, pools):
    """Moves, drops or repeats a command, and keeps each wait on the command that it meant."""
    commands = plan["commands"]
    order = list(range(len(commands)))
    chosen = order.pop(rng.randrange(len(order)))
    for _ in range(rng.choice([0, 1, 1, 1, 2])):
        order.insert(rng.randint(0, len(order)), chosen)
    plan["commands"] = [
        {**commands[old], "waits": [order.index(w) for w in commands[old]["waits"] if w in order[:new]]}
        for new, old in enumerate(order)
    ]


def use_another_buffer(rng, plan, pools):
    command = rng.choice(plan["commands"])
    owner = command if "copy" in command else rng.choice([command["inputs"], command["outputs"]])
    if owner:
        key = rng.choice(["from", "to"]) if owner is command else rng.randrange(len(owner))
        tensor = next((b["tensor"] for b in plan["buffers"] if b["name"] == owner[key]), None)
        owner[key] = rng.choice([b for b in plan["buffers"] if b["tensor"] == tensor] or plan["buffers"])[
            "name"
        ]


def change_slice(rng, plan, pools):
    copies = [command for command in plan["commands"] if "copy" in command] or [{}]
    rng.choice(copies)["slice"] = sorted(rng.choices(range(9), k=2))


OF_BUFFERS = [move, move, move, move, change_pool, resize, drop_buffer]
OF_COMMANDS = [drop_wait, drop_wait, add_wait, rearrange, rearrange, use_another_buffer, change_slice]


def mutants(instance, plan, rng):
    """Times and live ranges are left out, or nearly every mutant would fail on those alone."""
    yield plan.to_dict()
    for _ in range(MUTANTS):
        document = plan.to_dict()
        for part in [*document["buffers"], *document.get("commands", ())]:
            for key in ("live", "start", "end"):
                part.pop(key, None)
        for _ in range(rng.choice([1, 1, 2])):
            if document["buffers"]:
                mutation = rng.choice(OF_BUFFERS + OF_COMMANDS * bool(document.get("commands")))
                mutation(rng, document, list(instance.pool_named))
        yield document


def as_both_read_it(instance):
    """The referee lets a tensor that no op names be overwritten if its kind is given as `input`."""
    idle = instance.kept if instance.ops is not None else ()
    tensors = [replace(t, kind=None) if t.kind == "input" and t.name in idle else t for t in instance.tensors]
    return json_instance.parse(json_instance.render(replace(instance, tensors=tensors)))


def our_verdict(instance, document):
    plan = json_plan.from_document(document)
    bare = allocator.Plan(status="feasible", buffers=plan.buffers, commands=plan.commands)
    for verdict, attempt in (("unsafe", bare), ("misreported", plan)):
        try:
            allocator.check(instance, attempt)
        except allocator.InvalidPlanError as error:
            return verdict, str(error)
    return "valid", ""


@pytest.mark.parametrize("family", ["ranges", *FAMILIES])
def test_they_agree(family, tmp_path):
    cases = []
    for seed in range(24 if family == "ranges" else 10):
        made = (
            random_ranges(seed, 8) if family == "ranges" else random_graph(seed, family, [None, 8][seed % 2])
        )
        instance = as_both_read_it(made)
        plan = allocator.solve(instance, time_limit=0.03, reproducible=True)
        (tmp_path / f"{seed}.json").write_text(json_instance.render(instance))
        for index, document in enumerate(mutants(instance, plan, random.Random(seed)) if plan.found else ()):
            (tmp_path / f"{seed}-{index}.json").write_text(json.dumps(document))
            cases.append((f"{seed}.json {seed}-{index}.json", *our_verdict(instance, document)))
    lines = "\n".join(files for files, _, _ in cases)
    command = [sys.executable, "-c", RUN_EACH, REFEREE]
    answers = subprocess.run(command, input=lines, cwd=tmp_path, capture_output=True, text=True, check=True)
    for (files, ours, why), answer in zip(cases, answers.stdout.splitlines(), strict=True):
        theirs = "valid" if answer.startswith("valid") else "unsafe"
        assert ours == ("misreported" if answer.startswith(ONLY_A_FIGURE) else theirs), (files, why, answer)
    verdicts = Counter(verdict for _, verdict, _ in cases)
    assert min(verdicts["valid"], verdicts["unsafe"]) >= 10, verdicts
