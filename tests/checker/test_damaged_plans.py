"""Whatever the checker passes among randomly damaged plans must give the right bytes when it is run."""

import random
from collections import Counter
from itertools import combinations

import pytest

import allocator
from allocator.formats.json import json_plan
from tests.builders.random_graphs import FAMILIES, random_graph
from tests.builders.random_networks import CHIPS, Network
from tests.oracles.array_machine import ArrayMachine, whole_results
from tests.oracles.byte_machine import Machine, expected_results
from tests.oracles.ranges_oracle import clashing_distances, random_ranges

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


def change_ring(rng, plan, pools):
    for buffer in rng.sample(plan["buffers"], len(plan["buffers"])):
        if rows := buffer.get("ring"):
            buffer["ring"] += rng.choice([-1, -1, 1])
            buffer["size"] = buffer["size"] // rows * buffer["ring"]
            return


def change_stripe(rng, plan, pools):
    """Moves the edge between two stripes of an op."""
    stripes = [command for command in plan["commands"] if command.get("rows")]
    for chosen in rng.sample(stripes, min(len(stripes), 1)):
        edge, step = chosen["rows"][0], rng.choice([-1, 1])
        for command in (each for each in stripes if each["op"] == chosen["op"]):
            command["rows"] = [row + step * (row == edge) for row in command["rows"]]


OF_ROWS = [change_ring, change_ring, change_ring, change_stripe]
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
                others = OF_COMMANDS * bool(document.get("commands")) + OF_ROWS * instance.has_windows
                mutation = rng.choice(OF_BUFFERS + others)
                mutation(rng, document, list(instance.pool_named))
        yield document


def passed(instance, document):
    """The plan without its figures, which the damage may have changed, or `None` if it is refused."""
    try:
        plan = json_plan.from_document(document)
        allocator.check(
            instance, allocator.Plan(status="feasible", buffers=plan.buffers, commands=plan.commands)
        )
    except (allocator.InputError, allocator.InvalidPlanError):
        return None
    ends = {pool: [b.offset + b.size for b in plan.buffers if b.pool == pool] for pool in instance.pool_named}
    pools = {pool: max(each, default=0) for pool, each in ends.items()}
    return allocator.Plan(status="feasible", pools=pools, buffers=plan.buffers, commands=plan.commands)


def damaged(instance, seed, time_limit=0.03):
    plan = allocator.solve(instance, time_limit=time_limit, reproducible=True)
    return mutants(instance, plan, random.Random(seed)) if plan.found else ()


@pytest.mark.parametrize("family", FAMILIES)
def test_graphs(family):
    verdicts = Counter()
    for seed in range(10):
        instance = random_graph(seed, family, [None, 8][seed % 2])
        for document in damaged(instance, seed):
            plan = passed(instance, document)
            verdicts[plan is None] += 1
            for timing in range(3 if plan else 0):
                assert Machine(instance, plan).results(timing) == expected_results(instance), (seed, document)
    assert min(verdicts[True], verdicts[False]) >= 10, verdicts


@pytest.mark.parametrize("chip", CHIPS)
def test_stripes_rings_and_views(chip):
    verdicts = Counter()
    for seed in range(8):
        network = Network(seed, chip)
        for document in damaged(network.instance, seed, time_limit=0.2):
            plan = passed(network.instance, document)
            verdicts[plan is None] += 1
            for timing in range(2 if plan else 0):
                assert ArrayMachine(network, plan).results(timing) == whole_results(network), (seed, document)
    assert min(verdicts[True], verdicts[False]) >= 10, verdicts


def test_live_ranges():
    verdicts = Counter()
    for seed in range(24):
        instance = random_ranges(seed, 8)
        for document in damaged(instance, seed):
            plan = passed(instance, document)
            verdicts[plan is None] += 1
            for one, other in combinations([b for b in plan.buffers if b.size] if plan else (), 2):
                tensors = (instance.tensor_named[buffer.tensor] for buffer in (one, other))
                clash = other.offset - one.offset in clashing_distances(*tensors)
                assert not (clash and one.pool == other.pool), (seed, document)
    assert min(verdicts[True], verdicts[False]) >= 10, verdicts
