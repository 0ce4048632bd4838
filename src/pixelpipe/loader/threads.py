"""The threads of one iteration: workers, kept a few batches ahead of the consumer, and for streams a planner."""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TypeVar

from pixelpipe.image.read_ahead import Turns, storage_is_slow
from pixelpipe.integrations.torch_workers import use_one_core
from pixelpipe.loader.outcome import Outcome
from pixelpipe.storage.cancel import Cancellation

T = TypeVar("T")
Outcomes = Generator[Outcome[T], None, None]

_PATIENCE = 2.0  # seconds to wait for a thread that is stuck in the user's code or on the network
_PATIENCE_FOR_TASKS = 30.0  # seconds to wait for the batches that are under way
_running: set[Threads] = set()


class Threads:
    """Runs tasks on `count` workers. With none, everything happens in the caller's thread, when it is asked for.

    If it `may_grow` and storage turns out to be slow, half as many workers again are started. They are for waiting,
    since no more than `count` get a turn to work.

    `timeout` limits the wait for a batch, in seconds. `downloads` says that other threads work for this iteration.
    """

    def __init__(
        self, count: int, prepare: Callable[[], None], timeout: float | None, downloads: bool, may_grow: bool
    ) -> None:
        self.cancel = Cancellation()
        self.stopped = False
        self.count = count
        self._prepare = prepare
        self._turns = Turns(count)
        self._spares = 0
        self._may_grow = may_grow
        self._timeout = timeout
        self._needs_threads = downloads or count > 0
        self._orphaned = False
        self._closed_at_exit = False
        self._owner = os.getpid()
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._permits: SimpleQueue[bool] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        _running.add(self)
        try:
            for started in [self._start_worker(number) for number in range(count)]:
                started.result()
        except BaseException:
            self.close()
            raise

    def post(self, task: Callable[[], None]) -> None:
        """Runs a task that reports its own result, and ends at once if `stopped` is set."""
        if not self.count:
            return task()
        if self._may_grow and storage_is_slow():
            self._start_spares()
        self._tasks.put(task)
        if self.stopped:  # the workers may have ended, and nobody must wait for this
            raise CancelledError

    def results(self, outcomes: Outcomes[T], depth: int, may_block: bool) -> Generator[T, None, None]:
        """Each outcome's result, after which the workers stop. When one is asked for, `depth` are under way, so at most
        one more batch than that is in memory. If getting an outcome may block, the planner thread does that."""
        if self.count and may_block:
            outcomes, depth = self._from_planner(outcomes, depth), 1
        pending: deque[Outcome[T]] = deque()
        try:
            with closing(outcomes):
                while not self._orphaned:
                    under_way = depth if self.count else 1
                    if self._spares and storage_is_slow():  # a busy machine may make it seem so, for a moment
                        under_way = depth * (self.count + self._spares) // (self.count + 1)
                    pending.extend(islice(outcomes, max(0, under_way - len(pending))))
                    if not pending:
                        return
                    yield self._finished(pending.popleft()).result()
        finally:
            self.stop()
        raise RuntimeError(
            "this iteration began before the process forked, and its threads stayed in the parent: "
            "start a new one with iter(loader)"
        )

    def _finished(self, outcome: Outcome[T]) -> Outcome[T]:
        if not outcome.wait(self._timeout):
            raise self._timed_out()
        return outcome

    def _timed_out(self) -> RuntimeError:
        return RuntimeError(f"the Loader timed out: no batch came within timeout={self._timeout} seconds")

    def _from_planner(self, outcomes: Outcomes[T], depth: int) -> Outcomes[T]:
        started: SimpleQueue[Outcome[T] | BaseException | None] = SimpleQueue()

        def plan() -> None:
            try:
                with closing(outcomes):
                    while self._permits.get() and not self.stopped and (outcome := next(outcomes, None)):
                        started.put(outcome)
                        del outcome
                started.put(None)
            except BaseException as error:
                started.put(error)

        for _ in range(depth):
            self._permits.put(True)
        self._start("planner", plan)
        while True:
            try:
                item = started.get(timeout=self._timeout)
            except Empty:
                raise self._timed_out() from None
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            self._finished(item)  # waits, so that only a finished batch makes room for another
            self._permits.put(True)
            yield item
            del item

    def stop(self) -> None:
        if not self.stopped and self._owner == os.getpid():
            self.stopped = True
            self.cancel.cancel()
            self._permits.put(False)
            for _ in range(2 * self.count):  # also for spares, which may be starting now
                self._tasks.put(None)

    def close(self) -> None:
        if self._closed_at_exit:  # an iterator that was left open is freed later, when modules may have been emptied
            return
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

    def _start_spares(self) -> None:
        self._may_grow = False
        with suppress(RuntimeError):  # no more threads can be started
            for number in range((self.count + 1) // 2):
                self._start_worker(self.count + number).result()
                self._spares += 1

    def _start_worker(self, number: int) -> Outcome[None]:
        """Starts a worker. The result says whether it got as far as taking tasks."""
        started: Outcome[None] = Outcome()

        def enter() -> None:
            self._prepare()
            use_one_core()

        def work() -> None:
            started.settle(enter)
            while task := self._tasks.get():
                self._turns.run(task)
                del task

        self._start(f"worker-{number}", work)
        return started


@contextmanager
def workers_paused() -> Iterator[None]:
    """Holds the workers of every Loader between two tasks, so that none draws from a global generator meanwhile."""
    paused, resumed = threading.Semaphore(0), threading.Event()

    def pause() -> None:
        paused.release()
        resumed.wait()

    running = [threads for threads in list(_running) if threads.count and not threads.stopped]
    queues = [threads._tasks for threads in running for _ in range(threads.count + threads._spares)]
    try:
        for tasks in queues:
            tasks.put(pause)
        deadline = time.monotonic() + _PATIENCE_FOR_TASKS
        for _ in queues:
            paused.acquire(timeout=max(0.0, deadline - time.monotonic()))
        yield
    finally:
        resumed.set()


@atexit.register
def _close_all() -> None:
    """A thread that comes back from native code while the interpreter shuts down would abort the process."""
    for threads in list(_running):
        threads.close()
        threads._closed_at_exit = True


def _after_fork() -> None:
    for threads in list(_running):
        threads._orphaned, threads.count = threads._needs_threads, 0


os.register_at_fork(after_in_child=_after_fork)
