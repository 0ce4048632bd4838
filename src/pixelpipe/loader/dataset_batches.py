"""Batches of a torch Dataset. As in a DataLoader, one worker fetches a whole batch and collates it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch.utils.data import default_collate

from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.chunk import Chunk, Costs, seed_globals
from pixelpipe.chunks.collate import collate_as_torch
from pixelpipe.chunks.columns import WHOLE, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.failures import Failure, blames_sample
from pixelpipe.deferred.deferrer import Deferrer
from pixelpipe.integrations.torch_workers import alone
from pixelpipe.loader.assembly import Assembler, Collate, Job, LoadedBatch
from pixelpipe.loader.outcome import Outcome
from pixelpipe.order.indices import span
from pixelpipe.order.keys import derive
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.base import Source
from pixelpipe.sources.python_objects import fetch, fetches_batches
from pixelpipe.types import Ints


@dataclass
class Collated:
    """A batch, and the keys of the samples in it. With no keys there is no batch."""

    data: object
    keys: Ints
    failures: list[Failure]
    costs: Costs


@dataclass(frozen=True)
class DatasetBatches:
    """Makes batches through the dataset's own methods, or by the `native` plan that stands for them."""

    dataset: Any
    native: Plan | None
    collate_fn: Collate | None
    on_error: str
    deferrer: Deferrer = field(default_factory=Deferrer)

    def make(self, indices: Ints, keys: Ints, destination: Destination) -> Collated:
        if self.native is None:
            return self.deferrer.run(self._make, indices, keys, destination)
        return self._make(indices, keys, destination)

    def _make(self, indices: Ints, keys: Ints, destination: Destination) -> Collated:
        started = time.perf_counter()
        if Chunk.seed_globals:
            seed_globals(derive(int(keys[0]), "batch"))
        if self.native is None:
            chunk, samples = self._fetch(indices, keys)
            chunk.costs.spent("source", time.perf_counter() - started)
        else:
            source = self.native.node.samples("a Loader")
            chunk = self.native.make(source, indices, keys, span(0, len(keys)), Context(destination))
        failures = [failure.named(int(indices[failure.slot])) for failure in chunk.failures]
        if not chunk or (failures and self.on_error != "skip"):
            return Collated(None, keys[:0], failures, chunk.costs)
        started = time.perf_counter()
        if self.collate_fn is not None:
            data = self.collate_fn(samples if self.native is None else chunk.samples())
        else:
            with alone():  # or torch would stack into shared memory, which is scarce and not used for sending
                data = default_collate(samples) if self.native is None else collate_as_torch(chunk, destination)
        chunk.costs.spent("batching", time.perf_counter() - started)
        return Collated(data, chunk.keys, failures, chunk.costs)

    def _fetch(self, indices: Ints, keys: Ints) -> tuple[Chunk, Any]:
        """A chunk of the indices that could be read, and their samples as the dataset gave them."""
        chunk, read = Chunk({WHOLE: Objects(indices.tolist())}, keys), partial(fetch, self.dataset)
        if not fetches_batches(self.dataset):
            return chunk, chunk.each(read, indices.tolist())
        try:
            return chunk, read(indices.tolist())
        except Exception as error:
            if self.on_error == "raise" or not blames_sample(error):
                raise
            chunk.each(read, indices[:, None].tolist())  # finds the bad samples
            if not chunk.failures:
                raise
        return chunk, read(chunk.columns[WHOLE].values()) if chunk else None


@dataclass(frozen=True)
class DatasetAssembler(Assembler):
    """Gives each job to one worker."""

    make_batch: Callable[[Ints, Ints], Collated]

    def _start(self, job: Job) -> Outcome[LoadedBatch]:
        batch: Outcome[LoadedBatch] = Outcome()
        self.threads.post(partial(batch.settle, self._load, job))
        return batch

    def _load(self, job: Job) -> LoadedBatch:
        made = first = self._make(job.indices, job.keys)
        if self.replaces and not len(made.keys):
            count = len(job.indices) if self.stats.on_error == "replace" else 1
            indices = job.indices[:count].copy()
            substitutes: list[Iterator[tuple[Source, int]]] = [job.substitutes(job, slot) for slot in range(count)]
            while not len(made.keys):
                for slot in {failure.slot for failure in made.failures if failure.slot < count}:
                    if (found := next(substitutes[slot], None)) is None:
                        return LoadedBatch(None, 0, job.after, job.last, first.failures, first.costs, unfilled=True)
                    indices[slot] = found[1]
                made = self._make(indices, job.keys[:count])
        data = self.transfer.send(made.data, made.keys, job.keys, None) if len(made.keys) else None
        return LoadedBatch(data, len(made.keys), job.after, job.last, first.failures, first.costs)

    def _make(self, indices: Ints, keys: Ints) -> Collated:
        if self.threads.stopped:
            raise CancelledError
        return self.make_batch(indices, keys)
