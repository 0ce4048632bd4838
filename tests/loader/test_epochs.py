import json
import warnings
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.samples import assert_same_batches, keys_of, recipe


def numbers(batches):
    return [x for batch in batches for x in batch.tolist()]


def draw(_, generator):
    return int(torch.randint(1000, (), generator=generator))


def test_batches_are_the_same_for_any_number_of_workers_and_differ_in_the_next_epoch(photos):
    pipe = pp.folder(photos).transform(recipe())
    loaders = [pp.Loader(pipe, 10, shuffle=True, num_workers=workers) for workers in (0, 1, 4)]
    first, *others = [list(loader) for loader in loaders]
    for other in others:
        assert_same_batches(first, other)
    second = list(loaders[0])
    assert_same_batches(second, loaders[2])
    assert keys_of(first) != keys_of(second)
    assert sorted(keys_of(first)) == sorted(keys_of(second)) == sorted(sample["__key__"] for sample in pipe)


def test_augmentation_changes_with_the_epoch_without_shuffling(photos):
    loader = pp.Loader(pp.folder(photos).transform(recipe()), 53)
    assert not torch.equal(next(iter(loader))["image"], next(iter(loader))["image"])


def test_global_batches_are_the_same_for_any_number_of_ranks(photos):
    pipe = pp.folder(photos).transform(recipe())
    whole = torch.cat([batch["image"] for batch in pp.Loader(pipe, 12, shuffle=True)])
    for world in (2, 4):
        ranks = [pp.Loader(pipe, 12 // world, shuffle=True, rank=rank, world_size=world) for rank in range(world)]
        assert torch.equal(torch.cat([batch["image"] for step in zip(*ranks, strict=True) for batch in step]), whole)


@given(st.integers(1, 120), st.integers(1, 7), st.integers(1, 4), st.integers(1, 4), st.integers(0, 3), st.data())
def test_stopping_anywhere_and_resuming_on_other_ranks_loses_and_repeats_nothing(
    size, batch, before, after, workers, data
):
    def ranks(world):
        options = {"shuffle": True, "num_workers": workers, "world_size": world}
        return [pp.Loader(range(size), batch, rank=rank, **options) for rank in range(world)]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first = ranks(before)
        stop = data.draw(st.integers(0, len(first[0]) - 1))
        seen = [x for loader in first for x in numbers(islice(loader, stop))]
        state = json.loads(json.dumps(first[0].state_dict()))
        if all(len(loader) > stop for loader in first):
            assert all(loader.state_dict() == state for loader in first)
        caught.clear()
        rest = []
        for loader in ranks(after):
            loader.load_state_dict(state)
            rest.append(list(loader))
            assert loader.epoch == 1
    assert sorted(seen + [x for batches in rest for x in numbers(batches)]) == list(range(size))
    assert (len(set(map(len, rest))) > 1) == any("one step fewer" in str(warning.message) for warning in caught)


def test_len_counts_steps():
    assert [len(pp.Loader(range(10), 4, drop_last=drop)) for drop in (False, True)] == [3, 2]
    assert list(pp.Loader([], 4)) == []
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(pp.Loader(pp.Pipe(range(10)).filter(bool), 4))


def test_the_epoch_advances_as_its_last_batch_is_handed_out():
    loader = pp.Loader(range(6), 2)
    assert [loader.epoch for _ in loader] == [0, 0, 1]
    assert len(list(islice(loader, 3))) == 3
    assert loader.epoch == 2


def test_set_epoch_chooses_the_order():
    first, second = (pp.Loader(range(50), 10, shuffle=True) for _ in range(2))
    epochs = [numbers(first) for _ in range(3)]
    second.sampler.set_epoch(2)
    assert numbers(second) == epochs[2]


def test_a_peek_is_harmless_and_a_habit_of_breaking_gets_a_warning():
    loader = pp.Loader(range(50), 10, shuffle=True)
    assert len({tuple(next(iter(loader)).tolist()) for _ in range(3)}) == 1
    with pytest.warns(UserWarning, match="steps_per_epoch"):
        assert numbers(loader) == numbers(pp.Loader(range(50), 10, shuffle=True))


def test_a_loop_that_always_breaks_moves_on_or_with_other_ranks_is_stopped():
    loader = pp.Loader(range(50), 10, shuffle=True)
    assert len({tuple(numbers(islice(loader, 2))) for _ in range(6)}) == 4
    loader = pp.Loader(range(50), 5, shuffle=True, rank=0, world_size=2)
    with pytest.raises(RuntimeError, match="steps_per_epoch"):
        [numbers(islice(loader, 2)) for _ in range(4)]
    in_order = pp.Loader(range(50), 5, rank=0, world_size=2)
    assert len({tuple(numbers(islice(in_order, 2))) for _ in range(6)}) == 1


def test_short_epochs_go_on_through_the_data():
    loader = pp.Loader(range(10), 2, shuffle=True, steps_per_epoch=3)
    seen = [x for _ in range(5) for x in numbers(loader)]
    assert len(loader) == 3
    assert [sorted(seen[start : start + 10]) for start in (0, 10, 20)] == [list(range(10))] * 3
    assert seen[:10] != seen[10:20]


def test_weights_balance_classes():
    labels = np.repeat([0, 1], [1900, 100])
    drawn = numbers(pp.Loader(labels.tolist(), 500, weights=1 / np.bincount(labels)[labels]))
    assert len(drawn) == 2000
    assert np.mean(drawn) == pytest.approx(0.5, abs=0.04)


def test_rank_and_world_size_are_looked_up_on_use(monkeypatch):
    loader = pp.Loader(range(8), 2)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert numbers(loader) == [2, 3, 6, 7]
    assert numbers(pp.Loader(range(8), 2, rank=0, world_size=1)) == list(range(8))


def test_a_keyed_map_repeats():
    pipe = pp.Pipe(range(40)).map(draw, rng=True)
    assert numbers(pp.Loader(pipe, 7, num_workers=3)) == numbers(pp.Loader(pipe, 40, num_workers=0))
    assert numbers(pp.Loader(pipe, 7)) != numbers(pp.Loader(pipe, 7, seed=1))


def test_a_batch_transform_is_keyed(photos):
    pipe = pp.folder(photos).transform(recipe())
    first, second = (list(pp.Loader(pipe, 8, batch_transform=T.MixUp(num_classes=3), num_workers=n)) for n in (0, 3))
    assert_same_batches(first, second)
    assert first[0]["label"].shape == (8, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"on_error": "ignore"}, '"replace" or "skip"'),
        ({"rank": 1}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "rank the smaller"),
        ({"weights": [1, 2]}, "each of the 4 samples"),
        ({"weights": [1, 2, -1, 0]}, "not negative"),
        ({"pipe": pp.Pipe(range(4)).batch(2)}, r"take \.batch\(\) off"),
    ],
)
def test_wrong_arguments_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        pp.Loader(**{"pipe": range(4), "batch_size": 2, **options})
