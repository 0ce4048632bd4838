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
from pixelpipe.deferred.shared_memory import SharedBlocks
from pixelpipe.image.seek_table import SeekTable, shared_table

T = TypeVar("T")

# Watching a fetch costs a tenth of a millisecond. So while no image has been seen, ever fewer are watched.
_LONGEST_PAUSE = 1000


@dataclass(eq=False)
class Deferrer:
    """Runs a loader's fetches on deferred images. What it keeps from one to the next decides only how fast they are."""

    seek_table: SeekTable | None = field(default_factory=shared_table)  # held so that it lives, and workers share it
    reuse: Reuse = field(default_factory=Reuse)
    pool: BufferPool = field(default_factory=BufferPool)
    shared: SharedBlocks = field(default_factory=SharedBlocks)
    has_images: bool = False
    pause: int = 0  # fetches between two that are watched
    unwatched: int = 0  # of those, how many are still to come

    def __reduce__(self) -> tuple[object, ...]:
        return Deferrer, (self.seek_table,)

    def run(self, function: Callable[..., T], *arguments: object, report: Report | None = None) -> T:
        if self.unwatched:
            self.unwatched -= 1
            return function(*arguments)
        session = Session(self.reuse, self.pool, self.shared, report)
        try:
            with deferring(session):
                return function(*arguments)
        finally:
            self.reuse.fade()
            self.has_images |= session.is_used
            self.unwatched = self.pause = 0 if self.has_images else min(2 * self.pause + 1, _LONGEST_PAUSE)
