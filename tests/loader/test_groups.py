import json
import warnings
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pixelpipe as pp
from tests.loader.test_remote import COUNTS, SIZE, server  # noqa: F401 (a fixture)
from tests.loader.test_samplers import lists, steps


def ranks(groups, world, batch_size, **options):
    options = {"shuffle": True, "num_workers": 0, "group_by": groups, "world_size": world} | options
    return [pp.Loader(range(len(groups)), batch_size, rank=rank, **options) for rank in range(world)]


def pure(batches, groups):
    return all(len({groups[x] for x in batch}) == 1 for batch in batches)


@given(
    st.lists(st.integers(0, 5), min_size=1, max_size=90), st.lists(st.integers(1, 4), min_size=4, max_size=4), st.data()
)
def test_groups_resume_on_any_ranks_and_batch_size_and_lose_nothing(groups, sizes, data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first = ranks(groups, *sizes[:2])
        whole = [lists(loader) for loader in ranks(groups, *sizes[:2])]
        assert list(map(len, first)) == list(map(len, whole))
        stop = data.draw(st.integers(0, max(0, min(map(len, whole)) - 1)))
        seen = [lists(islice(loader, stop)) for loader in first]
        state = json.loads(json.dumps(first[0].state_dict()))

        def resumed(loaders):
            return [loader.load_state_dict(state) or lists(loader) for loader in loaders]

        assert resumed(ranks(groups, *sizes[:2])) == [batches[stop:] for batches in whole]
        caught.clear()
        rest = resumed(ranks(groups, *sizes[2:]))
    batches = [batch for rank in seen + rest for batch in rank]
    assert sorted(x for batch in batches for x in batch) == list(range(len(groups)))
    assert pure(batches, groups)
    assert all(len(batch) <= sizes[3] for rank in rest for batch in rank)
    if len(set(map(len, rest))) > 1:  # only where no batch is left to halve
        assert all(len(batch) == 1 for rank in rest for batch in rank)
        assert "one step fewer" in str(caught[0].message)


GROUPS = np.random.default_rng(0).choice(4, 300, p=[0.6, 0.2, 0.15, 0.05])


def test_a_global_batch_holds_one_group_is_full_and_is_the_same_on_any_ranks():
    alone = ranks(GROUPS, 1, 12, drop_last=True)
    first, second = steps(alone), steps(alone)
    assert first == steps(ranks(GROUPS, 3, 4, drop_last=True))
    assert pure(first, GROUPS)
    assert list(map(len, first)) == [12] * (np.bincount(GROUPS) // 12).sum()
    assert not set(map(frozenset, first)) & set(map(frozenset, second))
    assert np.count_nonzero(np.diff([GROUPS[batch[0]] for batch in first])) > 6  # the groups take turns
    alone = steps(ranks(GROUPS, 1, 12))
    assert len(alone) == (-(-np.bincount(GROUPS) // 12)).sum()
    assert [x for step in alone for x in step] == [x for step in steps(ranks(GROUPS, 4, 3)) for x in step]


@pytest.mark.parametrize(
    "values",
    [
        list("abab" + "ba"),
        [(1, 2), (2, 1), [1, 2], (2, 1), (2, 1), (1, 2)],
        np.array([(1, 2), (2, 1), (1, 2), (2, 1), (2, 1), (1, 2)]),
        torch.tensor([7, 3, 7, 3, 3, 7]),
        list(torch.tensor([7, 3, 7, 3, 3, 7])),
        [float("nan"), 1.0, None, 1, 1, float("nan")],
    ],
)
def test_any_kind_of_value_makes_a_group(values):
    assert steps(ranks(values, 1, 2, shuffle=False)) == [[0, 2], [5], [1, 3], [4]]


@pytest.mark.parametrize(
    "options",
    [{"weights": GROUPS + 1}, {"shuffle": False, "sampler": range(299, 99, -1)}, {"steps_per_epoch": 9}],
)
def test_groups_go_with_weights_a_sampler_and_short_epochs(options):
    whole, first, second = (ranks(GROUPS, world, 6 // world, **options) for world in (2, 2, 2))
    epochs = [steps(whole) for _ in range(7)]
    seen = [step for _ in range(5) for step in steps(first)] + steps(first, 4)
    for loader in second:
        loader.load_state_dict(first[0].state_dict())
    assert seen + steps(second) + steps(second) == [step for epoch in epochs for step in epoch]
    assert pure(seen, GROUPS)
    if "steps_per_epoch" in options:
        assert len({x for step in seen[:48] for x in step}) == 48 * 6


def test_a_bad_sample_is_replaced_from_its_own_group():
    pipe = pp.Pipe(range(300)).map(lambda x: x + 0 // (x % 7))
    batches = lists(pp.Loader(pipe, 8, group_by=GROUPS, on_error="replace"))
    assert pure(batches, GROUPS)
    assert sum(map(len, batches)) == 300


def test_remote_shards_are_grouped_within_each_window_and_fetched_once(server):  # noqa: F811
    loader = pp.Loader(pp.webdataset(server.shards, counts=COUNTS), 4, True, group_by=np.arange(SIZE) % 3, window=4)
    batches = [batch["cls"].tolist() for batch in loader]
    assert pure(batches, np.arange(SIZE) % 3)
    assert sorted(x for batch in batches for x in batch) == list(range(SIZE))
    assert server.gets() == len(COUNTS)


def test_what_would_be_wrong_is_said():
    with pytest.raises(ValueError, match="each of the 4 samples, not 3"):
        pp.Loader(range(4), group_by=[1, 2, 3])
    with pytest.raises(ValueError, match="group_by"):
        ranks([0, 0, 1], 1, 2)[0].load_state_dict(ranks([0, 1, 1], 1, 2)[0].state_dict())
    with pytest.warns(UserWarning, match="1 groups, with 1 samples in all, cannot fill a batch of 2"):
        assert len(steps(ranks([0, 0, 1], 1, 2, drop_last=True))) == 1
    with pytest.raises(ValueError, match=r"cannot fill a batch of 2, which steps_per_epoch needs: .* drop_last=True"):
        steps(ranks([0, 0, 1], 1, 2, steps_per_epoch=1))
