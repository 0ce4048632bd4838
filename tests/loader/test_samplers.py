import json
import random
import threading
from itertools import count, islice

import numpy as np
import pytest
import torch
from torch.utils import data

import pixelpipe as pp
from tests.loader.test_epochs import numbers

SIZE = 50
DATA = data.TensorDataset(torch.arange(SIZE))


def lists(batches):
    return [batch.tolist() for batch in batches]


def flat(batches):
    return [x for batch in batches for x in batch]


def ranks(world, make, **options):
    """Each rank's global generators are seeded apart, as in most scripts."""
    for rank in range(world):
        random.seed(rank), np.random.seed(rank), torch.manual_seed(rank)
        yield pp.Loader(range(SIZE), **make(rank), **options, rank=rank, world_size=world, num_workers=0)


def steps(loaders, stop=None):
    """Global batches, with the same number from every rank."""
    found = [lists(islice(loader, stop)) for loader in loaders]
    return [[x for batch in step for x in batch] for step in zip(*found, strict=True)]


class FromGlobals(data.Sampler):
    def __iter__(self):
        order = np.random.permutation(SIZE)[torch.randperm(SIZE).numpy()].tolist()
        random.shuffle(order)
        return iter(order)


class InPlace:
    """What it gives depends on what it gave before."""

    def __init__(self):
        self.order, self.random = list(range(SIZE)), random.Random()

    def __iter__(self):
        self.random.shuffle(self.order)
        return iter(self.order)

    def __len__(self):
        return SIZE


class Ragged(data.Sampler):
    """Batches of 2 to 6 samples with the same tens."""

    def __iter__(self):
        batches = [list(range(ten + a, ten + b)) for ten in range(0, SIZE, 10) for a, b in [(0, 2), (2, 4), (4, 10)]]
        return iter(random.sample(batches, len(batches)))


SAMPLERS = {
    "random": lambda rank: data.RandomSampler(DATA),
    "own generator": lambda rank: data.RandomSampler(DATA, generator=torch.Generator().manual_seed(rank)),
    "weighted": lambda rank: data.WeightedRandomSampler(torch.arange(SIZE), 70),
    "subset": lambda rank: data.SubsetRandomSampler(range(10, 45)),
    "globals": lambda rank: FromGlobals(),
    "in place": lambda rank: InPlace(),
}


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("steps_per_epoch", [None, 3])
def test_a_sampler_is_alike_on_all_ranks_and_resumes_on_another_number(name, steps_per_epoch):
    def job(world):
        options = {"batch_size": 12 // world, "steps_per_epoch": steps_per_epoch}
        return ranks(world, lambda rank: {"sampler": SAMPLERS[name](rank)}, **options)

    (alone,) = job(1)
    whole = [numbers(alone) for _ in range(4)]
    assert whole[0] != whole[1]
    first = list(job(2))
    seen = steps(first) + steps(first) + steps(first, 1)
    second = list(job(3))
    for loader in second:
        loader.load_state_dict(json.loads(json.dumps(first[0].state_dict())))
    seen += steps(second) + steps(second)
    assert flat(seen) == flat(whole)


def test_a_sampler_gives_its_own_indices_and_leaves_the_global_generators_alone():
    assert lists(pp.Loader(range(SIZE), 2, sampler=[5, 5, -1])) == [[5, 5], [49]]
    assert sorted(numbers(pp.Loader(range(SIZE), 4, sampler=SAMPLERS["subset"](0)))) == list(range(10, 45))
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    list(pp.Loader(range(SIZE), 4, sampler=FromGlobals()))
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


def test_a_sampler_is_drawn_once_per_epoch():
    class Counting(FromGlobals):
        def __iter__(self):
            calls.append(1)
            return super().__iter__()

    calls, loader = [], pp.Loader(range(SIZE), 10, sampler=Counting())
    next(iter(loader))
    for _ in range(2):
        assert [(len(loader), loader.state_dict()["seed"]) for _ in islice(loader, 4)] == [(5, 0)] * 4
        list(loader)
    assert len(calls) == 2


def test_a_sampler_may_be_changed_between_epochs():
    sampler = data.WeightedRandomSampler([1.0, 0.0], 4)
    loader = pp.Loader(range(2), 2, sampler=sampler, group_by=["a", "b"])
    assert (numbers(loader), len(loader)) == ([0] * 4, 2)
    sampler.weights = torch.tensor([0.0, 1.0])
    assert numbers(loader) == [1] * 4


def test_another_loaders_workers_cannot_disturb_a_draw():
    class Slow(data.Sampler):
        def __iter__(self):
            release.set()
            disturbed.wait(0.2)
            return iter(np.random.permutation(SIZE))

    def disturb(x):
        if x and not release.wait(0.1):
            return x
        np.random.rand()
        if x:
            disturbed.set()
        return x

    release, disturbed = threading.Event(), threading.Event()
    other = iter(pp.Loader(pp.Pipe(range(9)).map(disturb), 1, num_workers=1))
    next(other)
    beside = numbers(pp.Loader(range(SIZE), 10, sampler=Slow()))
    other.close()
    disturbed.set()
    assert beside == numbers(pp.Loader(range(SIZE), 10, sampler=Slow()))


def distributed(world, **options):
    samplers = [data.DistributedSampler(DATA, world, rank, **options) for rank in range(world)]
    return samplers, [pp.Loader(range(SIZE), 12 // world, sampler=sampler, num_workers=0) for sampler in samplers]


def test_a_distributed_sampler_gives_torchs_global_batches_without_padding():
    samplers, loaders = distributed(3, seed=4)
    for epoch in (7, 7, 2):
        for sampler in samplers:
            sampler.set_epoch(epoch)
        padded = steps([data.DataLoader(range(SIZE), 4, sampler=sampler) for sampler in samplers])
        ours = steps(loaders)
        assert list(map(sorted, ours[:3])) == list(map(sorted, padded[:3]))
        assert sorted(x for step in ours for x in step) == list(range(SIZE))
        assert (loaders[0].epoch, len(loaders[0]), samplers[0].epoch) == (epoch + 1, len(padded), epoch)
    assert steps(loaders) != ours  # it moves on by itself where a script forgets set_epoch
    assert sum(map(len, steps(distributed(3, drop_last=True)[1]))) == 48


def test_a_distributed_sampler_resumes_on_other_ranks_in_a_script_that_calls_its_set_epoch():
    (samplers, first), (others, second) = distributed(2), distributed(4)
    for sampler in samplers:
        sampler.set_epoch(3)
    seen = steps(first, 2)
    for loader, sampler in zip(second, others, strict=True):
        loader.load_state_dict(first[0].state_dict())
        sampler.set_epoch(3)
    whole = data.DistributedSampler(DATA, 1, 0)
    whole.set_epoch(3)
    assert [x for step in seen + steps(second) for x in step] == list(whole)


@pytest.mark.parametrize("wrap", [None, data.BatchSampler, type("Subclass", (data.BatchSampler,), {})])
def test_a_sampler_that_shards_by_itself_is_not_sharded_again(wrap, monkeypatch):
    class Repeating(data.DistributedSampler):
        def __iter__(self):
            return iter([x for x in super().__iter__() for _ in "ab"][: len(self)])

    def loader(kind, world=2):
        sampler = Repeating(DATA, world, 1)
        options = {"batch_size": 4, "sampler": sampler} if wrap is None else {"batch_sampler": wrap(sampler, 4, False)}
        return sampler, kind(range(SIZE), **options)

    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    (sampler, ours), (other, theirs), (_, resumed) = loader(pp.Loader), loader(data.DataLoader), loader(pp.Loader)
    sampler.set_epoch(5), other.set_epoch(5)
    seen = lists(islice(ours, 2))
    resumed.load_state_dict(ours.state_dict())
    assert seen + lists(resumed) == lists(theirs)
    with pytest.raises(ValueError, match="number of ranks"):
        loader(pp.Loader, 3)[1].load_state_dict(ours.state_dict())


@pytest.mark.parametrize(("before", "after"), [(1, 1), (2, 4), (4, 2)])
def test_a_batch_samplers_batches_are_dealt_out_whole_but_for_the_last(before, after):
    def job(world):
        return list(ranks(world, lambda rank: {"batch_sampler": Ragged()}))

    whole, first, second = lists(job(1)[0]), job(before), job(after)
    assert len(whole) == 15
    assert steps(first, 2) == [flat(whole[step * before :][:before]) for step in range(2)]
    rest = []
    for loader in second:
        loader.load_state_dict(first[0].state_dict())
        rest.append(lists(loader))
    assert flat(flat(zip(*rest, strict=True))) == flat(whole[2 * before :])
    assert all(len({x // 10 for x in batch}) == 1 for batches in rest for batch in batches)
    assert [len(loader) for loader in job(4)] == [4] * 4


def test_a_bad_sample_is_replaced_only_by_one_that_the_sampler_chose():
    pipe = pp.Pipe(range(SIZE)).map(lambda x: x + 0 // (x % 2))
    assert set(numbers(pp.Loader(pipe, 1, sampler=range(6), on_error="replace"))) == {1, 3, 5}


def test_a_sampler_with_a_hidden_generator_is_refused_on_resuming():
    class Hidden:
        def __iter__(self):
            return iter(random.Random().sample(range(SIZE), SIZE))

    first, second = (pp.Loader(range(SIZE), 5, sampler=Hidden()) for _ in "ab")
    next(iter(first))
    with pytest.raises(ValueError, match="what the sampler drew"):
        second.load_state_dict(first.state_dict())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": [0], "shuffle": True}, "leave out shuffle"),
        ({"batch_sampler": [[0]], "batch_size": 2, "drop_last": True}, "leave out batch_size and drop_last"),
        ({"sampler": iter([0])}, "again for each epoch"),
        ({"sampler": [[0, 1]]}, "batch_sampler= lists"),
        ({"sampler": [0.5]}, "whole numbers"),
        ({"batch_sampler": [0, 1]}, "batch_sampler= lists"),
        ({"sampler": [SIZE]}, "index 50, but there are 50"),
        ({"sampler": type("Endless", (), {"__iter__": lambda self: (0 for _ in count())})()}, "does not seem to end"),
        ({"sampler": data.DistributedSampler(DATA, 2, 0), "rank": 1, "world_size": 2}, "rank 0 of 2, not 1 of 2"),
        ({"sampler": [0], "pipe": pp.Pipe(range(3)).filter(bool)}, "sampler= needs an indexed pipe"),
    ],
)
def test_a_wrong_sampler_is_refused_with_the_reason(options, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        list(pp.Loader(**{"pipe": range(SIZE), **options}))
