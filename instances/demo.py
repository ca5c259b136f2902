"""`make demo`: solves three examples, compares each with greedy plans, and writes a page for each."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import allocator
from allocator import Plan
from instances.generators import randomly_wired

EXAMPLES = Path("instances")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    wired = folder / "randomly_wired.json"
    allocator.save(wired, randomly_wired(96))

    print("1. Order and offsets: a randomly wired network of 96 ops")
    plan = _solve(wired, folder, ["first-fit"], time_limit=1)
    print(f"   It is proved that no order and offsets need less than {plan.bound:,} bytes.")

    print("\n2. Double buffers: a keyword-spotting network with its weights in slow flash")
    plan = _solve(EXAMPLES / "keyword_spotting.json", folder, ["first-fit", "greedy-prefetch"])
    doubled = [buffer.tensor for buffer in plan.buffers if buffer.name.endswith(".half1")]
    print(f"   Double-buffered in SRAM: {', '.join(doubled)}.")

    print("\n3. A cascade: four ops that run a few rows at a time")
    plan = _solve(EXAMPLES / "cascade.json", folder, ["first-fit"])
    rings = [f"{buffer.tensor} {buffer.ring}" for buffer in plan.buffers if buffer.ring]
    print(f"   Rows held at once, of each tensor's 16: {', '.join(rings)}.")

    print("\nOpen a page to see the plan beside the best greedy one:")
    for name in ("randomly_wired", "keyword_spotting", "cascade"):
        print(f"   {(folder / f'{name}.html').resolve()}")
    print("\nNext: docs/first-plan.md for a graph, docs/tiled-kernels.md for a kernel,")
    print("or docs/firmware.md for a .tflite model.")


def _solve(file: Path, folder: Path, baselines: Sequence[str], time_limit: float = 0.2) -> Plan:
    """Runs the `solve` command, and prints its figures below those of the baselines."""
    page, saved = folder / f"{file.stem}.html", folder / f"{file.stem}.plan.json"
    # Reproducible, so that a busy machine prints the same figures.
    command = ["solve", str(file), "--reproducible", "--time-limit", str(time_limit), "-o", str(page)]
    print(f"   $ {shlex.join(command)}", flush=True)
    subprocess.run(
        [sys.executable, "-m", "allocator", *command, "-o", saved], check=True, stdout=subprocess.DEVNULL
    )
    instance, plan = allocator.load(file), allocator.load_plan(saved)
    greedy = {name: allocator.solve(instance, solver=name, reproducible=True) for name in baselines}
    print(f"   {'Solver':<16}{'Peak bytes':>11}{'Cycles':>9}   Our plan against it")
    for name, each in {**greedy, "ours": plan}.items():
        changes = [_change(each.peak, plan.peak, "memory"), _change(each.cycles, plan.cycles, "cycles")]
        cycles = f"{each.cycles:,}" if each.cycles else "-"
        print(f"   {name:<16}{each.peak:>11,}{cycles:>9}   {', '.join(filter(None, changes))}".rstrip())
    return plan


def _change(before: float | None, after: float | None, what: str) -> str:
    return f"{after / before - 1:+.0%} {what}" if before and after and before != after else ""


if __name__ == "__main__":
    main(Path("build", "demo"))
