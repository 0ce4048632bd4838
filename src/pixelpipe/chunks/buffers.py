"""Memory for images to be written into. Page faults on fresh memory cost as much as decoding, so it is reused."""

from __future__ import annotations

import math
import threading
import time
import weakref
from collections import deque

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from pixelpipe.order.indices import counts_up
from pixelpipe.types import Array, Ints

_WORTH_REUSING = 1 << 17  # bytes; the allocator recycles smaller blocks itself
_ALIGNMENT = 64
_SPARE_BLOCKS, _SPARE_BYTES = 4, 1 << 28  # of each size, whichever is more
# A worker that has just handed over a batch may ask for the next one's memory before the consumer has had the core or
# the GIL, to let go of the batch before. A short wait then saves a whole batch of memory.
_WORTH_WAITING = 1 << 24  # bytes, whose page faults take longer than the wait
_NAPS, _NAP_SECONDS = 10, 1e-4


class _Watch(weakref.ref):  # type: ignore[type-arg]
    """Calls back when a loan is gone. Its callbacks are built-in methods, since Python code that ran then, in the
    user's thread, would swallow a Ctrl-C."""

    __slots__ = ("block",)
    __hash__ = object.__hash__
    block: NDArray[np.uint8]


class BufferPool:
    """Lends arrays, and takes one back only when it and every tensor or view made from it are gone.

    Few blocks are kept idle, so a user who keeps an epoch's batches and then drops them gets the memory back.
    """

    def __init__(self) -> None:
        self._idle: dict[int, deque[_Watch]] = {}
        self._lent: dict[_Watch, _Watch] = {}

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        count = math.prod(shape)
        size = count * np.dtype(dtype).itemsize
        if size < _WORTH_REUSING:
            return np.empty(shape, dtype)
        size = 1 << (size - 1).bit_length()  # pages that are never written cost nothing
        if (idle := self._idle.get(size)) is None:
            idle = self._idle.setdefault(size, deque(maxlen=max(_SPARE_BLOCKS, _SPARE_BYTES // size)))
        for _ in range(_NAPS if size >= _WORTH_WAITING and self._lent else 0):
            if idle:
                break
            time.sleep(_NAP_SECONDS)
        try:
            block = idle.pop().block
        except IndexError:
            block = _allocate(size)
        # Made from a memoryview, this array is the base of all its views, so it outlives them.
        loan = np.frombuffer(block.data, dtype, count)
        returning = self._lent[_Watch(loan, self._lent.pop)] = _Watch(loan, idle.append)
        returning.block = block
        return loan.reshape(shape)


def _allocate(size: int) -> NDArray[np.uint8]:
    block = np.empty(size + _ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % _ALIGNMENT :][:size]


class PinnedBlocks:
    """One batch's pinned memory. It comes from torch's allocator, which reuses no block that a copy has yet to read."""

    def __init__(self) -> None:
        self._blocks: list[torch.Tensor] = []

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        block = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
        self._blocks.append(block)
        return block.numpy().view(dtype).reshape(shape)

    def guarded(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor as a view of its block. Torch finds the block that a copy reads by the tensor's storage."""
        for block in self._blocks if tensor.is_cpu and tensor.layout is torch.strided else ():
            if 0 <= (start := tensor.data_ptr() - block.data_ptr()) < len(block):
                offset = start // tensor.element_size()
                return tensor.new_empty(0).set_(block.untyped_storage(), offset, tensor.shape, tensor.stride())
        return tensor


class Destination:
    """Where a transform writes its images: the batch's own arrays if it has `rows` of them, or else one array each.

    With a `multiple`, the batch is to be padded to its largest image, rounded up to that. Only whole batches are
    `pinned`, since that memory is scarce.
    """

    __slots__ = ("_arrays", "_lock", "_places", "multiple", "pinned", "pool", "rows")

    def __init__(
        self, pool: BufferPool | None = None, rows: int = 0, multiple: int = 0, pinned: PinnedBlocks | None = None
    ) -> None:
        self.pool = pool
        self.pinned = pinned
        self.rows = rows
        self.multiple = multiple
        self._places: Ints | None = None  # the batch's row for each item of the read
        self._arrays: dict[str, Array] = {}
        self._lock = threading.Lock()

    def apart(self) -> Destination:
        """The same, for images that are not the batch's final ones."""
        return Destination(self.pool) if self.rows else self

    def within(self, items: Ints) -> Destination:
        """The same, for a smaller read whose item i is item `items[i]` of this one."""
        if not self.rows or counts_up(items):
            return self
        inner = Destination(self.pool, self.rows, self.multiple, self.pinned)
        inner._places, inner._arrays, inner._lock = self._rows_of(items), self._arrays, self._lock
        return inner

    def batch(self, field: str, shape: tuple[int, ...], dtype: DTypeLike, slots: Ints) -> tuple[Array, Ints] | None:
        """The batch's array for a field, and its rows for a chunk's slots. None if there is no batch, or another chunk
        gave it another shape."""
        if not self.rows:
            return None
        with self._lock:
            if field not in self._arrays:
                self._arrays[field] = self.empty((self.rows, *shape), dtype, whole_batch=True)
            array = self._arrays[field]
        return (array, self._rows_of(slots)) if array.shape[1:] == shape and array.dtype == dtype else None

    def padded(
        self, field: str, channels: int, heights: Ints, widths: Ints, dtype: DTypeLike, slots: Ints
    ) -> list[Array] | None:
        """Each image's corner of a padded batch. Its size is known only to a chunk that holds all of the batch."""
        if len(slots) != self.rows:
            return None
        shape = (channels, *(rounded_up(int(sides.max()), self.multiple) for sides in (heights, widths)))
        if (found := self.batch(field, shape, dtype, slots)) is None:
            return None
        array, rows = found
        return [array[row, :, :h, :w] for row, h, w in zip(rows, heights, widths, strict=True)]

    def written(self, field: str) -> Array | None:
        """The batch's array for a field, if a transform has asked for it."""
        return self._arrays.get(field)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike, whole_batch: bool = False) -> Array:
        if whole_batch and self.pinned is not None:
            return self.pinned.empty(shape, dtype)
        return np.empty(shape, dtype) if self.pool is None else self.pool.empty(shape, dtype)

    def _rows_of(self, items: Ints) -> Ints:
        return items if self._places is None else self._places[items]


def rounded_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
