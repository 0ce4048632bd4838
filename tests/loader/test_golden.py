"""Users' checkpoints depend on every value here. If one changes, the change is wrong or needs a new state version."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.order.keys import derive
from pixelpipe.order.orders import make_order
from tests.loader.test_epochs import draw

GOLDEN = json.loads(Path(__file__).with_name("golden-1.json").read_text())


def crops():
    """The one pixel that is cut from each image tells where it was cut."""
    images = np.broadcast_to(np.arange(250, dtype=np.uint8).reshape(10, 25), (30, 1, 10, 25))
    pipe = pp.Pipe({"image": images}).transform(T.Compose([T.RandomHorizontalFlip(), T.RandomCrop(1)]))
    return pipe.map(lambda sample: int(sample["image"]))


CASES = {
    "small": lambda: pp.Loader(range(100), 4, shuffle=True, seed=1),
    "large": lambda: pp.Loader(range(1_281_167), 4, shuffle=True, seed=1, rank=2, world_size=3),
    "weights": lambda: pp.Loader(range(100), 4, weights=np.arange(100), seed=1),
    "short epochs": lambda: pp.Loader(range(10), 4, shuffle=True, steps_per_epoch=3),
    "shuffled and split": lambda: pp.Loader(pp.Pipe(range(100)).shuffle(2).split([0.5, 0.5], 3)[1], 4),
    "keyed map": lambda: pp.Loader(pp.Pipe(range(100)).map(draw, rng=True), 4),
    "transform": lambda: pp.Loader(crops(), 4, shuffle=True),
    "filtered": lambda: pp.Loader(pp.Pipe(range(100)).filter(lambda x: x % 3).map(draw, rng=True), 4, shuffle=True),
    "iterable": lambda: pp.Loader(lambda: iter(range(3000)), 4, shuffle=True),
}


@pytest.mark.parametrize("name", CASES)
def test_a_version_1_state_goes_on_with_the_same_samples_and_draws(name):
    loader = CASES[name]()
    loader.load_state_dict(GOLDEN[name]["state"])
    assert [batch.tolist() for batch in islice(loader, 2)] == GOLDEN[name]["next"]


def test_the_order_over_shards_stays_the_same():
    order = make_order(30_000, derive(0, 0, "order"), sizes=np.arange(1000, 5001, 1000).repeat(2), lanes=3, window=2)
    assert order[np.arange(0, 30_000, 2999)].tolist() == GOLDEN["lanes"]


def test_a_folders_fingerprint_stays_the_same(photos):
    assert pp.Loader(pp.folder(photos), 1).state_dict()["data"] == GOLDEN["folder"]
