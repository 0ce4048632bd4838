import os
import sys

import pytest
import torch

import pixelpipe as pp
from benchmarks import patterns
from pixelpipe.deferred import shared_memory
from pixelpipe.deferred.shared_memory import SharedBlocks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch's own shared memory is used")
SIZE = 1 << 17


def block_of(storage):
    return os.fstat(storage._get_shared_fd()).st_ino


def test_a_block_is_used_again_only_once_no_process_has_it():
    blocks, (wait, go) = SharedBlocks(), os.pipe()
    storage = blocks.empty(SIZE)
    first = block_of(storage)
    if not (child := os.fork()):
        os.read(wait, 1)
        os._exit(0)
    del storage
    second = blocks.empty(SIZE)
    assert block_of(second) != first
    os.write(go, b"x")
    os.waitpid(child, 0)
    assert block_of(blocks.empty(SIZE)) == first


def test_blocks_of_other_sizes_and_of_an_idle_worker_are_given_back(monkeypatch):
    blocks = SharedBlocks()
    for size in range(SIZE, SIZE + 5):
        blocks.empty(size)
    assert len(blocks._blocks) == 1
    kept = [blocks.empty(SIZE) for _ in range(70)]
    assert len(set(map(block_of, kept))) == 70 > len(blocks._blocks)
    monkeypatch.setattr(shared_memory, "_IDLE_SECONDS", 0)
    blocks.empty(SIZE)
    blocks._timer.join()
    assert not blocks._blocks


@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_batches_that_the_loop_keeps_are_never_overwritten(jpegs, monkeypatch, strategy):
    monkeypatch.setattr(torch.multiprocessing, "_sharing_strategy", strategy)
    photos = patterns.Photos(jpegs.folder, jpegs.scratch, side=80, repeats=12)

    def some_rows(kind):
        patterns.seed(0)
        kept, blocks = [], []
        for step, (images, _) in enumerate(patterns.loader(kind, "usual", photos, batch_size=2, num_workers=1)):
            kept.append(images[1].numpy() if step % 3 == 0 else images[1].clone())
            blocks.append(strategy == "file_descriptor" and block_of(images.untyped_storage()))
        return torch.stack([torch.as_tensor(row) for row in kept]), blocks

    (ours, blocks), (theirs, _) = some_rows(pp.DataLoader), some_rows(torch.utils.data.DataLoader)
    assert torch.equal(ours, theirs)
    assert strategy == "file_system" or len(set(blocks)) < len(blocks)
