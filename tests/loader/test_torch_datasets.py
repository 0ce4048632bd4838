"""A Loader gives a torch Dataset what it was written for, or names pp.DataLoader."""

import json
import os
import random
from collections import OrderedDict, namedtuple
from itertools import islice
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from torch.utils import data

import pixelpipe as pp
from tests.loader.test_epochs import numbers
from tests.loader.test_samplers import lists

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

FORKED = {"num_workers": 2, "multiprocessing_context": "fork"}
Pair = namedtuple("Pair", "left right")


class Made:
    """Like many datasets, it does not inherit from torch's class."""

    def __init__(self, make=int, size=23):
        self.make, self.size = make, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(index)


class Batched(Made):
    def __getitems__(self, indices):
        return [self.make(index) + 100 * len(indices) for index in indices]


class Counting(data.IterableDataset):
    def __iter__(self):
        return iter(range(23))


def nested(i):
    return OrderedDict(views=[torch.ones(2) * i] * 2, name=f"{i}", pair=Pair(np.int16(i), (i / 2, "a")))


@pytest.fixture
def second_of_two(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")


@pytest.mark.parametrize("options", [{"num_workers": 0}, FORKED])
@pytest.mark.parametrize(
    "dataset", [Made(nested), Batched(), data.Subset(Batched(), range(9)), data.TensorDataset(torch.arange(9))]
)
def test_batches_are_a_dataloaders(dataset, options):
    assert repr(list(pp.Loader(dataset, 4, **options))) == repr(list(data.DataLoader(dataset, 4)))


def test_a_dataset_and_its_collate_fn_run_in_a_process_that_torch_takes_for_a_worker():
    def prepare(number):
        data.get_worker_info().dataset.make = lambda _: (os.getpid(), number == data.get_worker_info().id)

    loader = pp.Loader(
        Made(), 4, collate_fn=lambda rows: [*rows, (os.getpid(), True)], worker_init_fn=prepare, **FORKED
    )
    for batch in loader:
        ((process, prepared),) = set(batch)
        assert prepared
        assert process != os.getpid()


def test_a_dataset_inside_a_pipe_runs_in_processes_unless_threads_are_asked_for():
    pipe = pp.Pipe(Made(lambda _: os.getpid())).take(4) + pp.Pipe([0])
    assert os.getpid() not in numbers(pp.Loader(pipe, 4, **FORKED))
    assert os.getpid() in numbers(pp.Loader(pipe, 4, processes=False, **FORKED))


@pytest.mark.parametrize(("persistent", "expected"), [(False, {1}), (True, {0})])
def test_workers_see_a_changed_dataset_unless_they_persist(persistent, expected):
    dataset = Made(lambda _: 0)
    loader = pp.Loader(dataset, 4, persistent_workers=persistent, **FORKED)
    list(loader)
    dataset.make = lambda _: 1
    assert set(numbers(loader)) == expected


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs Linux")
def test_workers_do_not_share_the_position_in_a_file_that_was_open(tmp_path):
    (tmp_path / "records").write_bytes(bytes(range(30)))
    with open(tmp_path / "records", "rb", buffering=0) as file:
        file.seek(5)
        assert numbers(pp.Loader(Made(lambda _: file.read(1)[0], 3), 3, **FORKED)) == [5, 6, 7]
        assert file.tell() == 5


def test_a_hugging_face_transform_that_is_set_late_is_applied():
    dataset = datasets.Dataset.from_dict({"x": [1, 2]})
    loader = pp.Loader(dataset, 2, num_workers=0)
    dataset.set_transform(lambda rows: {"x": [-x for x in rows["x"]]})
    assert next(iter(loader))["x"].tolist() == [-1, -2]


def test_torchs_seed_decides_the_order_and_the_draws_and_a_state_keeps_it():
    def loader():
        return pp.Loader(Made(lambda i: i + random.random()), 4, shuffle=True, **FORKED)

    def run(seed):
        made = loader()
        torch.manual_seed(seed)
        return lists(made)

    whole = run(1)
    assert whole == run(1) != run(2)
    assert lists(loader()) != lists(loader())
    first, second = loader(), loader()
    torch.manual_seed(1)
    seen = lists(islice(first, 2))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert seen + lists(second) == whole


def test_an_epoch_that_is_left_early_is_over_unless_the_script_counts_the_epochs():
    loader = pp.Loader(Made(), 8, shuffle=True, seed=0, num_workers=0)
    starts = [next(iter(loader)).tolist() for _ in range(5)]
    assert len(set(map(tuple, starts))) == 5
    loader.set_epoch(2)
    assert next(iter(loader)).tolist() == next(iter(loader)).tolist() == starts[2]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("rank", range(3))
def test_a_distributed_samplers_indices_are_kept_and_resumed(rank, drop_last):
    def make(kind):
        return kind(Made(), 3, sampler=data.DistributedSampler(Made(), 3, rank), drop_last=drop_last, num_workers=0)

    ours, resumed, theirs = make(pp.Loader), make(pp.Loader), make(data.DataLoader)
    ours.sampler.set_epoch(4), theirs.sampler.set_epoch(4)
    seen = lists(islice(ours, 1))
    resumed.load_state_dict(ours.state_dict())
    assert seen + lists(resumed) == lists(ours) == lists(theirs)
    assert len(ours) == len(theirs)


@pytest.mark.usefixtures("second_of_two")
@pytest.mark.parametrize("options", [{}, {"sampler": range(23)}])
def test_on_several_ranks_it_must_be_told_whether_to_share(options):
    for use in (len, lambda loader: next(iter(loader))):
        with pytest.raises(ValueError, match=r"pp\.Pipe\(dataset\).*pp\.DataLoader"):
            use(pp.Loader(Made(), **options))
    assert len(numbers(pp.Loader(Made(), 4, rank=0, world_size=1, num_workers=0, **options))) == 23
    assert len(numbers(pp.Loader(pp.Pipe(Made()), 4, num_workers=0, **options))) == 11


@pytest.mark.parametrize("kind", [Made, Batched])
@pytest.mark.parametrize("options", [{"num_workers": 0}, FORKED])
def test_bad_samples_follow_the_policy(kind, options):
    def load(policy):
        dataset = kind(lambda i: i + 0 // (i not in (1, 4, 5, 6, 7)), 10)
        return [x % 100 for x in numbers(pp.Loader(dataset, 4, on_error=policy, seed=0, **options))]

    assert load("skip") == [0, 2, 3, 8, 9]
    replaced = load("replace")
    assert [replaced[i] for i in (0, 2, 3, 8, 9)] == [0, 2, 3, 8, 9] == sorted(set(replaced))
    with pytest.raises(ZeroDivisionError):
        load("raise")


@pytest.mark.parametrize(
    "use",
    [
        lambda: list(pp.Loader(Counting(), num_workers=2)),
        lambda: len(pp.Loader(Counting())),
        lambda: pp.Loader(Counting(), None),
        lambda: pp.Loader(data.Dataset()),
        lambda: list(pp.Loader(Made(), batch_sampler=[[(0, 8)]], num_workers=0)),
        lambda: pp.Loader(Made()).pin_memory,
        lambda: setattr(pp.Loader(Made()), "collate_fn", list),
    ],
)
def test_what_only_a_dataloader_does_is_refused_by_name(use):
    with pytest.raises((TypeError, ValueError, AttributeError), match=r"pp\.DataLoader"):
        use()


def test_an_iterable_dataset_is_read_once_by_the_caller():
    loader = pp.Loader(Counting(), 4)
    assert (numbers(loader), loader.num_workers) == (list(range(23)), 0)


STORED = json.loads(Path(__file__).with_name("dataset-checkpoints.json").read_text())
ARGUMENTS = {
    "shuffled": lambda: {"shuffle": True},
    "seeded": lambda: {"shuffle": True, "seed": 3},
    "two ranks": lambda: {"shuffle": True},
    "iterable": lambda: {"dataset": Counting(), "num_workers": 2},
    "distributed sampler": lambda: {"sampler": data.DistributedSampler(Made(), 2, 1)},
    "two ranks, random sampler": lambda: {"sampler": data.RandomSampler(Made())},
}


@pytest.mark.parametrize("case", STORED)
def test_a_state_from_an_earlier_release_keeps_its_order_also_when_saved_again(case, request):
    name = case.partition(" ")[2]
    if name.startswith("two ranks"):
        request.getfixturevalue("second_of_two")
    first, second = (pp.Loader(**{"dataset": Made(), "num_workers": 0} | ARGUMENTS[name](), batch_size=4) for _ in "ab")
    first.load_state_dict(STORED[case]["state"])
    rest = lists(first)
    second.load_state_dict(first.state_dict())
    assert [rest, lists(second)] == STORED[case]["next"]
