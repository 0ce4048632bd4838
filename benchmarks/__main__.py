"""Runs pixelpipe and each installed peer on the same files, to the same batches, and prints rates and ratios.

Each contender has its own process, pinned to the cores. It is first run alone at each of its settings, which also gives
its peak memory (PSS of its processes, above that of importing torch). Then all take turns at their best settings.
It needs Linux, and an otherwise idle machine.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks import compare, data
from benchmarks.contenders import CONTENDERS
from benchmarks.recipes import RECIPES, Case
from benchmarks.runner import in_fresh_process


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="class folders of JPEGs, such as part of ImageNet; a few hundred are enough")
    add("--recipe", nargs="+", choices=[*RECIPES, "all"], default=["train"], metavar="NAME", help=", ".join(RECIPES))
    add("--coco", type=Path, help="for the coco recipe: a folder with val2017/ and annotations/")
    add("--cores", nargs="+", type=int, default=[1], help="one number or several (default: 1)")
    add("--batch-size", nargs="+", type=int, help="one number or several (default: the recipe's own)")
    add("--seconds", type=float, default=2, help="the length of a round; a setting is tried for half (default: 2)")
    add("--rounds", type=int, default=3, help="turns for each contender (default: 3)")
    add("--only", nargs="+", choices=CONTENDERS, metavar="NAME", help=", ".join(CONTENDERS))
    add("--release", type=Path, metavar="TREE", help="also run the built pixelpipe in TREE or TREE/src, as `release`")
    add("--first-epoch", action="store_true", help="have pixelpipe forget its seek points before the files repeat")
    add("--scratch", type=Path, metavar="FOLDER", help="keep the files that are made from these images, for later runs")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    options = parser.parse_args()
    if sys.platform != "linux":
        parser.error("pinning to cores and measuring PSS need Linux")
    usable = len(os.sched_getaffinity(0))
    if not all(1 <= cores <= usable for cores in options.cores):
        parser.error(f"--cores must be from 1 to {usable} on this machine")
    if min(options.rounds, *options.batch_size or [1]) < 1:
        parser.error("--rounds and --batch-size must be at least 1")
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    if options.release:
        places = [place.resolve() for place in (options.release / "src", options.release)]
        options.release = next((place for place in places if any(place.glob("pixelpipe/image/_core*.so"))), None)
        if not options.release:
            parser.error("--release must hold a built pixelpipe: make one with `pip install --no-deps -t TREE SOURCE`")
    if "all" in options.recipe:
        options.recipe = [name for name in RECIPES if name != "coco" or options.coco]
    if "coco" in options.recipe and not options.coco:
        parser.error("the coco recipe needs --coco FOLDER")
    return options


def table(case, result):
    shown = Table(title=str(case), title_justify="left", box=box.SIMPLE_HEAD, caption_justify="left")
    shown.add_column("loader")
    shown.add_column("best setting")
    for heading in ("images/s", "CPU ms/image", "peak MB", f"MB, workers={case.cores}", "pixelpipe's lead"):
        shown.add_column(heading, justify="right")
    ours = result["contenders"].get("pixelpipe")
    for name, row in result["contenders"].items():
        level = [trial["peak_mb"] for trial in row["trials"] if case.cores in trial["setting"].values()]
        shown.add_row(
            name,
            " ".join(f"{key}={value}" for key, value in row["setting"].items()),
            f"{row['images_per_s']:,.0f}" if row["images_per_s"] >= 100 else f"{row['images_per_s']:.1f}",
            f"{row['cpu_ms_per_image']:.3g}",
            f"{row['peak_mb']:,.0f}",
            f"{level[0]:,.0f}",
            f"{ours['images_per_s'] / row['images_per_s']:.2f}×" if ours and row is not ours else "",
        )
    leads = [(result, f"{result['fastest_peer']}, the fastest")] if "ratio" in result else []
    leads += [(result["against_release"], "the release")] if "against_release" in result else []
    shown.caption = "; ".join(
        f"{lead['ratio']:.2f}× {whom} (rounds: {min(lead['round_ratios']):.2f} to {max(lead['round_ratios']):.2f})"
        for lead, whom in leads
    )
    return shown


def main():
    options = parse()
    # Idle thread pools would spin on the pinned cores, and cannot be forked.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NO_ALBUMENTATIONS_UPDATE="1")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(options.scratch or temporary).resolve()
        scratch.mkdir(parents=True, exist_ok=True)
        cases = [
            Case(
                name,
                cores,
                size,
                (options.coco if name == "coco" else options.folder).resolve(),
                scratch,
                options.release,
                options.first_epoch,
            )
            for name in options.recipe
            for cores in options.cores
            for size in options.batch_size or [RECIPES[name].batch_size]
        ]
        in_fresh_process(data.prepare, cases)
        trials = {}
        for name in CONTENDERS:
            if entered := [case for case in cases if name in compare.entrants(case, options.only)]:
                trials[name] = in_fresh_process(compare.tune, name, entered, options.seconds / 2)
        if absent := {peer for case in cases for peer in case.recipe.peers} - set(trials):
            print(f"left out or not installed: {', '.join(sorted(absent))}", file=sys.stderr)
        report = in_fresh_process(compare.machine, list(trials)) | {
            "command": " ".join(["python -m benchmarks", *sys.argv[1:]]),
            "cases": [],
        }
        print(report["cpu"], *(f"{name} {version}" for name, version in report["versions"].items()), sep=", ")
        for case in cases:
            tried = {name: trials[name][case] for name in trials if case in trials[name]}
            report["cases"].append(compare.race(case, tried, options.seconds, options.rounds))
            Console(width=120).print(table(case, report["cases"][-1]))
            if options.json:
                options.json.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
