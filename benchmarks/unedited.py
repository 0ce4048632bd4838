"""One script under Accelerate, with `python` and with `pixelpipe run`: python -m benchmarks.unedited PHOTOS

The script and its one worker share a core. The two runs take turns at epochs, and report their worker's memory.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = {"python": [sys.executable], "pixelpipe run": [sys.executable, "-m", "pixelpipe", "run"]}


def script(options):
    """Runs an epoch for each line of its input. It knows nothing of pixelpipe."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    import psutil
    import torch
    from accelerate import Accelerator

    from benchmarks import patterns

    torch.set_num_threads(1)
    patterns.seed(0)
    photos = patterns.Photos(options.photos, options.scratch, repeats=options.repeats)
    settings = {"batch_size": options.batch_size, "num_workers": 1, "persistent_workers": options.persistent}
    loader = patterns.loader(torch.utils.data.DataLoader, options.pattern, photos, **settings)
    loader = Accelerator(cpu=True).prepare(loader)
    print(flush=True)
    for line in sys.stdin:
        started, peak = time.perf_counter(), 0
        for _ in loader:
            if line.strip() == "memory":
                peak = max([peak, *(child.memory_full_info().uss for child in psutil.Process().children())])
        print(json.dumps({"rate": len(photos.paths) / (time.perf_counter() - started), "peak": peak}), flush=True)


def epochs(processes, count, request):
    found = {name: [] for name in processes}
    for _ in range(count):
        for name, process in processes.items():
            print(request, file=process.stdin, flush=True)
            found[name].append(json.loads(process.stdout.readline()))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of class folders of JPEG files")
    parser.add_argument("--pattern", default="usual", help="a Dataset of benchmarks/patterns.py")
    parser.add_argument("--batch-size", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=5, help="how many times an epoch goes through the folder")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--persistent", action="store_true", help="keep the worker from one epoch to the next")
    parser.add_argument("--memory", action="store_true", help="give the worker's own memory in each epoch, not speed")
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.scratch:
        return script(options)
    with tempfile.TemporaryDirectory() as scratch:
        arguments, processes = ["-m", "benchmarks.unedited", *sys.argv[1:], "--scratch", scratch], {}
        for name, command in RUNS.items():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            processes[name] = subprocess.Popen([*command, *arguments], **pipes)
            processes[name].stdout.readline()
        found = epochs(processes, options.rounds, "memory" if options.memory else "speed")
        for process in processes.values():
            process.communicate()
    for name, results in found.items():
        figures = (result["peak"] / 1e6 if options.memory else result["rate"] for result in results)
        print(f"{name:14}{' '.join(f'{figure:5.0f}' for figure in figures)}  {'MB' if options.memory else 'images/s'}")
    if not options.memory:
        ratios = [ours["rate"] / theirs["rate"] for theirs, ours in zip(*found.values(), strict=True)]
        print(f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
