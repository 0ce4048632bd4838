"""Memory for the float images of a batch.

Stacking a batch, and the page faults on fresh memory, cost nearly as much as decoding it. So each image that is expected
to end up in the batch is written to its row of one block, and collating hands out that block.
"""

from __future__ import annotations

import weakref
from collections import Counter
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import get_worker_info
from torch.utils.data._utils import collate

from pixelpipe.chunks.buffers import BufferPool

# The function that makes an image, and the image's shape.
Kind: TypeAlias = tuple[str, tuple[int, ...]]


@dataclass
class Layout:
    """What earlier batches were made of. It decides only where images are written.

    `columns[kind]` says how many images of a kind each sample makes, and which of those it returns.
    """

    columns: dict[Kind, tuple[int, set[int]]] = field(default_factory=dict)
    common: set[Kind] = field(default_factory=set)
    samples_are_kept: bool = False


@dataclass
class _Block:
    batch: torch.Tensor
    array: NDArray[np.float32]
    rows: list[weakref.ref[NDArray[np.float32]]] = field(default_factory=list)
    is_collated: bool = False


class BatchMemory:
    def __init__(self, layout: Layout | None = None) -> None:
        self._layout = layout or Layout()
        self._pool = BufferPool()
        self._rows = 0
        self._made: Counter[Kind] = Counter()
        self._numbers: dict[int, tuple[Kind, int]] = {}  # by address
        self._blocks: dict[tuple[Kind, int], _Block] = {}

    def start(self, rows: int) -> None:
        """`rows` is the number of samples in the fetch."""
        self._rows = rows

    def empty(self, maker: str, shape: tuple[int, ...]) -> tuple[torch.Tensor, NDArray[np.float32], bool]:
        """A contiguous image as a tensor and as an array, and whether it is a row of a block."""
        kind = maker, shape
        number = self._made[kind]
        self._made[kind] = number + 1
        per_sample, returned = self._layout.columns.get(kind, (1, set()))
        row, column = divmod(number, per_sample)
        is_row = column in returned and row < self._rows
        if is_row:
            block = self._blocks.get((kind, column)) or self._blocks.setdefault((kind, column), self._block(shape))
            array = block.array[row]
            block.rows.append(weakref.ref(array))
        elif kind in self._layout.common:
            array = self._pool.empty(shape, np.float32)
        else:
            array = np.empty(shape, np.float32)
        tensor = torch.from_numpy(array)
        self._numbers[tensor.data_ptr()] = kind, number
        return tensor, array, is_row

    def _block(self, shape: tuple[int, ...]) -> _Block:
        shape = (self._rows, *shape)
        if get_worker_info() is None:
            array = self._pool.empty(shape, np.float32)
            return _Block(torch.from_numpy(array), array)
        storage = torch.UntypedStorage._new_shared(4 * int(np.prod(shape)))
        batch = torch.empty(0, dtype=torch.float32, device="cpu").set_(storage, 0, shape)
        return _Block(batch, batch.detach().numpy())

    def collate(self, samples: object) -> object:
        """Gives what `default_collate` gives."""
        functions = collate.default_collate_fn_map
        if not self._numbers or self._layout.samples_are_kept or functions[torch.Tensor] is not collate.collate_tensor_fn:
            return collate.default_collate(samples)  # type: ignore[no-untyped-call]
        return collate.collate(samples, collate_fn_map={**functions, torch.Tensor: self._stack})

    def _stack(self, tensors: list[torch.Tensor], *, collate_fn_map: object = None) -> object:
        found = self._numbers.get(tensors[0].data_ptr()) if _is_plain(tensors[0]) else None
        if found is not None:
            kind, column = found
            block = self._blocks.get(found)
            if block is not None and not block.is_collated and _are_rows(tensors, block.batch):
                block.is_collated = True
                return block.batch
            per_sample, rest = divmod(self._made[kind], len(tensors))
            if not rest and column < per_sample and tensors[0].shape == kind[1] and tensors[0].is_contiguous():
                known, returned = self._layout.columns.get(kind, (0, set()))
                self._layout.columns[kind] = per_sample, {column, *(returned if known == per_sample else ())}
        return collate.collate_tensor_fn(tensors)

    def finish(self) -> None:
        """Call it once the samples have been dropped. A batch never shares memory with a sample that lives on."""
        for block in self._blocks.values():
            if any(row() is not None for row in block.rows):
                if block.is_collated:
                    block.batch.set_(block.batch.clone())
                self._layout.samples_are_kept = True
                self._layout.columns.clear()
        self._layout.common = {kind for kind, count in self._made.items() if count >= max(self._rows, 2)}
        self._made.clear()
        self._numbers.clear()
        self._blocks.clear()


def _is_plain(tensor: object) -> bool:
    return (
        type(tensor) is torch.Tensor
        and tensor.layout is torch.strided
        and tensor.dtype is torch.float32
        and not (tensor.requires_grad or tensor.is_nested or tensor.is_neg())
    )


def _are_rows(tensors: list[torch.Tensor], batch: torch.Tensor) -> bool:
    start, pitch, form = batch.data_ptr(), batch.stride(0) * batch.element_size(), (batch.shape[1:], batch.stride()[1:])
    return len(tensors) == len(batch) and all(
        _is_plain(tensor) and tensor.data_ptr() == start + row * pitch and (tensor.shape, tensor.stride()) == form
        for row, tensor in enumerate(tensors)
    )
