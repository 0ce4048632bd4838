"""What a thread knows while it fetches a batch on deferred images."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Protocol

from pixelpipe.deferred.batch_memory import BatchMemory
from pixelpipe.deferred.nodes import Reuse
from pixelpipe.deferred.report import Report


class Settleable(Protocol):
    def _settle(self) -> None: ...


class Session:
    """One fetch. `recording` is set while one of Pillow's methods runs that may be given pixels that are not there."""

    __slots__ = ("images", "is_used", "memory", "recording", "report", "reuse")

    def __init__(self, reuse: Reuse, memory: BatchMemory, report: Report | None = None) -> None:
        self.reuse, self.memory, self.report = reuse, memory, report
        self.images: list[weakref.ref[Settleable]] = []
        self.recording = False
        self.is_used = False

    def settle(self) -> None:
        """Makes ordinary images of those that outlive the fetch."""
        for reference in self.images:
            if (image := reference()) is not None and hasattr(image, "_settle"):
                image._settle()


class _Thread(threading.local):
    session: Session | None = None


thread = _Thread()
os.register_at_fork(after_in_child=lambda: setattr(thread, "session", None))
