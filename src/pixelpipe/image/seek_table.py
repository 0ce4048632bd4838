"""The memory in which the JPEG decoder notes seek points, so that later epochs skip the codes outside a crop."""

from __future__ import annotations

import os
import secrets
import weakref
from contextlib import suppress
from multiprocessing import context, reduction
from typing import Any

from pixelpipe.image import _core
from pixelpipe.storage.control_groups import memory_limit
from pixelpipe.storage.memory_files import memory_file

_MOST_BYTES = 1 << 30
_SHARE_OF_MEMORY = 64  # each of a node's ranks has a table


class SeekTable:
    """Shared memory that the core uses while a loader keeps it. Workers share their parent's, however they start."""

    _current: weakref.ref[SeekTable] | None = None

    def __init__(self, descriptor: int, size: int, seed: tuple[int, ...]) -> None:
        """It owns the descriptor. With -1 the memory has no file, and only forks share it."""
        self._descriptor, self._size, self._seed = descriptor, size, seed
        if descriptor >= 0:
            weakref.finalize(self, os.close, descriptor)
            os.ftruncate(descriptor, size)
        self._native = _core.SeekTable(descriptor, size, seed)
        SeekTable._current = weakref.ref(self)

    @property
    def bytes_used(self) -> int:
        return self._native.bytes_used()

    def __reduce__(self) -> tuple[object, ...]:
        if self._descriptor < 0 or context.get_spawning_popen() is None:
            return shared_table, ()
        return _attach, (reduction.DupFd(self._descriptor), self._size, self._seed)


def shared_table() -> SeekTable | None:
    """This process's table. None if the system refuses the memory, since it only saves time."""
    if SeekTable._current and (table := SeekTable._current()):
        return table
    descriptor = -1  # for memory that only forked workers share
    with suppress(OSError):
        descriptor = memory_file("pixelpipe-seek-points")
    with suppress(OSError, MemoryError):
        size = min(_MOST_BYTES, memory_limit() // _SHARE_OF_MEMORY)
        return SeekTable(descriptor, size, tuple(secrets.randbits(32) for _ in range(4)))
    return None


def _attach(duplicate: Any, size: int, seed: tuple[int, ...]) -> SeekTable | None:
    with suppress(OSError, MemoryError):
        return SeekTable(duplicate.detach(), size, seed)
    return None
