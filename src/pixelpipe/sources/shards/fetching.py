"""Fetches shards in the background, ahead of their readers."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from pixelpipe.storage.cancel import Cancellation, interruptible, pause
from pixelpipe.storage.errors import CancelledError

T = TypeVar("T")

_THREADS = 8  # a whole window waits for the server only once
_JOIN_SECONDS = 1.0  # a thread that is connecting cannot be interrupted, and is left to time out


class _Job(Generic[T]):
    result: T | None = None
    error: BaseException | None = None
    started = done = False
    waiters = 0

    def __init__(self) -> None:
        self.cancellation = Cancellation()


class Fetcher(Generic[T]):
    """Runs `fetch(number)` for the numbers that are wanted, in order, and holds the results while they are."""

    def __init__(self, fetch: Callable[[int], T]) -> None:
        self._fetch = fetch
        self._changed = threading.Condition()
        self._jobs: dict[int, _Job[T]] = {}
        self._alive: WeakValueDictionary[int, T] = WeakValueDictionary()  # results that a reader still holds
        self._threads: set[threading.Thread] = set()
        self._closed = False

    def want(self, numbers: Iterable[int]) -> None:
        """Start on these, and let go of all others that nobody is waiting for."""
        with self._changed:
            before, self._jobs = self._jobs, {number: job for number, job in self._jobs.items() if job.waiters}
            for number in numbers:
                self._jobs.setdefault(number, before.get(number) or self._new(number))
            for number in before.keys() - self._jobs.keys():
                before[number].cancellation.cancel()
            self._start_threads()

    def get(self, numbers: Iterable[int]) -> list[T]:
        """Wait for these, which go to the front of the queue, unless the caller's work is cancelled."""
        with interruptible(self._wake), self._changed:
            jobs = {number: self._jobs.get(number) or self._new(number) for number in numbers}
            self._jobs = jobs | self._jobs
            for job in jobs.values():
                job.waiters += 1
            try:
                self._start_threads()
                return [self._result(job) for job in jobs.values()]
            finally:
                for job in jobs.values():
                    job.waiters -= 1

    def close(self) -> None:
        with self._changed:
            self._closed = True
            jobs, self._jobs = self._jobs, {}
            threads = self._threads - {threading.current_thread()}
            self._changed.notify_all()
        for job in jobs.values():
            job.cancellation.cancel()
        deadline = time.monotonic() + _JOIN_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _result(self, job: _Job[T]) -> T:
        while not (job.done or self._closed):
            pause()
            self._changed.wait()
        if job.result is None:
            raise job.error or CancelledError("the iteration has ended")
        return job.result

    def _new(self, number: int) -> _Job[T]:
        job: _Job[T] = _Job()
        job.result = self._alive.get(number)
        job.started = job.done = job.result is not None
        return job

    def _start_threads(self) -> None:
        unfinished = 0 if self._closed else sum(not job.done for job in self._jobs.values())
        while len(self._threads) < min(unfinished, _THREADS):
            thread = threading.Thread(target=self._work, name="pixelpipe-fetch", daemon=True)
            self._threads.add(thread)
            thread.start()

    def _work(self) -> None:
        while self._work_once():
            pass

    def _work_once(self) -> bool:
        """A call of its own, so that no variable keeps a finished shard open."""
        with self._changed:
            number, job = next((item for item in self._jobs.items() if not item[1].started), (0, None))
            if job is None or self._closed:
                self._threads.discard(threading.current_thread())
                return False
            job.started = True
        try:
            with job.cancellation.applied():
                job.result = self._alive[number] = self._fetch(number)
        except BaseException as error:
            job.error = error
        with self._changed:
            job.done = True
            self._changed.notify_all()
        return True
