import json
import pickle
import shutil
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pixelpipe as pp
from tests.loader.test_epochs import numbers
from tests.samples import assert_same_batches, recipe


@pytest.mark.parametrize("steps", [0, 1, 3, 5, 6, "after"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_resumed_run_is_the_uninterrupted_one(photos, steps, stream):
    pipe = pp.folder(photos).filter(bool) if stream else pp.folder(photos)
    whole, first, second = (pp.Loader(pipe.transform(recipe()), 10, shuffle=True) for _ in range(3))
    seen = list(first) if steps == "after" else list(islice(first, steps))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    while second.epoch < 2:
        seen += second
    assert_same_batches(seen, [*whole, *whole])


def test_resuming_reads_nothing_that_was_skipped():
    read = []
    first, second = (pp.Loader(pp.Pipe(range(100)).map(lambda x: read.append(x) or x), 10, num_workers=0) for _ in "ab")
    list(islice(first, 7))
    read.clear()
    second.load_state_dict(first.state_dict())
    assert numbers(second) == read == list(range(70, 100))


def test_a_restored_position_survives_a_peek_and_set_epoch():
    first, second = pp.Loader(range(8), 2), pp.Loader(range(8), 2)
    first.set_epoch(3)
    list(islice(first, 2))
    second.load_state_dict(first.state_dict())
    next(iter(second))
    second.set_epoch(3)
    assert numbers(second) == [4, 5, 6, 7]
    assert numbers(second) == list(range(8))


def test_an_epoch_that_was_saved_at_its_end_is_not_run_again():
    first, second = pp.Loader(range(8), 2), pp.Loader(range(8), 2)
    list(first)
    second.load_state_dict(first.state_dict())
    second.set_epoch(0)
    assert second.state_dict() == first.state_dict()
    assert (numbers(second), second.epoch, numbers(second)) == ([], 1, list(range(8)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed: 0 in the state, 1 here"),
        ({"shuffle": True}, "shuffle: False in the state"),
        ({"pipe": range(9)}, "the number of samples: 8 in the state, 9 here"),
        ({"pipe": range(1, 9)}, "the data"),
        ({"pipe": pp.Pipe(range(8)).shuffle(1)}, "the data"),
        ({"weights": [1] * 8}, "the weights"),
        ({"steps_per_epoch": 2}, "samples per epoch"),
    ],
)
def test_a_state_from_another_run_is_refused_naming_what_differs(change, message):
    with pytest.raises(ValueError, match=message):
        pp.Loader(**{"pipe": range(8), "batch_size": 2, **change}).load_state_dict(pp.Loader(range(8), 2).state_dict())


def test_a_state_that_is_refused_changes_nothing():
    loader = pp.Loader(range(8), 2, shuffle=True)
    next(iter(loader))
    before = loader.state_dict()
    with pytest.raises(ValueError, match="seed"):
        loader.load_state_dict(before | {"seed": 1, "edition": None, "epoch": 4})
    assert loader.state_dict() == before


def test_other_things_than_a_state_are_refused():
    loader = pp.Loader(range(8), 2)
    with pytest.raises(ValueError, match="not a Loader's state"):
        loader.load_state_dict({"model": {}})
    with pytest.raises(ValueError, match="version 2"):
        loader.load_state_dict(loader.state_dict() | {"version": 2})


def test_a_state_follows_the_data_when_it_moves_but_not_when_it_changes(photos, tmp_path):
    state = pp.Loader(pp.folder(photos), 4).state_dict()
    moved = shutil.copytree(photos, tmp_path / "moved")
    pp.Loader(pp.folder(moved), 4).load_state_dict(state)
    (moved / "class0/000.jpeg").rename(moved / "class0/new.jpeg")
    with pytest.raises(ValueError, match="the data"):
        pp.Loader(pp.folder(moved), 4).load_state_dict(state)


@given(st.integers(1, 150), st.integers(1, 9), st.integers(1, 3), st.sampled_from([None, 12]), st.booleans(), st.data())
@pytest.mark.filterwarnings("ignore:ranks may take different")
def test_a_stream_resumes_on_each_rank_from_its_own_state_or_rank_zeros(size, batch, world, steps, iterable, data):
    pipe = pp.Pipe((lambda: iter(range(size + 5))) if iterable else range(size + 5)).flat_map(
        lambda x: [x] * (1 + x % 3)
    )

    def loader(rank):
        return pp.Loader(pipe, batch, shuffle=True, steps_per_epoch=steps, rank=rank, world_size=world, num_workers=0)

    whole = [[batch.tolist() for batch in loader(rank)] for rank in range(world)]
    if steps is None:
        assert sorted(x for rank in whole for batch in rank for x in batch) == list(pipe)
    stop = data.draw(st.integers(0, min(map(len, whole)) - 1))
    for rank in range(world):
        for saver in (loader(rank), loader(0)):
            list(islice(saver, stop))
            resumed = loader(rank)
            resumed.load_state_dict(json.loads(json.dumps(saver.state_dict())))
            assert [batch.tolist() for batch in resumed] == whole[rank][stop:]


def test_a_stream_resumes_without_going_through_what_it_skips():
    tried = []
    first, second = (
        pp.Loader(pp.Pipe(range(200)).filter(lambda x: tried.append(x) or x % 2), 10, num_workers=0) for _ in "ab"
    )
    list(islice(first, 8))
    tried.clear()
    second.load_state_dict(first.state_dict())
    assert numbers(second) == list(range(161, 200, 2))
    assert min(tried) == 159


def test_a_stream_cannot_change_its_ranks_within_an_epoch():
    pipe = pp.Pipe(range(20)).filter(bool)
    first, second = pp.Loader(pipe, 2), pp.Loader(pipe, 2, rank=0, world_size=2)
    second.load_state_dict(first.state_dict())
    next(iter(first))
    with pytest.raises(ValueError, match="number of ranks"):
        second.load_state_dict(first.state_dict())


def test_set_epoch_forgets_a_peek():
    loader = pp.Loader(range(8), 2)
    next(iter(loader))
    loader.set_epoch(0)
    assert loader.state_dict() == pp.Loader(range(8), 2).state_dict()


@pytest.mark.parametrize("form", [list, lambda rows: {"path": [path for path, _ in rows]}])
def test_a_list_of_paths_may_move_but_not_change_its_order(form):
    state = pp.Loader(form([("/here/a.jpg", 0), ("/here/b.jpg", 0)]), 1).state_dict()
    pp.Loader(form([("/there/a.jpg", 0), ("/there/b.jpg", 0)]), 1).load_state_dict(state)
    with pytest.raises(ValueError, match="the data"):
        pp.Loader(form([("/here/b.jpg", 0), ("/here/a.jpg", 0)]), 1).load_state_dict(state)


def test_a_loader_pickles_with_its_epoch(photos):
    loader = pp.Loader(pp.folder(photos).transform(recipe()), 8, shuffle=True)
    list(loader)
    assert_same_batches(pickle.loads(pickle.dumps(loader)), loader)
