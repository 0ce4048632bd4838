"""The threads of one iteration: workers, and a driver that keeps them a few batches ahead of the consumer."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import time
import weakref
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

import torch

from pixelpipe.image.batch import CancelFlag

T = TypeVar("T")

_PATIENCE = 2.0  # seconds to wait for a thread that is stuck in the user's code or on the network
_END = object()
_running: weakref.WeakSet[Threads] = weakref.WeakSet()


class Threads:
    """With no workers, everything happens in the caller's thread when it is asked for."""

    def __init__(self, workers: int) -> None:
        self.cancel = CancelFlag()
        self.stopped = False
        self._workers = workers
        self._owner = os.getpid()
        self._tasks: SimpleQueue[tuple[Future[Any], Callable[..., Any], tuple[Any, ...]] | None] = SimpleQueue()
        self._permits: SimpleQueue[bool] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        _running.add(self)
        for number in range(workers):
            self._start(f"worker-{number}", self._work)

    def submit(self, fn: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        if not self._workers:
            future.set_result(fn(*arguments))
        else:
            self._tasks.put((future, fn, arguments))
            if self.stopped:  # the workers may have ended, and nobody must wait for this
                raise CancelledError
        return future

    def ahead(self, items: Generator[T, None, None], depth: int) -> Generator[T, None, None]:
        """The same items, made by the driver up to `depth` before they are taken."""
        if not self._workers:
            with closing(items):
                yield from items
            return
        results: SimpleQueue[Any] = SimpleQueue()
        for _ in range(depth):
            self._permits.put(True)
        self._start("driver", self._drive, items, results)
        while (item := results.get()) is not _END:
            if isinstance(item, BaseException):
                raise item
            yield item
            del item

    def taken(self) -> None:
        """One item from `ahead` is finished, so another may be started."""
        if self._workers:
            self._permits.put(True)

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

    def _start(self, name: str, target: Callable[..., None], *arguments: Any) -> None:
        self._threads.append(threading.Thread(target=target, args=arguments, name=f"pixelpipe-{name}", daemon=True))
        self._threads[-1].start()

    def _drive(self, items: Generator[Any, None, None], results: SimpleQueue[Any]) -> None:
        try:
            with closing(items):
                while self._permits.get() and not self.stopped and (item := next(items, _END)) is not _END:
                    results.put(item)
                    del item  # it must not keep a batch's memory from being reused
            results.put(_END)
        except BaseException as error:
            results.put(error)

    def _work(self) -> None:
        _use_one_core()
        while task := self._tasks.get():
            future, fn, arguments = task
            try:
                if self.stopped:
                    raise CancelledError
                future.set_result(fn(*arguments))
            except BaseException as error:
                future.set_exception(error)
            del task, future, fn, arguments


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
