"""What it costs to combine pipes: a transform inside each part of a sum, and a mixture of remote shards."""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
import threading
import time
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path

import numpy as np
import torch

import pixelpipe as pp
from benchmarks.recipes import float_steps, uint8_steps
from pixelpipe import transforms as T


def sums(folder, rounds):
    data = pp.folder(folder, exif=False)
    first, second = (part.subset(np.arange(50_000) % len(part)) for part in data.split([0.5, 0.5]))
    chain = T.Compose([*uint8_steps(T, "train"), T.ToDtype(torch.float32, scale=True), *float_steps(T, "train")])
    for size in (50, 256):
        pipes = [first.transform(chain) + second.transform(chain), (first + second).transform(chain)]
        readers = [iter(pp.Loader(pipe, size, shuffle=True, num_workers=0)) for pipe in pipes]
        ratios = []
        for _ in range(rounds + 1):  # the first warms up
            seconds = []
            for reader in readers:
                started = time.perf_counter()
                for _ in islice(reader, 512 // size):
                    pass
                seconds.append(time.perf_counter() - started)
            ratios.append(seconds[1] / seconds[0])
        low, middle, high = statistics.quantiles(ratios[1:])
        print(
            f"batches of {size}: a.transform(t) + b.transform(t) runs at {middle:.3f}× (a + b).transform(t)"
            f" (quartiles {low:.3f} and {high:.3f})"
        )


def mixture(shards=100, each=200):
    fetched = Counter()

    class Counting(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            fetched[self.path] += self.command == "GET" and self.path.endswith(".tar")

    with tempfile.TemporaryDirectory() as folder:
        for name in "ab":
            samples = {"__key__": [f"{name}{n}" for n in range(shards * each)], "label": np.arange(shards * each)}
            pp.write_shards(samples, Path(folder, f"{name}-%03d.tar"), max_count=each)
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Counting, directory=folder))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        parts = [pp.webdataset(f"http://127.0.0.1:{server.server_port}/{name}-index.json") for name in "ab"]
        batches = [batch["__key__"] for batch in pp.Loader(pp.mix(parts, [0.7, 0.3]), 64, shuffle=True, drop_last=True)]
        server.shutdown()
    counts = sorted({sum(key[0] == "a" for key in keys) for keys in batches})
    used = {(key[0], int(key[1:]) // each) for keys in batches for key in keys}
    print(f"a 70:30 mixture: each batch of 64 has {counts} of the first, whose share is 44.8")
    print(f"an epoch downloads {fetched.total()} shards and uses {len(used)}: {fetched.total() / len(used):.2f}×")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.combining", description=__doc__)
    parser.add_argument("folder", type=Path, help="class folders of JPEGs")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    mixture()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    sums(options.folder, options.rounds)


if __name__ == "__main__":
    main()
