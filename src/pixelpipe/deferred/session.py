"""The state of one fetch on deferred images, which is kept for each thread."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from pixelpipe.chunks.buffers import BufferPool
from pixelpipe.deferred.nodes import Node, Reuse
from pixelpipe.deferred.report import Report
from pixelpipe.deferred.shared_memory import SharedBlocks

_MOST_HELD_BYTES = 12 << 20


class Session:
    """One fetch. `recording` is set while one of Pillow's methods runs that may be given pixels that are not there."""

    __slots__ = ("_held", "_waiting", "deferred", "is_used", "pool", "recording", "report", "reuse", "shared")

    def __init__(self, reuse: Reuse, pool: BufferPool, shared: SharedBlocks, report: Report | None = None) -> None:
        self.reuse, self.pool, self.shared, self.report = reuse, pool, shared, report
        self.deferred: list[weakref.ref[object]] = []  # images and tensors
        self.recording = False
        self.is_used = False  # whether the fetch has met an image
        self._waiting: list[weakref.ref[Node]] = []
        self._held = 0

    def wait_for(self, node: Node) -> None:
        """Leaves a node to be computed later, unless the files that wait take too much memory."""
        self._waiting.append(weakref.ref(node))
        self._held += node.wait()
        if self._held > _MOST_HELD_BYTES:
            for reference in self._waiting:
                if (waiting := reference()) is not None:
                    waiting.render(self.reuse)
            self._waiting, self._held = [], 0

    def settle(self) -> None:
        """Makes ordinary objects of the images and tensors that outlive the fetch."""
        for reference in self.deferred:
            if (value := reference()) is not None and (settle := getattr(type(value), "_settle", None)):
                settle(value)


class _Thread(threading.local):
    session: Session | None = None


thread = _Thread()
os.register_at_fork(after_in_child=lambda: setattr(thread, "session", None))


@contextmanager
def outside_the_fetch() -> Iterator[None]:
    """Turns deferring off in this thread."""
    session, thread.session = thread.session, None
    try:
        yield
    finally:
        thread.session = session
