import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixelpipe.order.keys import derive
from pixelpipe.order.orders import Lanes, make_order
from pixelpipe.order.steps import Steps

shard_sizes = st.lists(st.integers(0, 40), min_size=1, max_size=30).map(np.array)


def shards_of(sizes, indices):
    return set(np.searchsorted(np.cumsum(sizes), indices, side="right").tolist())


@settings(max_examples=200)
@given(shard_sizes, st.none() | st.integers(0, 99), st.integers(1, 9), st.integers(1, 6))
def test_lanes_hold_each_sample_once_and_announce_its_shard(sizes, key, lanes, window):
    order = Lanes(sizes, key, lanes, window)
    assert sorted(order[np.arange(sizes.sum())].tolist()) == list(range(sizes.sum()))
    for position in range(0, sizes.sum(), 17):
        needed = order.needed(np.array([position]))
        assert shards_of(sizes, order[np.array([position])]) <= shards_of(sizes, needed)
        assert len(needed) <= 2 * window + 2


def test_one_lane_without_a_key_is_the_natural_order():
    assert Lanes(np.array([3, 0, 5, 2]), None, 1, 2)[np.arange(10)].tolist() == list(range(10))


@pytest.mark.parametrize("key", [None, 5])
@pytest.mark.parametrize(("nodes", "lanes"), [(2, 2), (8, 8), (4, 8)])
def test_a_job_fetches_each_shard_about_once(nodes, lanes, key):
    sizes = np.random.default_rng(0).integers(50, 150, 200)
    order, steps = Lanes(sizes, key, lanes, 8), Steps(0, sizes.sum(), 16, nodes * 2, lanes=lanes)
    fetched = [set() for _ in range(nodes)]
    for step in range(len(steps)):
        for rank in range(steps.world):
            fetched[rank // 2] |= shards_of(sizes, order.needed(steps.positions(step, rank)))
    assert len(sizes) <= sum(map(len, fetched)) <= 1.1 * len(sizes)


@pytest.mark.parametrize("sizes", [None, np.array([5000, 0, 3000, 4000, 8000])])
def test_weighted_draws_follow_the_weights(sizes):
    weights = np.repeat([1.0, 0.0, 3.0, 4.0], 5000)
    order = make_order(20_000, derive(0), sizes=sizes, lanes=2, window=2, bounds=np.append(0, np.cumsum(weights)))
    shares = np.bincount(order[np.arange(20_000)] // 5000) / 20_000
    assert shares[1] == 0
    assert shares == pytest.approx([1 / 8, 0, 3 / 8, 4 / 8], abs=0.01)


@pytest.mark.parametrize("sharded", [False, True])
def test_five_billion_samples_are_planned_in_little_memory(sharded):
    size, lanes = 5_000_000_000, 128 if sharded else 1
    tracemalloc.start()
    try:
        order = make_order(size, 1, sizes=np.full(500_000, 10_000) if sharded else None, lanes=lanes, window=8)
        indices = order[Steps(size // 2, size, 256, 1024, lanes=lanes).positions(0, 1023)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(set(indices.tolist())) == 256
    assert 2**32 < size > indices.max() >= 0
    assert peak < 100e6
