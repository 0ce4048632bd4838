"""Shared memory for a worker's batches. Fresh pages cost half as much as the images, so blocks are used again.

Each loan opens its block anew and locks it. Linux keeps that lock for as long as any process has the loan's descriptor
or its mapping, so a block is never written while someone can still read it. Checked on torch 2.14.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import threading
import weakref
from contextlib import suppress

import torch
import torch.multiprocessing

from pixelpipe.storage.memory_files import memory_file

_WORTH_REUSING = 1 << 17  # bytes
_MOST_BLOCKS = 64  # each takes a descriptor
_IDLE_SECONDS = 2.0  # after which a worker gives its blocks back. It is not what holds up training then
_MADV_POPULATE_READ, _MADV_POPULATE_WRITE = 22, 23  # before Linux 5.14 they do nothing
_madvise = ctypes.CDLL(None).madvise


class _Block:
    def __init__(self, size: int) -> None:
        self.size, self._descriptor = size, memory_file("pixelpipe-batch")
        weakref.finalize(self, os.close, self._descriptor)
        os.ftruncate(self._descriptor, size)

    def lend(self) -> torch.UntypedStorage | None:
        """None if it is lent already."""
        descriptor = os.open(f"/proc/self/fd/{self._descriptor}", os.O_RDWR)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return torch.UntypedStorage._new_shared_fd_cpu(descriptor, self.size)  # type: ignore[attr-defined, no-any-return]
        except BlockingIOError:
            return None
        finally:
            os.close(descriptor)


class SharedBlocks:
    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._timer: threading.Timer | None = None

    def empty(self, size: int) -> torch.UntypedStorage:
        """Memory that torch sends to the main process without a copy."""
        by_descriptor = torch.multiprocessing.get_sharing_strategy() == "file_descriptor"  # type: ignore[no-untyped-call]
        if size >= _WORTH_REUSING and by_descriptor:
            with suppress(OSError):  # a sandbox may forbid it
                storage = self._lend(size)
                self._restart_timer()
                return storage
        return torch.UntypedStorage._new_shared(size)  # type: ignore[no-untyped-call, no-any-return]

    def _restart_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = threading.Timer(_IDLE_SECONDS, setattr, (self, "_blocks", []))
        self._timer.daemon = True
        self._timer.start()

    def _lend(self, size: int) -> torch.UntypedStorage:
        for block in self._blocks:
            if block.size == size and (storage := block.lend()) is not None:
                return _mapped(storage, _MADV_POPULATE_READ)
        block = _Block(size)
        storage = block.lend()
        if storage is None or block.lend() is not None:
            raise OSError("locks do not work here")
        # Those that are free have sizes that are no longer wanted.
        self._blocks = [*(other for other in self._blocks[1 - _MOST_BLOCKS :] if other.lend() is None), block]
        return _mapped(storage, _MADV_POPULATE_WRITE)


def _mapped(storage: torch.UntypedStorage, advice: int) -> torch.UntypedStorage:
    """Maps all pages in one call, where writing would fault on each."""
    _madvise(ctypes.c_void_p(storage.data_ptr()), ctypes.c_size_t(storage.nbytes()), advice)
    return storage
