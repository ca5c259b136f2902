"""What a person reads, on a plan whose figures were worked out on paper."""

from dataclasses import replace
from pathlib import Path

from allocator.api.loading import load, load_plan
from allocator.formats.notes import notes_of
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.plan import Explanation, NpuModel, Plan, TflmArena
from allocator.report import summary, tables

SAVED = Path(__file__).parents[1] / "data"


def test_it_gives_the_gap_the_pools_the_split_of_cycles_and_the_double_buffers():
    instance = load(SAVED / "graph.json")
    plan = replace(
        load_plan(SAVED / "graph.plan.json"), explanation=Explanation(text="It is set by 'dense'.")
    )
    text = " ".join(summary.render(instance, plan, "graph.json", notes_of(instance), verbose=True).split())
    for expected in (
        "graph.json (3 ops, 5 tensors, 2 pools)",
        "718 = 2 x peak + 0.5 x cycles (bound 500, gap 30.37%)",
        "160 cycles of compute + 28 of exposed transfer",  # The op on the second engine is hidden.
        "3 from flash to sram (96 bytes)",
        "Double-buffered w (32 + 32 of 96 bytes)",
        "sram 208 512 40.6% 55.9% weight 1.5",
        "It is set by 'dense'.",
        "Made for the tests.",
    ):
        assert expected in text


def test_a_plan_leads_with_its_peak_and_cycles_and_leaves_the_rest_to_verbose():
    text = summary.render(load(SAVED / "graph.json"), load_plan(SAVED / "graph.plan.json"))
    assert [line.split()[0] for line in text.splitlines()] == ["Peak", "Cycles", "Memory", "Status"]
    assert "Cycles  188" in text and "sram 208 of 512" in text


def test_firmware_leads_with_the_arena_and_what_it_was():
    figures = TflmArena(arena=600, head=100, stock_arena=1000, stock_head=700, arenas={"cmsis-nn-dsp": 600})
    plan = Plan(status="feasible", objective=100, bound=10, peak=100, cycles=0, tflm=figures)
    assert summary.render(Instance(), plan, notes=["Add:\n  this();"], cost="a little time").splitlines() == [
        "Arena  600 bytes, 40% less than the 1,000 as it came; an estimate for cmsis-nn-dsp",
        "Cost   a little time",
        "",
        "Add:",
        "  this();",
    ]
    npu = NpuModel(rewritten=True, sram=5, stream_bytes=30, vela_sram=4000, vela_stream_bytes=20)
    lines = summary.render(Instance(), replace(plan, npu=npu)).splitlines()
    assert lines[0] == "SRAM      5 bytes, 99% less than the 4,000 with Vela"
    assert lines[-1] == "Commands  30 bytes of flash, 50% more than the 20 with Vela"


def test_no_control_character_reaches_the_terminal():
    name = "\x1b[2J\x9b\r\N{RIGHT-TO-LEFT OVERRIDE}\x07"
    instance = Instance(name=name, pools=[Pool(name)])
    found = Plan(status="optimal", objective=0, bound=0, peak=0, cycles=0)
    for plan in (found, Plan(status="infeasible", reason=name)):
        text = summary.render(instance, plan, notes=[name], verbose=True)
        assert text.replace("\n", "").isprintable()
        assert text.count("\\x1b[2J") == 3


def test_a_bound_of_zero_promises_nothing():
    plan = Plan(status="feasible", objective=8, bound=0, peak=8, cycles=0)
    assert "no bound was proved" in summary.render(Instance(), plan)
    assert "at most 25.00%" in summary.render(Instance(), replace(plan, bound=6))


def test_a_front_says_which_points_are_proved():
    plans = [
        Plan(status="feasible", peak=peak, cycles=cycles, explanation=Explanation(text="", proved=proved))
        for peak, cycles, proved in ((4, 30, False), (8, 20, True))
    ]
    rows = [row.split() for row in tables.front(plans, ["sram"]).splitlines()]
    assert rows[1:3] == [["1", "4", "30", "50.00%", "no"], ["2", "8", "20", "0%", "yes"]]


def test_a_tiny_gap_never_reads_as_closed():
    assert [tables.percent(gap) for gap in (0, 1e-9, 0.07)] == ["0%", "0.01%", "7.00%"]


def test_wide_characters_keep_columns_straight():
    assert tables.aligned([["缓冲", "1"], ["a", "22"]], "<>") == "缓冲   1\na     22"


def test_a_spreadsheet_runs_no_name_as_a_formula():
    rows = [{"name": name, "peak": -1, "gap": None} for name in ("=cmd()", " @x", "\t=1", 'a,"b"')]
    assert tables.spreadsheet(rows) == 'name,peak,gap\n\'=cmd(),-1,\n\' @x,-1,\n\\t=1,-1,\n"a,""b""",-1,\n'
