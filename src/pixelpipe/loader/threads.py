"""The threads of one iteration: workers, kept a few batches ahead of the consumer, and for streams a driver."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

import torch

from pixelpipe.image.batch import CancelFlag

J = TypeVar("J")
T = TypeVar("T")
Started = Generator[tuple[J, Future[T]], None, None]

_PATIENCE = 2.0  # seconds to wait for a thread that is stuck in the user's code or on the network
_running: weakref.WeakSet[Threads] = weakref.WeakSet()


class Threads:
    """With no workers, everything happens in the caller's thread when it is asked for."""

    def __init__(self, workers: int, prepare: Callable[[], None]) -> None:
        self.cancel = CancelFlag()
        self.stopped = False
        self._workers = workers
        self._owner = os.getpid()
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._permits: SimpleQueue[bool] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        _running.add(self)
        for number in range(workers):
            self._start(f"worker-{number}", partial(self._work, prepare))

    def post(self, task: Callable[[], None]) -> None:
        """Run a task that reports its own result, and ends at once if `stopped` is set."""
        if not self._workers:
            return task()
        self._tasks.put(task)
        if self.stopped:  # the workers may have ended, and nobody must wait for this
            raise CancelledError

    def ahead(self, started: Started[J, T], depth: int, may_block: bool) -> Generator[tuple[J, T], None, None]:
        """Each job with its result. When one is asked for, `depth` are under way, so at most one more batch than that
        is in memory. If starting a job may block, the driver does that."""
        if self._workers and may_block:
            started, depth = self._driven(started, depth), 1
        pending: deque[tuple[J, Future[T]]] = deque()
        with closing(started):
            while True:
                pending.extend(islice(started, (depth if self._workers else 1) - len(pending)))
                if not pending:
                    return
                yield pending[0][0], pending.popleft()[1].result()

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
        while item := results.get():
            if isinstance(item, BaseException):
                raise item
            item[1].exception()  # waits, so that only a finished batch makes room for another
            self._permits.put(True)
            yield item
            del item

    def stop(self) -> None:
        if not self.stopped and self._owner == os.getpid():
            self.stopped = True
            self.cancel.set()
            self._permits.put(False)
            for _ in range(self._workers):
                self._tasks.put(None)

    def close(self) -> None:
        self.stop()
        deadline = time.monotonic() + _PATIENCE
        for thread in self._threads:
            if thread is not threading.current_thread():  # the garbage collector may run anywhere
                thread.join(max(0.0, deadline - time.monotonic()))

    def _start(self, name: str, target: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=target, name=f"pixelpipe-{name}", daemon=True))
        self._threads[-1].start()

    def _work(self, prepare: Callable[[], None]) -> None:
        prepare()
        _use_one_core()
        while task := self._tasks.get():
            task()
            del task


def settle(future: Future[T], fn: Callable[..., T], *arguments: Any) -> None:
    try:
        future.set_result(fn(*arguments))
    except BaseException as error:
        future.set_exception(error)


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
