"""How well remote shards are mixed for each `window`, and what planning a huge job costs.

python -m benchmarks.order
"""

import time
import tracemalloc
from functools import partial

import numpy as np

import pixelpipe as pp
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Objects
from pixelpipe.chunks.context import Context
from pixelpipe.order.keys import derive
from pixelpipe.order.orders import make_order
from pixelpipe.sources.base import Info, Source
from pixelpipe.types import Ints

SHARDS, PER_SHARD, CLASSES, BATCH = 1000, 1280, 1000, 256


def classes_per_batch(labels: Ints, indices: Ints) -> float:
    return float(np.mean([len(set(batch)) for batch in labels[indices].reshape(-1, BATCH).tolist()]))


def mixing() -> None:
    size, sizes, rng = SHARDS * PER_SHARD, np.full(SHARDS, PER_SHARD), np.random.default_rng(0)
    by_class = np.arange(size) * CLASSES // size
    written_shuffled = rng.permutation(by_class)
    positions = np.arange(400 * BATCH)
    orders = {"NumPy's shuffle": rng.permutation(size), "local data": make_order(size, derive(0))}
    for lanes in (1, 8):
        for window in (1, 2, 4, 8, 16, 32, 64):
            orders[f"lanes {lanes}, window {window}"] = make_order(
                size, derive(0), sizes=sizes, lanes=lanes, window=window
            )
    print(f"Classes in a batch of {BATCH}, from {CLASSES} classes in {SHARDS} shards of {PER_SHARD}")
    print(f"{'':22}{'sorted shards':>15}{'shuffled shards':>17}")
    for name, order in orders.items():
        figures = [classes_per_batch(labels, order[positions]) for labels in (by_class, written_shuffled)]
        print(f"{name:22}{figures[0]:15.1f}{figures[1]:17.1f}")


class Numbers(Source):
    """Samples that are their own index, so that only planning is measured."""

    def __init__(self, size: int, shards: int) -> None:
        self._size = size
        self._sizes = np.full(shards, size // shards) if shards else None

    def __len__(self) -> int:
        return self._size

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        return Chunk({"index": Objects(indices.tolist())}, keys)

    def _info(self) -> Info:
        return Info("numbers", shard_sizes=self._sizes)

    def fingerprint(self) -> str:
        return "numbers"


def first_batch(shards: int, position: int) -> None:
    loader = pp.Loader(Numbers(5_000_000_000, shards), 256, shuffle=True, lanes=128, rank=1023, world_size=1024)
    loader.load_state_dict(loader.state_dict() | {"position": position})
    next(iter(loader))


def planning() -> None:
    print("\n5 billion samples, rank 1,023 of 1,024: from building the Loader to its first batch")
    for shards in (0, 500_000):
        for name, position in (("start", 0), ("resume", 10_000 * 256 * 1024)):
            run, started = partial(first_batch, shards, position), time.perf_counter()
            run()
            seconds = time.perf_counter() - started
            tracemalloc.start()
            run()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"{f'{shards:,} shards' if shards else 'local':16}{name:8}{seconds:7.3f} s{peak / 1e6:7.1f} MB")


if __name__ == "__main__":
    mixing()
    planning()
