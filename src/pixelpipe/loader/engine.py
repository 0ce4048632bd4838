"""`Engine`: starts the workers for an iteration, and hands out the batches that they make."""

from __future__ import annotations

import multiprocessing
import time
import warnings
from contextlib import ExitStack, closing
from functools import cached_property, partial

from pixelpipe.chunks.buffers import BufferPool, Destination
from pixelpipe.chunks.padding import Padding
from pixelpipe.image.seek_table import shared_table
from pixelpipe.loader.assembly import Assembler, Batches, Collate
from pixelpipe.loader.dataset_batches import DatasetAssembler
from pixelpipe.loader.device import DeviceOptions, DeviceTransfer
from pixelpipe.loader.epoch_plan import EpochPlan
from pixelpipe.loader.options import WorkerOptions, optional_number
from pixelpipe.loader.processes import Processes
from pixelpipe.loader.rank_store import has_process_group
from pixelpipe.loader.state import END, Progress
from pixelpipe.loader.stats import Stats
from pixelpipe.loader.threads import Threads
from pixelpipe.loader.work import Work, choose_work
from pixelpipe.order.keys import derive
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.base import Source
from pixelpipe.sources.blocks import CHUNK
from pixelpipe.sources.node import Node
from pixelpipe.stages.select import Select


class Engine:
    """Runs any kind of epoch plan. What it keeps between iterations only saves time.

    `dataset` is the torch Dataset that the node reads, if the Loader was given one.
    """

    def __init__(
        self,
        node: Node,
        dataset: object,
        workers: WorkerOptions,
        device: DeviceOptions,
        collate_fn: Collate | None,
        on_error: str,
        max_errors: int | None,
    ) -> None:
        if on_error not in ("raise", "replace", "skip"):
            raise ValueError(f'on_error must be "raise", "replace" or "skip", not {on_error!r}')
        self.plan = Plan(node, as_bytes=device.leaves_cpu and collate_fn is None)
        self.workers = workers
        self.stats = Stats()  # of the latest iteration
        self._dataset, self._device, self._collate_fn = dataset, device, collate_fn
        self._on_error, self._max_errors = on_error, optional_number("max_errors", max_errors, 0)
        self._pool: BufferPool | None = None
        self._processes: Processes | None = None
        self._seek_table = shared_table()  # which lasts while a loader holds it

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_pool": None, "_processes": None}

    def count_workers(self) -> int:
        """An IterableDataset is read by the caller. So by default is any Dataset in a daemon, which may not fork."""
        if self._dataset is not None and not self.plan.node.indexed:
            return 0
        if self.workers.given is None and multiprocessing.current_process().daemon:
            return 0 if self._work().needs_processes else self.workers.count()
        return self.workers.count()

    def describe(self, batch_size: int) -> list[str]:
        count = self.count_workers()
        in_processes = count and self._work().needs_processes
        kind = "processes, which seed the global generators for each sample" if in_processes else "threads"
        lines = [f"Loader: batches of {batch_size}, by {count} worker {kind}"]
        if self.plan.conversion is not None:
            lines.append(f"  sent to {self._device.device} as uint8, and converted there")
        return lines

    def run(self, epoch: EpochPlan, start: Progress) -> Batches:
        """The epoch's batches after `start`. One whose samples were all skipped has the size 0."""
        asked_at, options, ranks = time.perf_counter(), epoch.options, epoch.ranks
        if options.as_dataloader and not options.node.indexed and self.workers.given:
            raise ValueError(
                "with num_workers, an IterableDataset expects to run once in each worker, which pp.DataLoader does. "
                "A Loader reads it just once: for that, leave out num_workers, or pass pp.Pipe(dataset)"
            )
        slack = options.batch_size if ranks.world > 1 else 0  # a run of bad samples goes to the ranks in batches
        stats = Stats(options.node.source.info.name, self._on_error, self._max_errors, _expected(epoch), slack)
        self.stats = stats
        if start.position == END:
            return
        # A stream's ranks agree on each step. Others that may wait for each other must all take every step.
        in_step = ranks.world > 1 and has_process_group() and (options.node.indexed or not ranks.connected)
        with ExitStack() as stack:
            assembler = self._start_workers(stack, epoch, stats)
            for batch in stack.enter_context(closing(epoch.batches(start, assembler))):
                stats.add(batch.failures, batch.costs)
                if batch.unfilled:
                    stats.give_up("finding no good sample to put in a bad one's place")
                if batch.size:
                    batch.data = assembler.transfer.receive(batch.data)
                    stats.handed_out(batch.size, asked_at)
                elif in_step:
                    stats.give_up(
                        "a batch with no good sample, whose step the other ranks would wait for: "
                        'on_error="replace" fills it with other samples'
                    )
                yield batch
                if batch.size:
                    asked_at = time.perf_counter()
                del batch
        if start.position == 0:
            stats.finish()

    def _start_workers(self, stack: ExitStack, epoch: EpochPlan, stats: Stats) -> Assembler:
        plan, count, work = self.plan, self.count_workers(), self._work()
        pool = self._pool = self._pool or BufferPool()
        processes = None
        if count and work.needs_processes:  # before there are threads, in case they fork
            processes = self._borrow_processes(work, count, derive(epoch.seed, epoch.epoch, epoch.ranks.rank), pool)
        elif count and self.workers.init_fn is not None:
            warnings.warn("worker_init_fn is not called, since the workers run none of your code", stacklevel=5)
        batches = None if work.follows_plan and processes is None else work.batches  # if one worker makes a whole batch
        # Pieces are for sharing a batch out. A lone worker takes larger ones, and so runs less Python for each image.
        piece_size = plan.piece_size * (2 if count <= 1 and plan.piece_size == CHUNK else 1)
        # Enough batches under way that each worker has a piece, with one to spare.
        pieces = 1 if batches else -(-epoch.options.batch_size // piece_size)
        depth = max(2, self.workers.prefetch, -(-(count + 1) // pieces))
        transfer = DeviceTransfer(
            self._device, plan.conversion if work.follows_plan else None, epoch.rules.keys_batch_transform
        )
        threads = Threads(count, transfer.enter_thread, self.workers.timeout, plan.node.info.remote, processes is None)
        stack.callback(threads.close)
        if processes is not None:
            stack.callback(self._return_processes, processes)
        make = plan.make if processes is None else processes.make
        # Ranks that take a fixed number of steps go round the data anyway, so an empty batch may get a substitute.
        replaces = self._on_error == "replace" or (
            self._on_error == "skip" and epoch.ranks.world > 1 and epoch.options.steps_per_epoch is not None
        )
        parts = plan, make, threads, piece_size, depth, pool, self._collate_fn, transfer, stats, replaces
        if batches is None:
            return Assembler(*parts, self._required, self._dataset is not None)
        here = partial(batches.make, destination=Destination())
        return DatasetAssembler(*parts, (), True, here if processes is None else processes.make_batch)

    def _work(self) -> Work:
        return choose_work(self.plan, self._dataset, self.workers, self._collate_fn, self._on_error)

    @cached_property
    def _required(self) -> list[str]:
        """The fields that were selected, where a batch needs them of every sample and may leave a sample out."""
        batches_fields = self._collate_fn is None or Padding.of(self._collate_fn)
        if self._on_error == "raise" or not batches_fields or not _selects(self.plan.pruned):
            return []
        return sorted(name for name in self.plan.schema.names or () if not name.startswith("__"))

    def _borrow_processes(self, work: Work, count: int, seed: int, pool: BufferPool) -> Processes:
        kept, self._processes = self._processes, None
        if (
            kept is not None
            and kept.idle
            and kept.work.dataset is work.dataset
            and kept.work.follows_plan == work.follows_plan
        ):
            return kept
        return Processes(work, self.workers, count, seed % 2**62, pool)

    def _return_processes(self, processes: Processes) -> None:
        """Starting them may take seconds. But new ones are needed to see what a script changes in a dataset."""
        if processes.idle and (self.workers.persistent or processes.work.dataset is None):
            self._processes = processes
        else:
            processes.close()


def _expected(epoch: EpochPlan) -> int | None:
    """About how many samples this rank reads in the epoch, if that is known beforehand."""
    options, sampler = epoch.options, epoch.options.sampler
    if options.steps_per_epoch is not None and options.node.indexed:
        return options.steps_per_epoch * options.batch_size
    if sampler is not None and sampler.length is not None:
        size = sampler.length * (options.batch_size if sampler.batched else 1)
        return size if options.presharded else size // epoch.ranks.world
    return len(options.node.source) // epoch.ranks.world if isinstance(options.node.source, Source) else None


def _selects(node: Node) -> bool:
    """Whether all of its samples pass through a `.select`."""
    if any(isinstance(stage, Select) for stage in node.stages):
        return True
    return bool(node.source.nodes) and node.source.passes_fields and all(map(_selects, node.source.nodes))
