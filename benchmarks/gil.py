"""How long the Loader holds the GIL for each image, and how it and a busy Python training loop fare side by side.

The GIL is sampled in every thread, so the figure includes native code that runs without letting go of it. The training
loop is the worst kind: pure Python that never lets go unless asked. It needs Linux, a C compiler and two idle cores.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pixelpipe as pp
from benchmarks import data
from benchmarks.contenders import ours
from benchmarks.recipes import RECIPES, Case

_PERIOD_NS = 251_000


def build_probe(folder):
    library = folder / "gil_probe.so"
    source = Path(__file__).with_name("gil_probe.c")
    subprocess.run([os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", source, "-o", library, "-lrt"], check=True)
    probe = ctypes.CDLL(str(library))
    probe.finish.restype = ctypes.c_long
    return probe


def gil_seconds(probe, work):
    """What `work()` gives, and for how long the threads that exist now held the GIL meanwhile."""
    try:
        for thread in threading.enumerate():
            if probe.watch(ctypes.pythonapi.PyGILState_Check, thread.native_id, ctypes.c_long(_PERIOD_NS)):
                raise OSError(f"cannot set a timer on the thread {thread.name}")
        result = work()
    finally:
        hits = probe.finish()
    return result, hits * _PERIOD_NS / 1e9


def repeat(step, seconds):
    """Calls `step` for about this long. Gives the number of calls, and the seconds that each took."""
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        step()
        count += 1
    return count, elapsed / count


def spin(turns):
    for _ in range(turns):
        pass


def measure(case, probe, seconds):
    pipe = ours.pipe(case, at_least=20_000_000 if case.recipe.data == "arrays" else 200_000)  # the epoch must last
    loader = pp.Loader(pipe, case.batch_size, shuffle=True, num_workers=1)
    _, per_turns = repeat(lambda: spin(10_000), 0.2)
    with contextlib.closing(iter(loader)) as batches:
        repeat(lambda: next(batches), 0.3)
        (count, _), held = gil_seconds(probe, lambda: repeat(lambda: next(batches), seconds))
        _, loading = repeat(lambda: next(batches), seconds / 2)

        # A step that the Loader could just keep up with, if neither got in the other's way.
        turns = round(10_000 * 1.25 * loading / per_turns)
        working = []

        def step():
            next(batches)
            started = time.perf_counter()
            spin(turns)
            working.append(time.perf_counter() - started)

        repeat(step, 0.3)
        working.clear()
        steps, together = repeat(step, seconds)
    _, alone = repeat(lambda: spin(turns), seconds / 2)
    return {
        "recipe": case.name,
        "batch_size": case.batch_size,
        "gil_us_per_image": 1e6 * held / (count * case.batch_size),
        "loader_alone_images_per_s": case.batch_size / loading,
        "loop_alone_images_per_s": case.batch_size / alone,
        "together_images_per_s": case.batch_size / together,
        "python_speed_kept": alone / (sum(working) / steps),
    }


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.gil", description=__doc__)
    parser.add_argument("folder", type=Path, help="class folders of JPEGs")
    parser.add_argument("--recipe", nargs="+", choices=RECIPES, metavar="NAME", help="default: all but the photos")
    parser.add_argument("--coco", type=Path, help="for the coco recipe: a folder with val2017/ and annotations/")
    parser.add_argument("--batch-size", type=int, help="default: the recipe's own")
    parser.add_argument("--seconds", type=float, default=2, help="the length of a measurement (default: 2)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    names = options.recipe or [name for name in RECIPES if "photos" not in name and (name != "coco" or options.coco)]
    if "coco" in names and not options.coco:
        parser.error("the coco recipe needs --coco FOLDER")

    results = []
    print(f"{'':30}{'GIL µs':>10}{'images/s':>12}{'':24}{'Python speed':>14}")
    print(f"{'recipe':16}{'batch size':>14}{'an image':>10}{'Loader':>12}{'loop':>12}{'together':>12}{'kept':>14}")
    with tempfile.TemporaryDirectory() as scratch:
        probe = build_probe(Path(scratch))
        for name in names:
            folder = options.coco if name == "coco" else options.folder
            case = Case(name, 1, options.batch_size or RECIPES[name].batch_size, folder, Path(scratch))
            data.prepare([case])
            results.append(measure(case, probe, options.seconds))
            print("{:16}{:14}{:10.1f}{:12,.0f}{:12,.0f}{:12,.0f}{:14.0%}".format(*results[-1].values()), flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
