"""`pin_memory=True`, against a model of torch's pinned allocator and of a stream whose copies run late."""

import gc
import threading
from collections import deque
from functools import partial

import numpy as np
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

import pixelpipe as pp
from pixelpipe import transforms as T

LATE = 5  # batches


class Block:
    def __init__(self, size):
        self.memory, self.storage, self.copies = np.empty(size, np.uint8), None, 0


class Gpu:
    """As in torch, a block is reused once its storage is gone, unless a copy from that storage is still queued."""

    def __init__(self):
        self.blocks, self.queue, self.copied = [], deque(), []
        self._lock, self._empty = threading.Lock(), torch.empty

    def empty(self, *shape, pin_memory=False, **options):
        if not pin_memory:
            return self._empty(*shape, **options)
        with self._lock:
            free = (it for it in self.blocks if (len(it.memory), it.copies) == (*shape, 0) and it.storage.expired())
            if (block := next(free, None)) is None:
                self.blocks.append(block := Block(*shape))
            tensor = torch.from_numpy(block.memory)
            block.storage = StorageWeakRef(tensor.untyped_storage())
            return tensor

    def copy_later(self, tensor):
        (block,) = (block for block in self.blocks if np.shares_memory(block.memory, tensor.numpy()))
        guarded = block.storage == StorageWeakRef(tensor.untyped_storage())
        block.copies += guarded
        start = tensor.data_ptr() - block.memory.ctypes.data
        self.queue.append((block, guarded, slice(start, start + tensor.nbytes)))
        self.catch_up(LATE)

    def catch_up(self, behind):
        while len(self.queue) > behind:
            block, guarded, part = self.queue.popleft()
            self.copied.append(block.memory[part].tobytes())
            block.copies -= guarded

    def alive(self):
        return sum(not block.storage.expired() for block in self.blocks)


@pytest.fixture
def gpu(monkeypatch):
    model = Gpu()
    monkeypatch.setattr(torch, "empty", model.empty)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    for name, value in {"is_available": lambda: True, "current_device": lambda: 0, "set_device": id}.items():
        monkeypatch.setattr(torch.cuda, name, value)
    gc.disable()
    yield model
    gc.enable()


ROUTES = {
    "fused": lambda pipe: (pipe, {}),
    "stacked": lambda pipe: (pipe.map(torch.clone, "image"), {}),
    "padded": lambda pipe: (pipe, {"collate_fn": partial(pp.collate_padded, multiple=8)}),
    "bfloat16": lambda pipe: (pipe.transform(T.ToDtype(torch.bfloat16, scale=True)), {}),
    "batch_transform": lambda pipe: (pipe, {"batch_transform": lambda batch: {"image": batch["image"][1:]}}),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_is_never_overwritten_before_its_copy_and_no_block_lingers(photos, gpu, route, workers):
    pipe, options = ROUTES[route](pp.folder(photos).transform(T.RandomResizedCrop(12)))
    options |= {"batch_size": 3, "steps_per_epoch": 30, "num_workers": workers}

    def parts(**more):  # a slice does not begin where its block does
        return (batch["image"][1:].view(torch.uint8) for batch in pp.Loader(pipe, **options, **more))

    expected = [part.numpy().tobytes() for part in parts()]
    under_way = workers + 1
    for part in parts(pin_memory=True):
        gpu.copy_later(part)
        assert gpu.alive() <= under_way + workers  # a worker may not yet have let go of the batch that it finished
    del part
    gpu.catch_up(0)
    assert gpu.copied == expected
    assert gpu.alive() == 0
    assert len(gpu.blocks) <= LATE + under_way + workers + 1
