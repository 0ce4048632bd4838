import io
import json
from collections import Counter
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pixelpipe as pp
from tests.loader.test_epochs import numbers
from tests.loader.test_remote import COUNTS, server  # noqa: F401 (a fixture)
from tests.loader.test_samplers import lists


def kept(*bounds):
    return pp.Pipe(range(*bounds)).filter(lambda x: True)


STREAMS = {
    "filter": lambda: kept(120),
    "sum": lambda: kept(100) + kept(100, 120),
    "iterable": lambda: pp.Pipe(lambda: iter(range(120))),
    "take": lambda: kept(500).take(120),
    "flat_map": lambda: pp.Pipe(range(0, 120, 6)).flat_map(lambda x: range(x, x + 6)),
    "sum with flat_map": lambda: (
        STREAMS["flat_map"]().take(30) + pp.Pipe(range(30, 120, 3)).flat_map(lambda x: range(x, x + 3))
    ),
}


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("shuffle", [False, True])
def test_short_epochs_reach_every_sample_of_any_stream(name, shuffle):
    loader = pp.Loader(STREAMS[name](), 4, shuffle, steps_per_epoch=3, num_workers=0)
    if shuffle and name in ("filter", "flat_map"):  # each epoch is a fresh draw from all of it
        assert len({x for _ in range(70) for x in numbers(loader)}) > 115
    else:
        assert [sorted(x for _ in range(10) for x in numbers(loader)) for _ in "ab"] == [list(range(120))] * 2


@given(st.sampled_from(list(STREAMS)), st.booleans(), st.integers(1, 9), st.integers(1, 2), st.integers(0, 39))
def test_short_epochs_resume_from_any_ranks_state_or_from_set_epoch(name, shuffle, batch, world, stop):
    def loader(rank):
        options = {"steps_per_epoch": 8, "rank": rank, "world_size": world, "num_workers": 0, "window": 1}
        return pp.Loader(STREAMS[name](), batch, shuffle, **options)

    rank, (epoch, step) = world - 1, divmod(stop, 8)
    whole = loader(rank)
    epochs = [lists(whole) for _ in range(epoch + 2)]
    for saver in map(loader, {0, rank}):
        saver.set_epoch(epoch)
        seen = lists(islice(saver, step))
        resumed = loader(rank)
        resumed.load_state_dict(json.loads(json.dumps(saver.state_dict())))
        assert [lists(resumed), lists(resumed)] == [epochs[epoch][step:], epochs[epoch + 1]]
    assert seen == epochs[epoch][:step]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("size", [103, 10**9])
def test_going_on_reads_an_iterable_once(workers, size):
    read = []
    loader = pp.Loader(lambda: (read.append(x) or x for x in range(size)), 10, steps_per_epoch=10, num_workers=workers)
    seen = [x for epoch in range(8) for x in loader.set_epoch(epoch) or numbers(islice(loader, 10))]
    assert seen == [x % size for x in range(800)]
    assert len(read) < 900


def test_going_on_through_remote_shards_fetches_each_once_and_resumes_without_those_before(server):  # noqa: F811
    first, second = (pp.Loader(pp.webdataset(server.shards), 10, steps_per_epoch=4, window=2) for _ in "ab")
    assert [x for _ in range(9) for batch in first for x in batch["cls"].tolist()] == list(range(360))
    assert max(Counter(request.path for request in server.requests if request.method == "GET").values()) == 1
    second.load_state_dict(first.state_dict())
    server.requests.clear()
    assert [x for batch in second for x in batch["cls"].tolist()] == list(range(360, 400))
    assert server.gets() < len(COUNTS) / 3


def test_going_on_sifts_each_item_once_and_the_stream_is_closed_with_the_loader():
    def files():
        try:
            yield from ({"file": io.StringIO(str(x))} for x in range(999))
        finally:
            closed.append(True)

    closed, pipe = [], pp.Pipe(files).map(lambda sample: int(sample["file"].read())).filter(lambda x: x % 2)
    loader = pp.Loader(pipe, 5, steps_per_epoch=2, num_workers=2)
    assert [x for _ in range(5) for x in numbers(loader)] == list(range(1, 100, 2))
    assert not closed
    del loader
    assert closed


def test_a_stream_starts_anew_where_its_ranks_change_between_epochs():
    first = pp.Loader(kept(40), 2, steps_per_epoch=3)
    list(first), list(first)
    second, third = (pp.Loader(kept(40), 2, steps_per_epoch=3, rank=1, world_size=2) for _ in "ab")
    second.load_state_dict(first.state_dict())
    assert numbers(second) == list(range(1, 12, 2))
    third.load_state_dict(second.state_dict())
    assert numbers(third) == numbers(second) == list(range(13, 24, 2))


def test_shuffle_mixes_what_flat_map_yields():
    pipe = pp.Pipe(range(60)).flat_map(lambda x: [100 * x + n for n in range(50)])
    whole, first, second = (pp.Loader(pipe, 32, True, num_workers=workers) for workers in (0, 2, 1))
    batches = lists(whole)
    assert sorted(x for batch in batches for x in batch) == list(pipe)
    assert min(len({x // 100 for x in batch}) for batch in batches[:-1]) >= 10  # of a pool of 21; unmixed, 1 or 2
    seen = lists(islice(first, 47))
    second.load_state_dict(first.state_dict())
    assert seen + lists(second) == batches


def test_shuffle_mixes_joined_streams_in_proportion():
    batches = lists(pp.Loader(kept(6000) + kept(-2000, 0), 500, True))
    assert sorted(x for batch in batches for x in batch) == list(range(-2000, 6000))
    assert all(70 < sum(x < 0 for x in batch) < 180 for batch in batches)


def test_a_run_from_an_old_state_keeps_the_old_order_in_its_own_states():
    def loader():
        return pp.Loader(kept(8) + kept(8, 16), 2, steps_per_epoch=2)

    old = {name: value for name, value in loader().state_dict().items() if name not in ("edition", "since", "steps")}
    first, second = loader(), loader()
    with pytest.warns(UserWarning, match="may never reach its end"):
        first.load_state_dict(old)
        assert numbers(first) == numbers(first) == [0, 1, 2, 3]
        second.load_state_dict(first.state_dict())
    assert (second.epoch, numbers(second)) == (2, [0, 1, 2, 3])
    with pytest.raises(ValueError, match="edition 3"):
        second.load_state_dict(old | {"edition": 3})


@pytest.mark.parametrize("bad", [{0}, {7}, {59}, {7, 8, 9}, set(range(45)), set(range(15, 60))])
@pytest.mark.parametrize(
    "options", [{"on_error": "replace"}, {"on_error": "skip", "rank": 0, "world_size": 2, "steps_per_epoch": 9}]
)
def test_a_batch_with_no_good_sample_is_filled_alike_wherever_the_run_began(bad, options):
    def loader():
        return pp.Loader(kept(60).map(lambda x: x + 0 // (x not in bad)), 1, num_workers=0, **options)

    first, seen, states = loader(), [], []
    for batch in first:
        seen += batch.tolist()
        states.append(first.state_dict())
    assert len(seen) == options.get("steps_per_epoch", 60)
    assert not bad & set(seen)
    for step in {1, 4, 7, len(seen) - 1}:
        resumed = loader()
        resumed.load_state_dict(states[step - 1])
        assert numbers(resumed) == seen[step:]
