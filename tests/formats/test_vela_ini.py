"""Reading the configuration file of Arm's Vela compiler."""

from configparser import ConfigParser
from dataclasses import replace
from fractions import Fraction
from importlib.metadata import PackageNotFoundError, distribution
from itertools import product
from random import Random

import pytest

from allocator.base.errors import InputError
from allocator.formats.targets import load_target
from tests.formats.test_targets import SHIPPED

INI = """\
; A board with two ports to its SRAM.
[System_Config.Base]
core_clock=400e6
axi0_port=Sram
axi1_port=Dram
Sram_ports_used=2
Sram_burst_length=64
Dram_clock_scale=0.5
Dram_read_latency=300

[System_Config.Slow]
Dram_clock_scale=0.1
inherit=System_Config.Base

[Memory_Mode.Cache]
const_mem_area=Axi1
arena_mem_area=Axi1
cache_mem_area=Axi0
arena_cache_size=65536
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **choices):
        (tmp_path / "vela.ini").write_text(text, encoding)
        choices = {"accelerator": "ethos-u65-512", "system_config": "Slow", **choices}
        return load_target(tmp_path / "vela.ini", **choices)

    return load


@pytest.fixture(scope="module")
def arms_file():
    try:
        return distribution("ethos-u-vela").locate_file("ethosu/config_files/Arm/vela.ini")
    except PackageNotFoundError:
        pytest.skip("ethos-u-vela is not installed")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_section_overrides_what_it_inherits(load, encoding):
    target = load(INI, encoding)
    sram, dram = target.pools
    assert (sram.read_bandwidth, sram.burst, sram.capacity) == (32, 64, 65536)
    assert (dram.write_bandwidth, dram.read_latency, dram.peak_weight) == (Fraction(8, 5), 300, 0)
    assert (target.clock_hz, target.engines[0].macs_per_cycle, target.io_pool) == (400_000_000, 512, "dram")


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_any_line_ends_give_the_same_target(load, end):
    assert load(INI.replace("\n", end)) == load(INI)


def test_the_u55_has_narrower_ports(load):
    assert load(INI, accelerator="ethos-u55-32").pools[0].read_bandwidth == 16


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("=0.1", "=0", r"\[System_Config.Slow\]: 'Dram_clock_scale' must be more than 0"),
        ("=400e6", "=fast", "'core_clock' must be a finite number"),
        ("=400e6", "=1e999999999", "'core_clock' must be a finite number"),
        ("=System_Config.Base", "=System_Config.Slow", "leads back to itself"),
        ("=System_Config.Base", "=Base", "is not a section"),
        ("axi1_port=Dram", "axi1_port=DRam", "did you mean 'Dram'"),
        ("axi1_port=Dram", "axi1_port=OffChipFlash", "the arena in Sram or Dram"),
        ("const_mem_area=Axi1", "const_mem_area=Axi0", "constants can be in Sram only if"),
        ("axi0_port=Sram", "", "'axi0_port' is missing"),
        ("axi0_port=Sram", "axi0_port", "line 4"),
        ("axi0_port=Sram", "core_clock=1", "line 4: the key 'core_clock' is repeated"),
        ("Memory_Mode", "Mode", "not a configuration for Vela"),
    ],
)
def test_a_wrong_file_is_refused(load, old, new, message):
    with pytest.raises(InputError, match=rf"vela\.ini: .*{message}"):
        load(INI.replace(old, new))


def test_nothing_is_guessed(load):
    with pytest.raises(InputError, match="choose its system config from Base, Slow"):
        load(INI, system_config=None)
    with pytest.raises(InputError, match="choose its accelerator from ethos-u55-32"):
        load(INI, accelerator=None)


def test_a_damaged_file_loads_or_is_refused(load):
    random, refused = Random(0), 0
    pieces = [
        "",
        "\n",
        "\n ",
        "[",
        "]",
        "=",
        ":",
        "%",
        "-",
        ".",
        "e9",
        "\0",
        "nan",
        "inf",
        "[DEFAULT]\n",
        "٣",
    ]
    for _ in range(600):
        text = INI
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(text))
            text = text[:at] + random.choice(pieces) + text[at + random.choice([0, 0, 1, 9]) :]
        try:
            load(text)
        except InputError:
            refused += 1
    assert 100 < refused < 600


@pytest.mark.parametrize("family", ["ethos-u55", "ethos-u65", "ethos-u85"])
def test_the_built_in_models_agree_with_arms_file(arms_file, family):
    (file := ConfigParser()).read(arms_file)
    systems, modes = (
        [title.partition(".")[2] for title in file if title.lower().startswith(start)]
        for start in (f"system_config.{family.replace('-', '_')}", "memory_mode.")
    )
    assert systems
    for chip, system, mode in product(SHIPPED[f"{family}.json"]["accelerators"], systems, modes):
        choices = {"system_config": system, "memory_mode": mode}
        if "Dedicated" in mode and file[f"System_Config.{system}"]["axi1_port"] != "Dram":
            with pytest.raises(InputError, match="they are Shared_Sram, Sram_Only"):
                load_target(chip["name"], **choices)
            continue
        ours = load_target(chip["name"], **choices)
        arms = load_target(arms_file, accelerator=chip["name"], **choices)
        used = [pool for pool in ours.pools if pool.capacity != 0]
        assert replace(ours, pools=used, description="") == replace(arms, description="")


@pytest.mark.parametrize(
    "name", [chip["name"] for n in "56" for chip in SHIPPED[f"ethos-u{n}5.json"]["accelerators"]]
)
def test_the_elementwise_rate_is_that_of_an_add_in_velas_estimator(name):
    vela = pytest.importorskip("ethosu.vela.architecture_features")
    cycles = vela.create_default_arch(vela.Accelerator(name)).output_cycles_per_elem[5]  # ADD and SUB.
    assert float(load_target(name).engines[0].elements_per_cycle) == pytest.approx(1 / cycles, rel=1e-5)


def test_arms_flash_system_for_the_u85(arms_file):
    choices = {"system_config": "Ethos_U85_SYS_Flash_Low", "memory_mode": "Shared_Sram"}
    target = load_target(arms_file, accelerator="ethos-u85-256", **choices)
    # The file's own comment gives these, in bytes a second.
    assert [pool.read_bandwidth * target.clock_hz for pool in target.pools] == [6.4e9, 0.2e9]
