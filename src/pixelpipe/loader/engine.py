"""Running one iteration: planning, workers and delivery, joined up."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from typing import Any

from pixelpipe.chunks.buffers import BufferPool
from pixelpipe.loader.agreement import in_step
from pixelpipe.loader.assembly import Assembler, Made, Make
from pixelpipe.loader.device import Delivery
from pixelpipe.loader.jobs import Job
from pixelpipe.loader.processes import Processes
from pixelpipe.loader.schedule import Schedule
from pixelpipe.loader.sifting import Crew
from pixelpipe.loader.state import Progress
from pixelpipe.loader.streams import Streams
from pixelpipe.loader.tally import Tally
from pixelpipe.loader.threads import Threads
from pixelpipe.loader.workers import Workers
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.blocks import CHUNK
from pixelpipe.sources.node import Node


class Engine:
    """Knows nothing of epochs. What it keeps between iterations (buffers, processes, a stream) only saves time."""

    def __init__(
        self,
        node: Node,
        workers: Workers,
        delivery: Delivery,
        collate_fn: Callable[[list[Any]], Any] | None,
        on_error: str,
    ) -> None:
        if on_error not in ("raise", "replace", "skip"):
            raise ValueError(f'on_error must be "raise", "replace" or "skip", not {on_error!r}')
        self.plan = Plan(node, as_bytes=delivery.leaves_cpu and collate_fn is None)
        self.workers, self.on_error = workers, on_error
        self._node = node
        self._delivery = delivery
        self._collate_fn = collate_fn
        self._pool: BufferPool | None = None
        self._processes: Processes | None = None
        self._streams = Streams()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pool": None, "_processes": None, "_streams": Streams()}

    def describe(self, batch_size: int) -> list[str]:
        lines = [f"Loader: batches of {batch_size}, by {self.workers.describe()}"]
        if self.plan.conversion is not None:
            lines.append(f"  sent to {self._delivery.device} as uint8, and converted there")
        return lines

    def run(self, schedule: Schedule, start: Progress, tally: Tally) -> Generator[tuple[Job, Made], None, None]:
        workers, indexed, place = self.workers.number(), self._node.indexed, schedule.place
        # Enough batches under way that each worker has a piece, with one to spare.
        # Pieces are for sharing a batch out. A lone worker takes larger ones, and so runs less Python for each image.
        piece_size = self.plan.piece_size * (2 if workers <= 1 and self.plan.piece_size == CHUNK else 1)
        pieces = -(-schedule.choice.batch_size // piece_size)
        depth = max(2, self.workers.ahead or 0, -(-(workers + 1) // pieces))
        delivery = self._delivery.begin(self.plan.conversion, keyed=schedule.edition > 1)
        pool = self._pool = self._pool or BufferPool(pinned=delivery.pins)
        make: Make = self.plan.make
        with ExitStack() as stack:
            processes = self._borrow_processes(workers, pool)  # before there are threads, in case they fork
            threads = Threads(workers, delivery.enter_thread, self.workers.timeout or None, self._node.info.remote)
            threads.may_hire = processes is None
            stack.callback(threads.close)
            if processes is not None:
                make = processes.make
                stack.callback(self._return_processes, processes)
            assembler = Assembler(
                threads, make, self.plan, piece_size, pool, self.on_error, place.world > 1, self._collate_fn, delivery
            )
            if indexed:
                jobs = self._indexed_jobs(stack, schedule, start, depth)
            else:
                jobs = self._streams.jobs(Crew(assembler, tally, workers + 1), schedule, start)
            stack.callback(threads.stop)
            ahead = threads.ahead(_started(jobs, assembler), depth, may_block=not indexed)
            batches: Iterator[tuple[Job, Made]] = stack.enter_context(closing(ahead))
            if not indexed and place.in_company and not schedule.choice.steps_per_epoch:
                batches = in_step(batches)
            for job, made in batches:
                tally.note(made.failures, made.costs)
                if made.unfilled:
                    tally.give_up("finding no good sample to put in a bad one's place")
                if made.size:
                    made.batch = delivery.receive(made.batch)
                yield job, made
                del made

    def _indexed_jobs(
        self, stack: ExitStack, schedule: Schedule, start: Progress, depth: int
    ) -> Generator[Job, None, None]:
        source = self.plan.node.samples("a Loader")
        source = source if source.info.shard_sizes is None else stack.enter_context(source.open())
        layout = schedule.layout(source, start)
        if layout.steps.uneven:
            warnings.warn(
                f"too few samples remain to give each of {schedule.place.world} ranks a last step, so some take one "
                "step fewer, which hangs a job that synchronises at every step: pass drop_last=True or a larger "
                "batch_size",
                stacklevel=4,
            )
        return schedule.jobs(layout, start.epoch, depth)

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


def _started(jobs: Generator[Job, None, None], assembler: Assembler) -> Generator[tuple[Job, Future[Made]], None, None]:
    with closing(jobs):
        for job in jobs:
            yield job, assembler.start(job)
