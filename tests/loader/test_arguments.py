"""A Loader in the place of torch's DataLoader."""

import inspect
import os
import threading

import pytest
import torch
from torch.utils import data

import pixelpipe as pp
from tests.loader.test_epochs import numbers


def test_it_has_each_of_dataloaders_arguments_in_the_same_place():
    theirs, ours = (inspect.signature(kind).parameters for kind in (data.DataLoader, pp.Loader))
    assert theirs.keys() <= ours.keys()
    positional = [name for name, it in theirs.items() if it.kind is it.POSITIONAL_OR_KEYWORD]
    assert list(ours)[1 : len(positional)] == positional[1:]
    defaults = {name: it.default for name, it in theirs.items() if name != "dataset"}
    assert numbers(pp.Loader(dataset=range(3), **defaults)) == [0, 1, 2]


def test_it_has_the_attributes_that_scripts_read():
    dataset = data.TensorDataset(torch.arange(10))
    loader = pp.Loader(dataset, 4, True, num_workers=2, pin_memory=True, persistent_workers=True, in_order=False)
    assert loader.dataset is dataset
    assert (loader.batch_size, loader.drop_last, loader.num_workers, len(loader.sampler)) == (4, False, 2, 10)
    assert list(loader.batch_sampler) == [batch[0].tolist() for batch in loader]
    sampler = data.RandomSampler(dataset)
    assert pp.Loader(dataset, sampler=sampler).sampler is sampler
    assert len(pp.Loader(range(10), 4, rank=1, world_size=2).sampler) == 5


def test_a_generator_gives_the_seed_on_one_rank_only():
    def loader(seed, **options):
        return pp.Loader(range(20), 5, True, generator=torch.Generator().manual_seed(seed), **options)

    assert numbers(loader(3)) == numbers(pp.Loader(range(20), 5, True, seed=3)) != numbers(loader(4))
    with pytest.warns(UserWarning, match="pass seed="):
        assert sorted(x for r in range(2) for x in numbers(loader(r + 1, rank=r, world_size=2))) == list(range(20))


@pytest.mark.parametrize("stream", [False, True])
def test_timeout_ends_a_wait(stream, monkeypatch):
    monkeypatch.setattr("pixelpipe.loader.threads._PATIENCE", 0)
    release, earlier = threading.Event(), set(threading.enumerate())
    pipe = (
        pp.Pipe(range(4)).filter(lambda x: release.wait())
        if stream
        else pp.Pipe(range(4)).map(lambda x: release.wait())
    )
    try:
        with pytest.raises(RuntimeError, match=r"timeout=0\.05"):
            list(pp.Loader(pipe, 2, timeout=0.05, num_workers=1))
    finally:
        release.set()
    for thread in set(threading.enumerate()) - earlier:
        thread.join(30)


def test_prefetch_factor_keeps_that_many_batches_under_way():
    reached = threading.Event()
    batches = iter(
        pp.Loader(pp.Pipe(range(20)).map(lambda x: (x == 7 and reached.set()) or x), prefetch_factor=8, num_workers=1)
    )
    next(batches)
    assert reached.wait(60)


def test_worker_init_fn_runs_in_each_process_and_is_refused_for_threads():
    def prepare(number):
        os.environ["PREPARED"] = str(number + 1)

    pipe = pp.Pipe(range(4)).map(lambda _: int(os.environ.get("PREPARED", 0)))
    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    assert numbers(pp.Loader(pipe, 2, worker_init_fn=prepare, **options)) == [1] * 4
    with pytest.raises(ValueError, match="leave out processes"):
        pp.Loader(pipe, 2, worker_init_fn=prepare, processes=False)
    with pytest.raises(ZeroDivisionError):
        list(pp.Loader(pipe, 2, worker_init_fn=lambda number: 1 / number, processes=True, on_error="skip", **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": None}, "iterate over the pipe"),
        ({"timeout": -1}, "number of seconds"),
        ({"multiprocessing_context": "frok"}, "'fork'"),
        ({"prefetch_factor": 0}, "at least 1"),
        ({"dataset": [1]}, "one pipe or dataset"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_the_remedy(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pp.Loader(range(4), **options)
