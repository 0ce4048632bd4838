"""Random pipes of all the features together give what plain lists do, with and without `.cache()`.

`PIXELPIPE_RANDOM_PIPES=2000` runs that many, and `PIXELPIPE_RANDOM_PIPES=100:200` those seeds.
"""

import os
import random
from itertools import chain, islice, zip_longest

import numpy as np
import pytest
from torch.utils import data

import pixelpipe as pp
from tests.storage.server import Server

pytest.importorskip("pyarrow")

from tests.pipes.random_pipes import Builder, make_sources

SEEDS = range(*map(int, os.environ.get("PIXELPIPE_RANDOM_PIPES", "48").split(":")))


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    with Server() as server:
        yield make_sources(tmp_path_factory.mktemp("sources"), server)


def choose_options(rng, case):
    """The Loader's arguments, and whether they leave the order as it is."""
    size = len(case.epoch(0))
    ways = {"in order": {}, "shuffled": {"shuffle": True}}
    if not case.stream:
        groups = [row.label % 2 * (case.period == 1) for row in case.epoch(0)]
        ways |= {
            "random sampler": {"sampler": data.RandomSampler(range(size))},
            "sequential sampler": {"sampler": data.SequentialSampler(range(size))},
            "groups": {"group_by": groups, "shuffle": True},
            "short epochs": {"steps_per_epoch": rng.randint(1, 5)},
        }
    way = rng.choice(list(ways))
    options = {"batch_size": rng.randint(2, 5), "world_size": rng.choice([1, 1, 2, 3]), "seed": rng.randrange(9)}
    options |= {"num_workers": rng.choice([0, 0, 2]), "on_error": "skip" if case.has_bad else "raise"}
    return options | ways[way], way in ("in order", "sequential sampler", "short epochs")


def as_pairs(batch):
    return [(int(sample["label"]), sample["image"].numpy().tobytes(), sample["image"].shape) for sample in batch]


def make_loaders(pipe, options):
    return [pp.Loader(pipe, collate_fn=as_pairs, rank=rank, **options) for rank in range(options["world_size"])]


def load(pipe, options, epochs):
    """The batches of each epoch, by step and then by rank."""
    loaders = make_loaders(pipe, options)
    return [list(filter(None, chain.from_iterable(zip_longest(*loaders)))) for _ in range(epochs)]


def expected_rows(case, options, number):
    if "steps_per_epoch" not in options:
        return case.epoch(number)
    length = options["steps_per_epoch"] * options["batch_size"] * options["world_size"]
    laps_and_places = (divmod(number * length + step, len(case.epoch(0))) for step in range(length))
    return [case.epoch(lap)[place] for lap, place in laps_and_places]


def check_pixels(samples, rows):
    by_label = {}
    for row in rows:
        by_label.setdefault(row.label, []).append(row)
    for label, content, shape in samples:
        image = np.frombuffer(content, np.uint8).reshape(shape)
        assert any(
            set(image[2].ravel().tolist()) <= row.origins if row.pixels is None else np.array_equal(image, row.pixels)
            for row in by_label.get(label, ())
        ), f"sample {label} is not in the list, or has other pixels"


def check_against_lists(case, options, in_order, epochs):
    alone = options["world_size"] == 1
    every_row = [row for number in range(case.period) for row in case.epoch(number) if not row.bad]
    for number, batches in enumerate(epochs):
        samples, rows = list(chain.from_iterable(batches)), expected_rows(case, options, number)
        labels, good = [label for label, *_ in samples], [row.label for row in rows if not row.bad]
        if "group_by" in options and case.period == 1:
            assert all(len({label % 2 for label, *_ in batch}) == 1 for batch in batches)
        in_lanes = case.stream and not alone  # each rank then reads its own stretch of a mixture's parts
        if (case.ends_early and not (in_order and alone)) or (case.period > 1 and (in_lanes or not in_order)):
            assert case.stream or case.has_bad or len(labels) == len(rows)
            continue
        if in_order and (alone or not case.stream):
            assert labels == good
        else:
            assert sorted(labels) == sorted(good)
        check_pixels([sample for sample in samples if sample[0] in good], rows)
    if case.period > 1 and (not case.stream or (in_order and not case.ends_early)) and "steps_per_epoch" not in options:
        reached = {label for batches in epochs for batch in batches for label, *_ in batch}
        assert reached == {row.label for row in every_row}


@pytest.mark.filterwarnings("ignore:(too few samples|ranks may take|a sampler takes|this subset takes)")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_pipe_gives_what_plain_lists_do(sources, tmp_path, seed):
    rng = random.Random(seed)
    builder = Builder(rng, sources, tmp_path)
    list(builder.cache(rng.choice([source for source in sources if "dataset" in source.text])).cached)  # a decoy
    case = builder.build(rng.randint(2, 6))
    case = builder.cache(case) or case
    options, in_order = choose_options(rng, case)
    print(case.text, options)  # which pytest shows if the test fails
    if case.ends_early or case.has_bad:  # a rank's share may then hold nothing
        options["world_size"] = 1
    epochs = load(case.plain, options, max(2, case.period))
    check_against_lists(case, options, in_order, epochs)
    from_cache = load(case.cached, options, len(epochs))
    check_against_lists(case, options, in_order, from_cache)
    assert from_cache == epochs or (case.regrouped and case.stream)
    if not (case.stream or case.has_bad):
        assert case.cached.column("label").tolist() == [row.label for row in case.epoch(0)]
        assert case.random or np.array_equal(case.cached.sizes(), case.plain.sizes())

    rank, first = rng.randrange(options["world_size"]), case.cached if case.regrouped else case.plain
    stopped, resumed = (make_loaders(pipe, options)[rank] for pipe in (first, case.cached))
    stopped.set_epoch(1)
    batches = iter(stopped)
    if len(list(islice(batches, 2))) == 2 and (state := stopped.state_dict())["position"]:
        resumed.load_state_dict(state)
        assert list(resumed) == list(batches)
