"""`pp.DataLoader` against torch's, on the same Datasets: python -m benchmarks.dataloader PHOTOS [--only NAME...]

Each loader has a process of its own, as in a script, on one core. They take turns at whole epochs.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import torch

import pixelpipe as pp
from benchmarks import patterns

LOADERS = {"torch": torch.utils.data.DataLoader, "pixelpipe": pp.DataLoader}


def serve(pipe, kind, name, photos, options):
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    loader = patterns.loader(LOADERS[kind], name, photos, batch_size=options.batch_size)
    pipe.send(None)
    while (seed := pipe.recv()) is not None:
        patterns.seed(seed)
        started = time.process_time()
        for _ in loader:
            pass
        pipe.send(time.process_time() - started)


def measure(name, photos, options):
    """Seconds for each epoch but the first, for each loader."""
    context, pipes = multiprocessing.get_context("fork"), {}
    for kind in LOADERS:
        pipes[kind], theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, kind, name, photos, options), daemon=True).start()
        theirs.close()
        pipes[kind].recv()
    seconds = {kind: [] for kind in LOADERS}
    for epoch in range(options.rounds + 1):
        for kind, pipe in pipes.items():
            pipe.send(epoch)
            seconds[kind].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(None)
    return {kind: spent[1:] for kind, spent in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of class folders of JPEG files")
    parser.add_argument("--only", nargs="+", choices=patterns.PATTERNS, default=list(patterns.PATTERNS))
    parser.add_argument("--batch-size", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=1, help="how many times an epoch goes through the folder")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scratch", type=Path, help="where to keep the masks and other files that are made")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(f"{'dataset':16}{'torch, ms':>11}{'pixelpipe':>11}{'ratio':>8}  range")
        for name in options.only:
            repeats = options.repeats * {"no_images": 200, "thumbnails": 10}.get(name, 1)
            photos = patterns.Photos(options.photos, options.scratch or Path(scratch), repeats=repeats)
            seconds = measure(name, photos, options)
            ratios = [theirs / ours for theirs, ours in zip(*seconds.values(), strict=True)]
            each = "".join(f"{1e3 * statistics.median(spent) / len(photos.paths):11.3f}" for spent in seconds.values())
            print(
                f"{name:16}{each}{statistics.median(ratios):8.2f}  {min(ratios):.2f} to {max(ratios):.2f}", flush=True
            )


if __name__ == "__main__":
    main()
