"""Aspect buckets, against the same recipe at one size of the same area.

A square keeps less of a photo than its bucket does, and only what is kept is decoded, so buckets have more to do.

python -m benchmarks.buckets FOLDER
"""

from __future__ import annotations

import argparse
import os
import statistics
import time
from pathlib import Path

import numpy as np
import torch

import pixelpipe as pp
from examples.aspect_buckets import bucket_sizes
from pixelpipe import transforms as T


def epoch_seconds(loader):
    started = time.perf_counter()
    for _ in loader:
        pass
    return time.perf_counter() - started


def compare(folder, side, batch_size, images, rounds):
    """Whole epochs by turns, so that planning and the groups' short last batches count."""
    data = pp.folder(folder)
    data = data.subset(np.arange(images) % len(data))
    floats = [T.ToDtype(torch.float32, scale=True), T.Normalize([0.5] * 3, [0.5] * 3)]
    many, one = T.BucketCrop(bucket_sizes(side)), T.BucketCrop([(side, side)])
    buckets = many.buckets(data.sizes())
    loaders = [
        pp.Loader(data.transform(T.Compose([crop, *floats]), record=True), batch_size, True, num_workers=1, group_by=by)
        for crop, by in [(many, buckets), (one, None)]
    ]
    seconds = [list(map(epoch_seconds, loaders)) for _ in range(rounds + 1)][1:]  # the first warms up
    low, middle, high = statistics.quantiles(square / grouped for grouped, square in seconds)
    grouped, square = (images / statistics.median(column) for column in zip(*seconds, strict=True))
    print(
        f"{side}², batch {batch_size}: {len(set(buckets))} buckets {grouped:,.0f} images/s, one size {square:,.0f}: "
        f"{middle:.2f}× (quartiles {low:.2f} and {high:.2f})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="photos of many shapes")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    for side, batch_size, images in [(256, 32, 1000), (512, 16, 600), (1024, 8, 400)]:
        compare(arguments.folder, side, batch_size, images, arguments.rounds)


if __name__ == "__main__":
    main()
