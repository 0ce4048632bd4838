"""Subsets of remote shards in random order."""

import random
from itertools import islice

import numpy as np
import pytest

import pixelpipe as pp
from pixelpipe.pipes.mix import mix
from tests.storage.fixtures import server  # noqa: F401
from tests.storage.making import serve_shards

SHARDS = 20


@pytest.fixture
def served(server):  # noqa: F811
    pattern, classes = serve_shards(server, [6] * SHARDS)
    return server, pp.webdataset(pattern, counts=6).select("cls"), np.array(classes)


def drawn(loader):
    return [number for batch in loader for number in batch["cls"].tolist()]


@pytest.mark.parametrize("how", ["as it is", "nested", "joined", "filtered", "mixed", "weighted"])
def test_shuffling_downloads_each_shard_once(served, how):
    site, whole, classes = served
    chosen = random.Random(0).sample(range(len(whole)), 100)
    pipe, expected, options = whole.subset(chosen), classes[chosen].tolist(), {}
    if how == "nested":
        pipe, expected = pipe.shuffle(1).subset(range(100)), expected
    elif how == "joined":
        pipe, expected = pipe + pp.Pipe({"cls": [-1]}), [*expected, -1]
    elif how == "filtered":
        pipe = pipe.filter(np.isfinite, field="cls")
    elif how == "mixed":
        pipe, expected = mix([pipe, pp.Pipe({"cls": [-1] * 100})]), expected + [-1] * 100
    elif how == "weighted":
        options, expected = {"weights": [1] * 50 + [0] * 50}, expected[:50]
    found = drawn(pp.Loader(pipe, 4, shuffle=True, window=3, **options))
    assert set(found) <= set(expected) if options else sorted(found) == sorted(expected)
    assert site.gets() <= SHARDS


def test_an_order_of_your_own_is_kept_with_a_warning(served):
    _, whole, classes = served
    chosen = random.Random(0).sample(range(18), 18)
    with pytest.warns(UserWarning, match="downloaded many times"):
        assert drawn(pp.Loader(whole.subset(chosen), 4)) == classes[chosen].tolist()


@pytest.mark.filterwarnings("ignore:this subset takes")
def test_a_checkpoint_from_before_the_sorting_keeps_its_order(served):
    pipe = served[1].subset(random.Random(0).sample(range(30), 24))
    loader = pp.Loader(pipe, 4, shuffle=True)
    list(islice(loader, 2))
    loader.load_state_dict({name: value for name, value in loader.state_dict().items() if name != "edition"})
    assert drawn(loader) == [
        3002,
        1005,
        4003,
        4001,
        4,
        2003,
        3004,
        2000,
        2004,
        4004,
        1001,
        3001,
        3005,
        1002,
        1,
        2002,
    ]  # as 0.1.0 gives
