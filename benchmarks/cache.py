"""The first epoch of `.cache()`, against decoding every image whole with no cache, and against the usual fused path.

Later epochs are measured against the peers, by the recipes `cached` and `cached-webp` of `python -m benchmarks`.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import torch

import pixelpipe as pp
from benchmarks.recipes import float_steps, uint8_steps
from pixelpipe import transforms as T

BASELINE = "whole, no cache"


def unchanged(image):
    return image


def pipes(data, cache):
    chain = T.Compose([*uint8_steps(T, "train"), T.ToDtype(torch.float32, scale=True), *float_steps(T, "train")])
    cached = data.cache(cache).transform(chain)
    return {
        BASELINE: data.map(unchanged, field="image").transform(chain),
        "fused, no cache": data.transform(chain),
        "first epoch": cached,
        "second epoch": cached,
        "third epoch": cached,
    }


def rate(pipe, batch_size):
    loader, started = pp.Loader(pipe, batch_size, shuffle=True, num_workers=1), time.perf_counter()
    return sum(len(batch["image"]) for batch in loader) / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.cache", description=__doc__)
    parser.add_argument("folder", type=Path, help="class folders of images; a few hundred are enough")
    parser.add_argument("--images", type=int, default=1000, help="the folder is copied until it has this many")
    parser.add_argument("--batch-size", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--scratch", type=Path, help="where the copies and the cache go (default: with temporary files)"
    )
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    rates = {}
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        for copy in range(-(-options.images // len(pp.folder(options.folder)))):
            shutil.copytree(options.folder, f"{scratch}/images/{copy}")
        data = pp.folder(f"{scratch}/images")
        for _ in range(options.rounds):
            for name, pipe in pipes(data, f"{scratch}/cache").items():
                rates.setdefault(name, []).append(rate(pipe, options.batch_size))
            shutil.rmtree(f"{scratch}/cache")
    for name, measured in rates.items():
        ratios = sorted(ours / baseline for ours, baseline in zip(measured, rates[BASELINE], strict=True))
        print(
            f"{name:16} {statistics.median(measured):6,.0f} images/s: "
            f"{statistics.median(ratios):.2f} (rounds: {ratios[0]:.2f} to {ratios[-1]:.2f})"
        )


if __name__ == "__main__":
    main()
