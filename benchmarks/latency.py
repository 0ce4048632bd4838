"""The training recipe on storage that makes each open and each read wait, against the same files with no wait.

The waits come from a preloaded library, latency.c, so it needs Linux and a C compiler.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def preloading(scratch, slow_folder):
    """Builds the library, and gives the environment of a process in which `slow_folder` can be made slow."""
    library = Path(scratch) / "latency.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c")], check=True)
    return os.environ | {"LD_PRELOAD": str(library), "SLOW_FOLDER": str(slow_folder)}


def variable(name):
    """One of the library's settings or counters."""
    return ctypes.c_long.in_dll(ctypes.CDLL(None), name)


def sources(folder, slow):
    """The same images as a folder, an archive and shards, all under `slow`."""
    import pixelpipe as pp

    shutil.copytree(folder, slow / "folder")
    yield "folder", pp.folder(slow / "folder")
    yield "archive", pp.folder(shutil.make_archive(str(slow / "archive"), "tar", slow / "folder"))
    index = pp.write_shards(pp.folder(slow / "folder"), str(slow / "shards/%03d.tar"), max_count=4)
    yield "shards", pp.webdataset(index).rename(image="jpg;jpeg;png", label="cls")


def endless(source, options):
    import numpy as np
    import torch

    import pixelpipe as pp
    from benchmarks.recipes import float_steps, uint8_steps
    from pixelpipe import transforms as T

    chain = T.Compose([*uint8_steps(T, "train"), T.ToDtype(torch.float32, scale=True), *float_steps(T, "train")])
    repeated = source.subset(np.resize(np.arange(len(source)), 1_000_000)).transform(chain)
    return iter(pp.Loader(repeated, options.batch_size, shuffle=True, drop_last=True, num_workers=options.workers))


def rate(batches, delay_us, seconds):
    variable("delay_us").value = delay_us
    for _ in range(8):  # until the batches that were under way are out, and the reader has noticed the change
        next(batches)
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        count += len(next(batches)["image"])
    variable("delay_us").value = 0
    return count / elapsed


def measure(options):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-max(options.workers, 1) :])
    delay_us = round(options.milliseconds * 1000)
    print(f"{options.milliseconds:g} ms for each open and each read; batches of {options.batch_size}")
    for name, source in sources(options.folder, Path(os.environ["SLOW_FOLDER"])):
        batches = endless(source, options)
        rounds = [[rate(batches, delay, options.seconds) for delay in (0, delay_us)] for _ in range(options.rounds)]
        batches.close()
        prompt, slow = map(statistics.median, zip(*rounds, strict=True))
        ratios = sorted(slow / prompt for prompt, slow in rounds)
        print(
            f"{name:8} {slow:6,.0f} images/s, against {prompt:6,.0f} with no wait: "
            f"{statistics.median(ratios):.2f} (rounds: {ratios[0]:.2f} to {ratios[-1]:.2f})"
        )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.latency", description=__doc__)
    parser.add_argument("folder", type=Path, help="class folders of images; a few hundred are enough")
    parser.add_argument("--milliseconds", type=float, default=2)
    parser.add_argument("--batch-size", type=int, default=50)
    parser.add_argument("--workers", type=int, default=1, help="and as many cores (default: 1)")
    parser.add_argument("--seconds", type=float, default=1, help="the length of a round (default: 1)")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if "SLOW_FOLDER" in os.environ:
        return measure(options)
    with tempfile.TemporaryDirectory() as scratch:
        environment = preloading(scratch, Path(scratch) / "slow") | {"OMP_NUM_THREADS": "1"}
        subprocess.run([sys.executable, "-m", "benchmarks.latency", *sys.argv[1:]], env=environment, check=True)


if __name__ == "__main__":
    main()
