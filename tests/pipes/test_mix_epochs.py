"""What is built on a mixture follows it from epoch to epoch, or is refused."""

import json
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils import data

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.pipes.test_mix import named, of, remote
from tests.samples import keys_of
from tests.storage.fixtures import server  # noqa: F401

EVERY = sorted(f"a{number}" for number in range(30))
HALVES = np.arange(12) % 2  # which part each of a mixture's samples is from


def pictured(name, count):
    return pp.Pipe(
        [{"__key__": f"{name}{n}", "image": torch.full((1, 4, 4), n, dtype=torch.uint8)} for n in range(count)]
    )


def mixed():
    return pp.mix([pictured("a", 30), pictured("b", 6)])


BUILT = {
    "mosaic": lambda: (mixed().mosaic(8), {"shuffle": True}),
    "sum": lambda: (pictured("c", 3) + mixed(), {"shuffle": True}),
    "shuffled sum": lambda: ((mixed() + pictured("c", 3)).shuffle(1), {}),
    "reversed": lambda: (mixed()[::-1], {}),
    "take of more than it has": lambda: (mixed().take(99), {}),
    "batch": lambda: (mixed().batch(1).map(min), {}),
    "filter": lambda: (mixed().filter(bool), {}),
    "sum of streams": lambda: (mixed().mosaic(8) + pictured("c", 3).filter(bool), {}),
    "mixed again": lambda: (pp.mix([mixed().mosaic(4), pictured("c", 12)]), {"shuffle": True}),
    "random sampler": lambda: (mixed(), {"sampler": data.RandomSampler(range(12))}),
    "distributed sampler": lambda: (mixed(), {"sampler": data.DistributedSampler(range(12), 1, 0)}),
    "groups": lambda: (mixed(), {"group_by": HALVES, "shuffle": True}),
    "one long epoch": lambda: (mixed().mosaic(8), {"steps_per_epoch": 3, "shuffle": True}),
}


def loader_of(name, **more):
    pipe, options = BUILT[name]()
    return pp.Loader(pipe, 4, **{"num_workers": 0} | options | more)


@pytest.mark.parametrize("name", BUILT)
def test_five_epochs_hold_each_sample_of_the_larger_part_once(name):
    loader = loader_of(name)
    assert sorted(of("a", [key for _ in range(5) for key in keys_of(loader)])) == EVERY


@pytest.mark.parametrize("name", BUILT)
def test_a_later_epoch_resumes(name):
    loader, other = loader_of(name), loader_of(name, num_workers=2)
    loader.set_epoch(3)
    batches = iter(loader)
    next(batches)
    other.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert keys_of(other) + keys_of(other) == keys_of(batches) + keys_of(loader)


def test_a_shuffled_epoch_is_not_a_run_of_the_larger_part_and_processes_agree():
    keys = keys_of(loader_of("mosaic"))
    assert max(int(key[1:]) for key in of("a", keys)) > 5
    assert keys_of(loader_of("mosaic", num_workers=1, processes=True)) == keys


def test_a_mosaics_partners_are_of_its_own_epoch():
    loader = pp.Loader(pp.mix([pictured("a", 30), pictured("b", 1) + pictured("b", 1)]).mosaic(4, fill=0), 4)
    loader.set_epoch(7)
    assert set(next(iter(loader))["image"].unique().tolist()) == {0, 14, 15}


@pytest.mark.parametrize("options", [{"weights": 1 + HALVES}, {"sampler": data.WeightedRandomSampler(1 + HALVES, 12)}])
def test_weights_for_whole_parts_reach_every_sample(options):
    loader = pp.Loader(mixed(), 12, num_workers=0, **options)
    assert sorted(set(of("a", [key for _ in range(100) for key in keys_of(loader)]))) == EVERY


@pytest.mark.parametrize("options", [{"shuffle": True}, {"group_by": np.zeros(80), "shuffle": True}])
def test_remote_parts_are_followed_and_bad_samples_replaced(server, tmp_path, options):  # noqa: F811
    def checked(label):
        return 1 // (label != 7) * label

    both = pp.mix([remote(server, tmp_path, "a", 6), named("b", 40)])[::-1].map(checked, field="label")
    loader = pp.Loader(both, 8, on_error="replace", **options)
    epochs = [keys_of(loader) for _ in range(3)]
    assert {key for keys in epochs for key in of("a", keys)} == {f"a{n}" for n in range(120)} - {"a7"}
    assert [len(keys) for keys in epochs] == [80] * 3


REFUSED = {
    "subset": lambda: pp.Loader(mixed().subset(range(12))),
    "split": lambda: pp.Loader(mixed().mosaic(8).split([0.5, 0.5])[0] + pictured("c", 2)),
    "slice": lambda: pp.Loader(mixed().take(99)[2:].filter(bool)),
    "batch of a stream": lambda: pp.Loader(mixed().filter(bool).batch(1).map(min)),
    "groups": lambda: pp.Loader(mixed(), group_by=np.arange(12) < 6),
    "weights": lambda: pp.Loader(pictured("c", 1) + mixed(), weights=np.arange(13)),
    "sampler": lambda: pp.Loader(mixed(), sampler=data.SubsetRandomSampler(range(6))),
    "batch sampler": lambda: pp.Loader(mixed(), batch_sampler=[[0, 1], [2]]),
    "in a dataset": lambda: pp.Loader(data.ConcatDataset([mixed().as_dataset()]), num_workers=0),
    "DataLoader": lambda: data.DataLoader(mixed()),
    "as_dataset": lambda: data.DataLoader(mixed().as_dataset(), shuffle=True),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_depends_on_the_first_epochs_samples_is_refused(name):
    with pytest.raises(ValueError, match=r"only ever reach the first epoch of the mixture in .*mix\("):
        next(iter(REFUSED[name]()))


def test_shards_are_written_only_of_samples_that_were_asked_for(tmp_path):
    with pytest.raises(ValueError, match=r"write_shards would only ever reach .* \.take"):
        pp.write_shards(mixed(), tmp_path / "s-%d.tar")
    assert len(pp.webdataset(pp.write_shards(mixed().take(12), tmp_path / "s-%d.tar"))) == 12
    with pytest.raises(ValueError, match="a list of archives would only ever reach"):
        pp.mix([pp.urls(["a.tar", "b.tar"]), pp.urls(["c.tar"])]).popen().webdataset()


def test_the_first_samples_and_a_mixture_that_leaves_none_out_may_be_used_in_any_way():
    for pipe in (mixed().take(8), pp.mix([pictured("a", 4), pictured("b", 4)])):
        loader = pp.Loader(pipe.subset(range(8)), 2, group_by=np.arange(8) < 4)
        expected = Counter(keys_of(data.DataLoader(pipe)))
        assert [Counter(keys_of(loader)) for _ in range(2)] == [expected] * 2 and len(expected) == 8


def test_the_parts_of_a_mixture_within_a_mixture_are_seen(tmp_path):
    inner = pp.mix([pictured("a", 3).transform(T.RandomCrop(2)), pictured("b", 3)])
    with pytest.raises(ValueError, match="RandomCrop, which is random"):
        pp.mix([inner, pictured("c", 3)]).cache(tmp_path)


def older_loader(name):
    return loader_of(name) if name in BUILT else REFUSED[name.removeprefix("refused: ")]()


def following(loader):
    return " ".join(keys_of(loader) + keys_of(islice(loader, 3)))


TAKEN = Path(__file__).with_name("mixture-checkpoints-0.2.0.json")


@pytest.mark.parametrize("name", [*BUILT, *(f"refused: {name}" for name in list(REFUSED)[:-3])])
def test_a_checkpoint_of_release_0_2_keeps_its_order(name):
    taken, loader = json.loads(TAKEN.read_text())[name], older_loader(name)
    loader.load_state_dict(taken["state"])
    assert loader.state_dict() == taken["state"]
    assert following(loader) == taken["next"]
