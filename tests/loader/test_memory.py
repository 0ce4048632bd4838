"""How many batches are in memory at once."""

import time

import numpy as np

import pixelpipe as pp
from pixelpipe.chunks.buffers import BufferPool
from pixelpipe.image.read_ahead import Turns
from pixelpipe.loader.outcome import Outcome
from pixelpipe.loader.threads import Threads
from tests.samples import recipe


def test_a_large_block_that_is_about_to_come_back_is_waited_for(monkeypatch):
    pool = BufferPool()
    held = [pool.empty((1 << 24,), np.uint8)]
    address = held[0].ctypes.data
    monkeypatch.setattr(time, "sleep", lambda seconds: held.clear())
    again = pool.empty((1 << 24,), np.uint8)
    assert again.ctypes.data == address
    assert pool.empty((1 << 24,), np.uint8).ctypes.data != address


def test_a_worker_takes_a_batchs_memory_only_in_its_turn(photos, monkeypatch):
    turns, free = [], []
    make_turns, empty = Turns.__init__, BufferPool.empty
    monkeypatch.setattr(Turns, "__init__", lambda self, count: turns.append(self) or make_turns(self, count))
    monkeypatch.setattr(BufferPool, "empty", lambda *given: free.append(turns[0]._free.qsize()) or empty(*given))
    list(pp.Loader(pp.folder(photos).transform(recipe()), 8, num_workers=1))
    assert len(free) > 1
    assert not any(free)


def test_more_batches_are_under_way_only_while_storage_is_slow(monkeypatch):
    is_slow, started, under_way = [True], [], []
    monkeypatch.setattr("pixelpipe.loader.threads.storage_is_slow", lambda: is_slow[0])
    threads = Threads(4, lambda: None, None, False, True)

    def outcomes():
        for _ in range(30):
            started.append(outcome := Outcome())
            threads.post(lambda outcome=outcome: outcome.settle(int))
            yield outcome

    for taken, _ in enumerate(threads.results(outcomes(), 5, False)):
        under_way.append(len(started) - taken)
        is_slow[0] = taken < 10
    threads.close()
    assert (under_way[5], under_way[20]) == (6, 5)
