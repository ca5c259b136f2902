"""Measures this allocator against the baselines and each peer that is installed.

Run it from the root of a clone, on an idle machine. It reads the given instances, adds the seeded ones of
instances/generators.py, and writes results.md, results.json (every run) and its plots. Each mode is a module
of bench/, whose docstring gives its method, and bench/peers.py says how to install the peers.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import allocator
from allocator.frontends.tflite.options import KERNEL_SETS
from allocator.packing.portfolio import SEARCHES
from allocator.portfolio.options import BASELINES
from bench import (
    ablation,
    cascades,
    estimates,
    ethos_u,
    firmware,
    fit,
    loops,
    minimise,
    recomputation,
    scale,
    transfers,
)
from bench.peers import PEERS
from bench.results import Results
from bench.runs import Options

MODES = {
    "fit": fit.run,
    "minimise": minimise.run,
    "ablation": ablation.run,
    "scale": scale.run,
    "transfers": transfers.run,
    "recomputation": recomputation.run,
    "loops": loops.run,
    "cascades": cascades.run,
    "estimates": estimates.run,
    "ethos-u": ethos_u.run,
    "ethos-u-front": ethos_u.draw_fronts,
    "firmware": firmware.run,
}

EXAMPLES = """examples:
  python -m bench instances
  python -m bench hard_files --modes fit --capacity 1048576 --against minimalloc
  python -m bench --modes scale --counts 10000 100000
  python -m bench --modes ablation --without breakout fusing --seeds 2
"""


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, epilog=EXAMPLES, formatter_class=argparse.RawTextHelpFormatter
    )
    add, rivals = parser.add_argument, [*BASELINES, *PEERS]
    add(
        "paths",
        nargs="*",
        type=Path,
        metavar="FOLDER",
        help=".csv, .json and .tflite files, or their folders",
    )
    add(
        "--modes",
        nargs="+",
        choices=list(MODES),
        default=list(MODES),
        metavar="MODE",
        help=f"{', '.join(MODES)} (all)",
    )
    add("--against", nargs="*", choices=rivals, default=rivals, metavar="NAME", help=", ".join(rivals))
    add(
        "--without",
        nargs="+",
        default=[],
        metavar="NAME",
        help=f"for ablation, the methods to switch off in turn, such as {', '.join(SEARCHES)}",
    )
    add("--only", default="", metavar="TEXT", help="only instances whose name contains this")
    add("--no-generated", action="store_true", help="leave out the generated instances")
    add("--time-limit", type=float, default=10, metavar="S", help="for each of our runs (10)")
    add("--peer-limit", type=float, metavar="S", help="for each peer and baseline (the time limit)")
    add(
        "--capacity",
        type=int,
        metavar="BYTES",
        help="for fit (the instance's own; without one, it is left out)",
    )
    add(
        "--seeds",
        type=int,
        default=5,
        metavar="N",
        help="runs of ours for each median in fit and mean in ablation (5)",
    )
    add(
        "--counts", nargs="+", type=int, default=[10**4, 10**5, 10**6], metavar="N", help="buffers, for scale"
    )
    add("--workers", type=int, metavar="N", help="our threads (one for each core)")
    add("--kernels", choices=KERNEL_SETS, default="cmsis-nn-dsp", help="for firmware (cmsis-nn-dsp)")
    add("--output", type=Path, default=Path("build/bench"), metavar="FOLDER", help="default: build/bench")
    return parser.parse_args(arguments)


def files_in(paths: list[Path]) -> list[Path]:
    return [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]


def load_all(paths: list[Path], only: str) -> dict[str, allocator.Instance]:
    instances = {}
    for file in files_in(paths):
        if (
            file.suffix in (".csv", ".json", ".tflite")
            and not file.stem.endswith(".plan")
            and only in file.stem
        ):
            try:
                is_model = file.suffix == ".tflite"
                instance = allocator.load(
                    file, target=cascades.TARGET if is_model else None, cascade=is_model, estimate=is_model
                )
                instances[str(file) if file.stem in instances else file.stem] = instance
            except allocator.InputError as error:
                if file in paths:
                    raise
                print(f"left out: {error}", file=sys.stderr)
        elif not file.exists():
            raise allocator.InputError("no such file or folder", file=str(file))
    return instances


def main(arguments: list[str]) -> int:
    given = parse(arguments)
    missing = [name for name in given.against if name in PEERS and not PEERS[name].installed()]
    if missing:
        print(f"not installed, and so left out: {', '.join(missing)}", file=sys.stderr)
    options = Options(
        rivals=[name for name in given.against if name not in missing],
        without=given.without,
        only=given.only,
        generated=not given.no_generated,
        time_limit=given.time_limit,
        peer_limit=given.time_limit if given.peer_limit is None else given.peer_limit,
        capacity=given.capacity,
        seeds=given.seeds,
        counts=given.counts,
        workers=given.workers,
        kernels=given.kernels,
    )
    try:
        instances = load_all(given.paths, given.only)
    except allocator.InputError as error:
        print(error, file=sys.stderr)
        return 2
    models = [str(f) for f in files_in(given.paths) if f.suffix == ".tflite" and f.stem in instances]
    folders = {key: file.parent.name for file in files_in(given.paths) for key in (file.stem, str(file))}
    options = replace(options, models=models, folders=folders)
    results = Results(options)
    for mode in given.modes:
        MODES[mode](instances, options, results)
        results.write(given.output)
    print(results.markdown())
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
