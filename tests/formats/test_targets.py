"""Built-in hardware models, and users' own."""

import json
from copy import deepcopy
from importlib.resources import files
from random import Random

import pytest

from allocator import solve
from allocator.base.errors import InputError
from allocator.formats.targets import apply, built_in, load_target
from allocator.formats.targets.model_file import VARIANT_LISTS
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.workload import Tensor

SHIPPED = {
    f.name: json.loads(f.read_text()) for f in files("allocator.models").iterdir() if ".json" in f.name
}
BOARD = {
    "version": 1,
    "clock_hz": 1e8,
    "capacity_pool": "ram",
    "pools": [{"name": "ram", "capacity": "64KiB", "read_bandwidth": 4}, {"name": "rom", "kind": "constant"}],
    "paths": [{"from": "rom", "to": "ram"}],
    "engines": [{"name": "dsp", "macs_per_cycle": 2.5}],
    "memory_modes": [{"name": "all"}, {"name": "half", "pools": [{"name": "ram", "capacity": "32K"}]}],
}


@pytest.fixture
def saved(tmp_path):
    def save(document):
        (tmp_path / "board.JSON").write_text(json.dumps(document))
        return tmp_path / "board.JSON"

    return save


def unsourced(part, meta=None):
    """The figures that have no source and are not marked as assumed. A variant's `meta` covers its parts."""
    meta = part.get("meta") or meta or {}
    figures = {key for key, value in part.items() if isinstance(value, int | float)} - {"version", "weight"}
    found = [] if meta.get("source") else sorted(figures - set(meta.get("assumed", ())))
    for key in ("pools", "paths", "engines", *VARIANT_LISTS):
        for inner in part.get(key, ()):
            found += unsourced(inner, None if "version" in part else meta)
    return found


@pytest.mark.parametrize("file", sorted(SHIPPED))
def test_each_figure_has_a_source_or_is_marked_as_assumed(file):
    assert unsourced(SHIPPED[file]) == []
    pools = [*SHIPPED[file]["pools"], {"name": "extra", "burst": 4}]
    assert unsourced({**SHIPPED[file], "pools": pools}) == ["burst"]


@pytest.mark.parametrize("name", ["ascend-a2", "ascend-a5"])
@pytest.mark.parametrize(("pool", "step"), [("l0a", 512), ("l0b", 512), ("l0c", 64), ("l1", 32), ("ub", 32)])
def test_ascend_buffers_lie_where_its_instructions_can_reach_them(name, pool, step):
    tensors = [Tensor(each, 8, home=pool, live=(0, 1)) for each in "abc"]
    plan = solve(Instance(pools=load_target(name).pools, tensors=tensors))
    assert sorted(buffer.offset for buffer in plan.buffers) == [0, step, 2 * step]


def test_every_configuration_loads():
    names = []
    for model in SHIPPED.values():
        for chip in model.get("accelerators", [model]):
            names.append(chip["name"])
            for system in model.get("system_configs", [{}]):
                for mode in {**model, **system}.get("memory_modes", [{}]):
                    target = load_target(
                        chip["name"], system_config=system.get("name"), memory_mode=mode.get("name")
                    )
                    assert target.name == chip["name"]
                    assert target.capacity_pool
    assert sorted(names) == sorted(target.name for target in built_in())
    assert {"ethos-u55-128", "ethos-u65-512", "ethos-u85-2048", "cortex-m7", "esp32-s3"} < set(names)


def test_only_a5_has_direct_paths():
    a2, a5 = (
        {(p.source, p.destination) for p in load_target(f"Ascend-{chip}").paths} for chip in ("A2", "A5")
    )
    assert a5 - a2 == {("l0c", "ub"), ("ub", "l1"), ("l1", "ub")}
    assert a2 < a5


def test_a5_moves_from_cube_to_vector_faster_than_back_by_the_measured_ratio():
    rates = {(path.source, path.destination): path.bandwidth for path in load_target("ascend-a5").paths}
    assert float(rates["l0c", "ub"] / rates["ub", "l1"]) == pytest.approx(9704 / 8328, rel=1e-3)


def test_a_system_may_have_memory_modes_of_its_own(saved):
    own = [{"name": "tiny", "pools": [{"name": "ram", "capacity": 64}]}]
    file = saved({**BOARD, "system_configs": [{"name": "usual"}, {"name": "odd", "memory_modes": own}]})
    assert load_target(file, memory_mode="half").pools[0].capacity == 32768
    assert load_target(file, system_config="odd").pools[0].capacity == 64
    with pytest.raises(InputError, match="they are tiny"):
        load_target(file, system_config="odd", memory_mode="half")


def test_a_variant_overrides_only_what_it_names(saved):
    target = load_target(saved(BOARD), memory_mode="HALF")
    assert target.name == "board"
    assert target.pools[0] == Pool("ram", capacity=32768, read_bandwidth=4)
    assert load_target(saved(BOARD)).pools[0].capacity == 65536


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer"),
        ({"pols": []}, "did you mean 'pools'"),
        ({"pools": None}, "'pools' must not be empty"),
        ({"pools": [{"name": "ram"}, {"name": "ram"}]}, "'ram' is listed twice"),
        ({"capacity_pool": "rom"}, "read-only"),
        ({"engines": [{"name": "dsp", "input_pools": ["rim"]}]}, "engine 'dsp': unknown pool 'rim'"),
        ({"engines": [{"name": "dsp", "macs_per_cycle": 0}]}, "more than 0"),
        ({"memory_modes": [{"name": "a"}, {"name": "b", "pools": [{"name": "ram", "brust": 1}]}]}, "'burst'"),
        ({"accelerators": [{"name": "a"}, {"name": "b"}]}, "choose its accelerator from a, b"),
        ({"tensors": []}, "an instance, not a hardware model"),
    ],
)
def test_a_wrong_file_is_refused(saved, change, message):
    with pytest.raises(InputError, match=rf"board\.JSON: .*{message}"):
        load_target(saved({**BOARD, **change}))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ethos-u55-182", {}, "did you mean 'ethos-u55-1"),
        ("ethos-u55-128", {"memory_mode": "Dedicated_Sram"}, "they are Shared_Sram, Sram_Only"),
        ("ethos-u55-128", {"accelerator": "ethos-u55-256"}, "an accelerator already"),
        ("cortex-m7", {"system_config": "fast"}, "there are none"),
        ("missing.json", {}, "cannot read"),
    ],
)
def test_a_wrong_choice_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        load_target(name, **options)


def test_a_damaged_file_loads_or_is_refused(saved):
    random, refused = Random(0), 0
    for _ in range(300):
        document = holder = deepcopy(random.choice([BOARD, SHIPPED["ascend.json"]]))
        while True:
            key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and random.random() < 0.8):
                break
            holder = holder[key]
        holder[key] = random.choice(
            [None, -1, 0, 1.5, 10**40, True, "", "x", [], [[]], [1], {}, {"name": []}]
        )
        try:
            load_target(saved(document), accelerator="ascend-a5" if "accelerators" in document else None)
        except InputError:
            refused += 1
    assert 100 < refused < 300


def test_a_target_goes_only_to_an_instance_without_pools():
    target = load_target("cortex-m7")
    placed = apply(target, Instance(tensors=[Tensor("x", 8, live=(0, 1))]))
    assert (placed.pools, placed.paths, placed.clock_hz) == (target.pools, target.paths, 480_000_000)
    with pytest.raises(InputError, match="pools of its own"):
        apply(target, placed)
