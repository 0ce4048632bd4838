"""`Engine`: starts the workers for an iteration, and hands out the batches that they make."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing

from pixelpipe.chunks.buffers import BufferPool
from pixelpipe.loader.assembly import Assembler, Batches, Collate
from pixelpipe.loader.device import DeviceOptions, DeviceTransfer
from pixelpipe.loader.epoch_plan import EpochPlan
from pixelpipe.loader.options import WorkerOptions, optional_number
from pixelpipe.loader.processes import Processes
from pixelpipe.loader.state import END, Progress
from pixelpipe.loader.stats import Stats
from pixelpipe.loader.threads import Threads
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.blocks import CHUNK
from pixelpipe.sources.node import Node


class Engine:
    """Runs any kind of epoch plan. What it keeps between iterations (buffers and processes) only saves time."""

    def __init__(
        self,
        node: Node,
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
        self._device, self._collate_fn = device, collate_fn
        self._on_error, self._max_errors = on_error, optional_number("max_errors", max_errors, 0)
        self._pool: BufferPool | None = None
        self._processes: Processes | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_pool": None, "_processes": None}

    def describe(self, batch_size: int) -> list[str]:
        in_processes = self.workers.in_processes
        kind = "processes, which seed the global generators for each sample" if in_processes else "threads"
        lines = [f"Loader: batches of {batch_size}, by {self.workers.count()} worker {kind}"]
        if self.plan.conversion is not None:
            lines.append(f"  sent to {self._device.device} as uint8, and converted there")
        return lines

    def run(self, epoch: EpochPlan, start: Progress) -> Batches:
        """The epoch's batches after `start`. One whose samples were all skipped has the size 0."""
        asked_at = time.perf_counter()
        stats = self.stats = Stats(epoch.options.node.source.info.name, self._on_error, self._max_errors)
        if start.position == END:
            return
        with ExitStack() as stack:
            assembler = self._start_workers(stack, epoch, stats)
            for batch in stack.enter_context(closing(epoch.batches(start, assembler))):
                stats.add(batch.failures, batch.costs)
                if batch.unfilled:
                    stats.give_up("finding no good sample to put in a bad one's place")
                if batch.size:
                    batch.data = assembler.transfer.receive(batch.data)
                    stats.handed_out(batch.size, asked_at)
                yield batch
                if batch.size:
                    asked_at = time.perf_counter()
                del batch
        if stats.failures and not stats.images and start.position == 0:
            stats.give_up("an epoch in which no sample could be loaded")

    def _start_workers(self, stack: ExitStack, epoch: EpochPlan, stats: Stats) -> Assembler:
        plan, count = self.plan, self.workers.count()
        # Pieces are for sharing a batch out. A lone worker takes larger ones, and so runs less Python for each image.
        piece_size = plan.piece_size * (2 if count <= 1 and plan.piece_size == CHUNK else 1)
        # Enough batches under way that each worker has a piece, with one to spare.
        pieces = -(-epoch.options.batch_size // piece_size)
        depth = max(2, self.workers.prefetch, -(-(count + 1) // pieces))
        transfer = DeviceTransfer(self._device, plan.conversion, epoch.rules.keys_batch_transform)
        pool = self._pool = self._pool or BufferPool()
        processes = self._borrow_processes(count, pool)  # before there are threads, in case they fork
        threads = Threads(count, transfer.enter_thread, self.workers.timeout, plan.node.info.remote, processes is None)
        stack.callback(threads.close)
        if processes is not None:
            stack.callback(self._return_processes, processes)
        make = plan.make if processes is None else processes.make
        # A rank that skipped a whole batch would leave the others waiting.
        replaces = self._on_error == "replace" or (self._on_error == "skip" and epoch.ranks.world > 1)
        return Assembler(plan, make, threads, piece_size, depth, pool, self._collate_fn, transfer, stats, replaces)

    def _borrow_processes(self, count: int, pool: BufferPool) -> Processes | None:
        if not self.workers.in_processes:
            return None
        kept, self._processes = self._processes, None
        return kept if kept is not None and kept.idle else Processes(self.plan, self.workers, count, pool)

    def _return_processes(self, processes: Processes) -> None:
        if processes.idle:
            self._processes = processes
        else:
            processes.close()
