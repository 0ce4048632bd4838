"""Runs a Dataset's code on deferred images."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from pixelpipe.chunks.buffers import BufferPool
from pixelpipe.deferred.hooks import deferring
from pixelpipe.deferred.nodes import Reuse
from pixelpipe.deferred.report import Report
from pixelpipe.deferred.session import Session

T = TypeVar("T")

# After this many fetches in a row without an image, only one in _RETRY is watched, since that costs some microseconds.
_PATIENCE, _RETRY = 3, 32


@dataclass(eq=False)
class Deferrer:
    """Runs a loader's fetches on deferred images. What it keeps from one to the next decides only how fast they are."""

    reuse: Reuse = field(default_factory=Reuse)
    pool: BufferPool = field(default_factory=BufferPool)
    idle_fetches: int = 0

    def __reduce__(self) -> tuple[object, ...]:
        return Deferrer, ()

    def run(self, function: Callable[..., T], *arguments: object, report: Report | None = None) -> T:
        if self.idle_fetches >= _PATIENCE and self.idle_fetches % _RETRY and report is None:
            self.idle_fetches += 1
            return function(*arguments)
        session = Session(self.reuse, self.pool, report)
        try:
            with deferring(session):
                return function(*arguments)
        finally:
            self.reuse.fade()
            self.idle_fetches = 0 if session.is_used else self.idle_fetches + 1
