"""The threads of one iteration: workers, kept a few batches ahead of the consumer, and for streams a driver."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, Future, wait
from concurrent.futures import TimeoutError as FutureTimeout
from contextlib import closing, contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import torch

from pixelpipe.image.read_ahead import Turns, storage_is_slow
from pixelpipe.storage.cancel import Cancellation

J = TypeVar("J")
T = TypeVar("T")
Started = Generator[tuple[J, Future[T]], None, None]

_PATIENCE = 2.0  # seconds to wait for a thread that is stuck in the user's code or on the network
_PATIENCE_FOR_TASKS = 30.0  # seconds to wait for the batches that are under way
_running: set[Threads] = set()


class Threads:
    """With no workers, everything happens in the caller's thread when it is asked for.

    If it `may_hire` and storage turns out to be slow, half as many workers again are started. They are for waiting,
    since no more than `workers` get a turn to work.

    `timeout` limits the wait for a batch, in seconds. `downloads` says that other threads work for this iteration.
    """

    def __init__(
        self, workers: int, prepare: Callable[[], None], timeout: float | None = None, downloads: bool = False
    ) -> None:
        self.cancel = Cancellation()
        self.stopped = False
        self._workers = workers
        self._prepare = prepare
        self._turns = Turns(workers)
        self._spares = 0
        self.may_hire = False
        self._timeout = timeout
        self._needs_threads = downloads or workers > 0
        self._orphaned = False
        self._owner = os.getpid()
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._permits: SimpleQueue[bool] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        _running.add(self)
        try:
            for started in [self._hire(number) for number in range(workers)]:
                started.result()
        except BaseException:
            self.close()
            raise

    def post(self, task: Callable[[], None]) -> None:
        """Run a task that reports its own result, and ends at once if `stopped` is set."""
        if not self._workers:
            return task()
        if self.may_hire and storage_is_slow():
            self._hire_spares()
        self._tasks.put(task)
        if self.stopped:  # the workers may have ended, and nobody must wait for this
            raise CancelledError

    def ahead(self, started: Started[J, T], depth: int, may_block: bool) -> Generator[tuple[J, T], None, None]:
        """Each job with its result. When one is asked for, `depth` are under way, so at most one more batch than that
        is in memory. If starting a job may block, the driver does that."""
        if self._workers and may_block:
            started, depth = self._driven(started, depth), 1
        pending: deque[tuple[J, Future[T]]] = deque()
        result = Future.result if self._timeout is None else self._in_time
        with closing(started):
            while not self._orphaned:
                pending.extend(islice(started, self._depth(depth) - len(pending)))
                if not pending:
                    return
                yield pending[0][0], result(pending.popleft()[1])
            raise RuntimeError(
                "this iteration began before the process forked, and its threads stayed in the parent: "
                "start a new one with iter(loader)"
            )

    def _depth(self, depth: int) -> int:
        if not self._workers:
            return 1
        return max(depth, depth * (self._workers + self._spares) // (self._workers + 1))

    def _in_time(self, future: Future[T]) -> T:
        if not wait([future], self._timeout).done:
            raise self._late()
        return future.result()

    def _late(self) -> RuntimeError:
        return RuntimeError(f"the Loader timed out: no batch came within timeout={self._timeout} seconds")

    def _driven(self, started: Started[J, T], depth: int) -> Started[J, T]:
        results: SimpleQueue[Any] = SimpleQueue()

        def drive() -> None:
            try:
                with closing(started):
                    while self._permits.get() and not self.stopped and (item := next(started, None)):
                        results.put(item)
                        del item
                results.put(None)
            except BaseException as error:
                results.put(error)

        for _ in range(depth):
            self._permits.put(True)
        self._start("driver", drive)
        while True:
            try:
                item = results.get(timeout=self._timeout)
                if isinstance(item, tuple):
                    item[1].exception(self._timeout)  # waits, so that only a finished batch makes room for another
            except (Empty, FutureTimeout):
                raise self._late() from None
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            self._permits.put(True)
            yield item
            del item

    def stop(self) -> None:
        if not self.stopped and self._owner == os.getpid():
            self.stopped = True
            self.cancel.cancel()
            self._permits.put(False)
            for _ in range(2 * self._workers):  # also for spares, which may be starting now
                self._tasks.put(None)

    def close(self) -> None:
        self.stop()
        deadline = time.monotonic() + _PATIENCE
        for thread in self._threads:
            if thread is not threading.current_thread():  # the garbage collector may run anywhere
                thread.join(max(0.0, deadline - time.monotonic()))
        if not any(thread.is_alive() for thread in self._threads):
            _running.discard(self)

    def _start(self, name: str, target: Callable[[], None]) -> None:
        thread = threading.Thread(target=self.cancel.applied()(target), name=f"pixelpipe-{name}", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _hire_spares(self) -> None:
        self.may_hire = False
        with suppress(RuntimeError):  # no more threads can be started
            for number in range((self._workers + 1) // 2):
                self._hire(self._workers + number).result()
                self._spares += 1

    def _hire(self, number: int) -> Future[None]:
        """Start a worker. The result says whether it got as far as taking tasks."""
        started: Future[None] = Future()

        def enter() -> None:
            self._prepare()
            _use_one_core()

        def work() -> None:
            settle(started, enter)
            while task := self._tasks.get():
                self._turns.run(task)
                del task

        self._start(f"worker-{number}", work)
        return started


def settle(future: Future[T], fn: Callable[..., T], *arguments: Any) -> None:
    try:
        result = fn(*arguments)
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(result)


@contextmanager
def workers_paused() -> Iterator[None]:
    """Holds the workers of every Loader between two tasks, so that none draws from a global generator meanwhile."""
    paused, resumed = threading.Semaphore(0), threading.Event()

    def pause() -> None:
        paused.release()
        resumed.wait()

    running = [threads for threads in list(_running) if threads._workers and not threads.stopped]
    queues = [threads._tasks for threads in running for _ in range(threads._workers + threads._spares)]
    try:
        for tasks in queues:
            tasks.put(pause)
        deadline = time.monotonic() + _PATIENCE_FOR_TASKS
        for _ in queues:
            paused.acquire(timeout=max(0.0, deadline - time.monotonic()))
        yield
    finally:
        resumed.set()


def _use_one_core() -> None:
    """Keep torch from starting a team of threads under each worker. `torch.set_num_threads` would affect the model."""
    torch.get_num_threads()  # the first call in a thread applies the global setting
    with suppress(OSError, AttributeError):  # a build without OpenMP
        ctypes.CDLL(torch._C.__file__).omp_set_num_threads(1)


@atexit.register
def _close_all() -> None:
    """A thread that comes back from native code while the interpreter shuts down would abort the process."""
    for threads in list(_running):
        threads.close()


def _after_fork() -> None:
    for threads in list(_running):
        threads._orphaned, threads._workers = threads._needs_threads, 0


os.register_at_fork(after_in_child=_after_fork)
