"""The report of `pixelpipe check`: it decodes every sample, and adds up what it finds."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import numpy as np

from pixelpipe.chunks.context import Context
from pixelpipe.chunks.failures import Failure, blames_sample
from pixelpipe.cli.sample_facts import Classes, SampleFacts, examine
from pixelpipe.fields import LABEL
from pixelpipe.loader import cores
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.base import Share
from pixelpipe.sources.blocks import blocks_of
from pixelpipe.sources.node import Node
from pixelpipe.storage.progress import progress
from pixelpipe.types import Ints, Json

_AT_ONCE = 32  # samples


class _Totals:
    def __init__(self) -> None:
        self.first: dict[bytes, tuple[str, Classes]] = {}  # the key and classes of the first file with each digest
        self.copies: dict[bytes, list[tuple[str, Classes]]] = {}
        self.kinds: Counter[str] = Counter()
        self.sizes: Counter[tuple[int, int]] = Counter()
        self.classes: Counter[int | str] = Counter()
        self.histogram = np.zeros((1, 256), np.int64)
        self.losses: list[dict[str, str]] = []
        self.misfits: dict[str, str] = {}
        self.pixels: dict[str, Counter[int]] = defaultdict(Counter)  # of each class, in each field of masks
        self.images: dict[str, Counter[int]] = defaultdict(Counter)

    def add(self, facts: SampleFacts) -> None:
        entry = facts.key, facts.classes
        if (first := self.first.setdefault(facts.digest, entry)) is not entry:
            self.copies.setdefault(facts.digest, [first]).append(entry)
        self.kinds[facts.kind] += 1
        self.sizes[facts.size] += 1
        self.classes.update(facts.classes)
        self.histogram = self.histogram + facts.histogram
        self.losses += ({"key": facts.key, "loss": loss} for loss in facts.losses)
        if facts.misfits:
            self.misfits[facts.key] = facts.misfits[0]
        for field, pixels in facts.masks.items():
            self.pixels[field].update(pixels)
            self.images[field].update(pixels.keys())

    def spread(self, axis: int) -> dict[str, int]:
        lengths = np.repeat([size[axis] for size in self.sizes], list(self.sizes.values()))
        least, median, most = np.percentile(lengths, [0, 50, 100], method="lower").tolist()
        return {"min": least, "median": median, "max": most}

    def balance(self, categories: Sequence[str]) -> dict[str, int]:
        """The count of each class. Names that two share, as ImageNet's two cranes do, get their label after them."""
        if not self.classes:
            return {}
        uses, named = Counter(categories), dict(enumerate(categories))
        counts = {
            name if uses[name] == 1 else f"{name} ({label})": self.classes[label] for label, name in named.items()
        }
        others = sorted(self.classes.keys() - named.keys(), key=lambda label: (type(label) is str, label))
        return counts | {str(label): self.classes[label] for label in others}

    def masks(self, categories: Sequence[str]) -> dict[str, list[dict[str, Json]]]:
        named = dict(enumerate(categories))
        return {
            field: [
                {"class": value, "name": named.get(value), "images": self.images[field][value], "pixels": count}
                for value, count in sorted(pixels.items())
            ]
            for field, pixels in self.pixels.items()
        }

    def moments(self) -> dict[str, Json]:
        if not self.histogram.any():
            return {"mean": None, "std": None}
        levels, shares = np.arange(256) / 255, self.histogram / self.histogram.sum(axis=1, keepdims=True)
        mean = shares @ levels
        return {"mean": mean.tolist(), "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)).tolist()}


def _examined(block: Node, rows: Ints) -> list[SampleFacts | Failure]:
    chunk = block.read(rows, rows, Context())
    results: dict[int, SampleFacts | Failure] = {failure.slot: failure for failure in chunk.failures}
    for row, (slot, sample) in enumerate(zip(chunk.slots.tolist(), chunk.samples(), strict=True)):
        try:
            results[slot] = examine(sample, block.info.schema)
        except Exception as error:
            if not blames_sample(error):
                raise
            results[slot] = chunk.failure(row, error)
    return [results[slot] for slot in sorted(results)]


def _results(pipe: Pipe, threads: int) -> Iterator[SampleFacts | Failure]:
    """The facts or the failure of each sample, in order."""
    running: deque[Future[list[SampleFacts | Failure]]] = deque()
    with closing(blocks_of(pipe._plan.node, Share())) as blocks, ThreadPoolExecutor(threads) as pool:
        for block in (fetch() for fetch in blocks):
            for start in range(0, len(block), _AT_ONCE):
                running.append(pool.submit(_examined, block, np.arange(start, min(start + _AT_ONCE, len(block)))))
                if len(running) > threads:
                    yield from running.popleft().result()
            if pipe._node.info.remote and not pipe._indexed:  # a stream lets go of a block's shards at the next one
                while running:
                    yield from running.popleft().result()
        for last in running:
            yield from last.result()


def make_report(pipe: Pipe, workers: int | None, misfits: Mapping[str, str] | None = None) -> dict[str, Json]:
    """What `--json` prints. `misfits` are those that the pipe's reader has found, with their causes."""
    totals, bad = _Totals(), []
    threads = cores.usable() if workers is None else workers
    with progress("Checking", len(pipe) if pipe._indexed else None) as advance:
        for result in _results(pipe, max(threads, 1)):
            if isinstance(result, Failure):
                bad.append({"key": result.key, "error": str(result.error)})
            else:
                totals.add(result)
            advance(1)
    good, categories = totals.kinds.total(), pipe.categories or ()
    fields = pipe._schema.names or ()
    findings = {
        "misfits": [{"key": key, "error": cause} for key, cause in (totals.misfits | dict(misfits or {})).items()],
        "losses": totals.losses,
        "masks": totals.masks(() if LABEL in fields and "boxes" not in fields else categories),
    }
    return {
        "samples": good + len(bad),
        "bad": bad,
        "duplicates": [
            {"keys": [key for key, _ in group], "same_label": len({classes for _, classes in group}) == 1}
            for group in totals.copies.values()
        ],
        "formats": dict(totals.kinds.most_common()),
        "width": totals.spread(0) if good else None,
        "height": totals.spread(1) if good else None,
        "classes": totals.balance(categories),
        **totals.moments(),
        **{name: found for name, found in findings.items() if found},
    }
