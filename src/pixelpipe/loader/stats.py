"""`Stats`: counts what an iteration did, and ends it when bad samples are too many."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Sequence

from pixelpipe.chunks.chunk import Costs
from pixelpipe.chunks.failures import Failure
from pixelpipe.storage.terminal import escape

_log = logging.getLogger("pixelpipe")

_ALWAYS_ALLOWED, _ALLOWED_SHARE = 100, 0.05
_ALLOWED_UNTIL_THE_END = 10_000  # of a stream whose length is not known
_LOGGED = 100  # as warnings


class Stats:
    """By default a share of the `expected` samples may be bad, and `slack` more, wherever in the epoch they come."""

    def __init__(
        self,
        origin: str = "",
        on_error: str = "raise",
        max_errors: int | None = None,
        expected: int | None = None,
        slack: int = 0,
    ) -> None:
        self.origin, self.on_error = origin, on_error
        self.images = self.batches = self.failures = 0
        self._waited = 0.0
        self._max_errors, self._expected, self._slack = max_errors, expected, slack
        self._latest: Failure | None = None
        self._costs = Costs()
        self._started = self._stopped = time.perf_counter()
        self._lock = threading.Lock()  # a stream's planner thread counts beside the consumer

    def __reduce__(self) -> tuple[object, ...]:
        return Stats, ()  # a copy of a Loader has not run yet

    def add(self, failures: Sequence[Failure], costs: Costs) -> None:
        """Raises the first failure or logs them, as `on_error` says."""
        with self._lock:
            self._costs.add(costs)
            for failure in sorted(failures, key=lambda failure: failure.slot) if failures else ():
                self.failures += 1
                self._latest = failure
                if self.on_error == "raise":
                    raise failure.explained(self.origin)
                self._log(failure)
                self._check(_ALLOWED_UNTIL_THE_END if self._expected is None else _ALWAYS_ALLOWED)

    def finish(self) -> None:
        """After a whole epoch."""
        if self.failures and not self.images:
            self.give_up("an epoch in which no sample could be loaded")
        self._check(_ALWAYS_ALLOWED)

    def _check(self, least: int) -> None:
        share = int(_ALLOWED_SHARE * max(self._expected or 0, self.images)) + self._slack
        if self.failures > (max(least, share) if self._max_errors is None else self._max_errors):
            self.give_up(f"{self.failures} bad samples in this epoch, which is more than max_errors allows")

    def _log(self, failure: Failure) -> None:
        count, error = self.failures, failure.error
        level = logging.WARNING if count <= _LOGGED else logging.DEBUG
        _log.log(level, "bad sample %s of %s: %s: %s", failure.name, self.origin, type(error).__name__, error)
        if count > _LOGGED and count.bit_count() == 1:
            _log.warning(
                "%d bad samples of %s so far; level DEBUG lists those after the first %d", count, self.origin, _LOGGED
            )

    def give_up(self, why: str) -> None:
        assert self._latest is not None
        escape(self._latest.error)
        raise RuntimeError(
            f"giving up on {self.origin} after {why}. The latest, {self._latest.name}: {self._latest.error}. "
            "`pixelpipe check` lists bad files."
        ) from self._latest.error

    def handed_out(self, images: int, asked_at: float) -> None:
        self._stopped = time.perf_counter()
        self._waited += self._stopped - asked_at
        self.images += images
        self.batches += 1

    def report(self) -> dict[str, object]:
        seconds = self._stopped - self._started
        return {
            "images": self.images,
            "batches": self.batches,
            "failures": self.failures,
            "seconds": seconds,
            "images_per_second": self.images / seconds if seconds else 0.0,
            "wait_share": min(1.0, self._waited / seconds) if seconds else 0.0,
            "stage_seconds": dict(self._costs.seconds),
            "slow_images": dict(self._costs.slow),
        }
