"""Running one iteration: planning, workers and delivery, joined up."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from typing import Any

import torch

from pixelpipe.chunks.buffers import BufferPool
from pixelpipe.loader.assembly import Assembler, Made, Make
from pixelpipe.loader.device import Delivery
from pixelpipe.loader.jobs import Job, Schedule
from pixelpipe.loader.processes import Processes
from pixelpipe.loader.state import Progress
from pixelpipe.loader.streams import StreamPlan, in_step
from pixelpipe.loader.tally import Tally
from pixelpipe.loader.threads import Threads
from pixelpipe.loader.topology import default_workers
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.node import Node


class Engine:
    """Knows nothing of epochs. What it keeps between iterations, idle buffers and processes, only saves time."""

    def __init__(
        self,
        node: Node,
        batch_size: int,
        workers: int | None,
        processes: bool,
        device: torch.device | str | int | None,
        collate_fn: Callable[[list[Any]], Any] | None,
        batch_transform: Any,
        on_error: str,
    ) -> None:
        self._device = None if device is None else torch.device(device)
        if self._device is not None and self._device.type == "cuda" and not torch.cuda.is_available():
            raise RuntimeError(
                f"device={device!r} needs CUDA, which this torch cannot reach: leave device out for the CPU"
            )
        elsewhere = self._device is not None and self._device.type != "cpu"
        self.plan = Plan(node, as_bytes=elsewhere and collate_fn is None)
        self._indexed = node.indexed
        self._batch_size = batch_size
        self._workers = workers
        self._use_processes = processes and workers != 0
        self._collate_fn = collate_fn
        self._batch_transform = batch_transform
        self._on_error = on_error
        self._pool: BufferPool | None = None
        self._delivery: Delivery | None = None
        self._processes: Processes | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pool": None, "_delivery": None, "_processes": None}

    def _worker_count(self) -> int:
        return default_workers() if self._workers is None else self._workers

    def describe(self) -> str:
        kind = "processes, which seed the global generators for each sample" if self._use_processes else "threads"
        lines = [f"Loader: batches of {self._batch_size}, by {self._worker_count()} worker {kind}"]
        if self.plan.conversion is not None:
            lines.append(f"  sent to {self._device} as uint8, and converted there")
        return "\n".join(lines)

    def run(self, schedule: Schedule, start: Progress, tally: Tally) -> Generator[tuple[Job, Made], None, None]:
        workers = self._worker_count()
        # Enough batches under way that each worker has a piece, with one to spare.
        depth = max(2, -(-(workers + 1) // -(-self._batch_size // self.plan.piece_size)))
        if self._pool is None:
            self._pool = BufferPool(pinned=self._device is not None and self._device.type == "cuda")
        if self._delivery is None:  # one side stream for good, since CUDA memory is cached by stream
            self._delivery = Delivery(self._device, self.plan.conversion, self._batch_transform)
        delivery = self._delivery
        make: Make = self.plan.make
        with ExitStack() as stack:
            processes = self._borrow_processes(workers, self._pool)  # before there are threads, in case they fork
            threads = Threads(workers, delivery.enter_thread)
            stack.callback(threads.close)
            if processes is not None:
                make = processes.make
                stack.callback(self._return_processes, processes)
            never_empty = schedule.place.world > 1
            assembler = Assembler(
                threads,
                make,
                self.plan.schema,
                self._pool,
                self.plan.piece_size,
                self._on_error,
                never_empty,
                self._collate_fn,
                delivery,
            )
            if self._indexed:
                source = self.plan.node.samples("a Loader")
                source = source if source.info.shard_sizes is None else stack.enter_context(source.open())
                jobs = schedule.jobs(source, start, depth)
            else:
                jobs = StreamPlan(
                    self.plan.sifting, schedule, assembler.sift, tally, self.plan.piece_size, workers + 1
                ).jobs(start)
            stack.callback(threads.stop)
            ahead = threads.ahead(_started(jobs, assembler), depth, may_block=not self._indexed)
            batches: Iterator[tuple[Job, Made]] = stack.enter_context(closing(ahead))
            if not self._indexed and never_empty and schedule.place.connected and not schedule.steps_per_epoch:
                batches = in_step(batches)
            for job, made in batches:
                tally.note(made.failures, made.costs)
                if made.unfilled:
                    tally.give_up("finding no good sample to put in a bad one's place")
                delivery.receive(made.batch)
                yield job, made
                del made

    def _borrow_processes(self, count: int, pool: BufferPool) -> Processes | None:
        if not self._use_processes:
            return None
        kept, self._processes = self._processes, None
        return kept if kept is not None and kept.idle else Processes(self.plan, count, pool)

    def _return_processes(self, processes: Processes) -> None:
        if processes.idle:
            self._processes = processes
        else:
            processes.close()


def _started(jobs: Generator[Job, None, None], assembler: Assembler) -> Generator[tuple[Job, Future[Made]], None, None]:
    with closing(jobs):
        for job in jobs:
            yield job, assembler.start(job)
