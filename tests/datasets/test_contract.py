"""What every published dataset promises, over its stand-in served from loopback."""

import itertools
import pickle
import re
import shutil

import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import datasets
from pixelpipe import transforms as T
from pixelpipe.datasets import registry
from tests.datasets.comparing import plain
from tests.datasets.standins import STANDINS

QMNIST = "label nist_hsf_series nist_writer_id digit_index nist_label global_digit_index duplicate unused"
COCO = "image_id boxes labels iscrowd area masks"
# Under the default options: how many samples the stand-in has, and their fields beside `__key__` and `image`.
EXPECTED = {
    "caltech101": (5, "label boxes labels keypoints"),
    "caltech256": (4, "label"),
    "celeba": (2, "attributes identity keypoints uncropped_box"),
    "cifar10": (10, "label"),
    "cifar100": (5, "label coarse_label"),
    "coco": (3, COCO),
    "dtd": (3, "label attributes"),
    "emnist": (5, "label"),
    "eurosat": (6, "label"),
    "fashion-mnist": (5, "label"),
    "fgvc-aircraft": (2, "label"),
    "flowers102": (2, "label"),
    "food101": (6, "label"),
    "gtsrb": (45, "label boxes labels track"),
    "imagenet": (5, "label"),
    "imagenette": (6, "label"),
    "kmnist": (5, "label"),
    "mnist": (5, "label"),
    "oxford-iiit-pet": (3, "label species segmentation boxes labels"),
    "qmnist": (5, QMNIST),
    "semeion": (5, "label"),
    "stl10": (5, "label"),
    "svhn": (5, "label"),
    "usps": (5, "label"),
    "voc": (2, "boxes labels difficult truncated"),
}
GREY = {"emnist", "fashion-mnist", "kmnist", "mnist", "qmnist", "semeion", "usps"}
DTYPES = {
    "image": torch.uint8,
    "boxes": torch.float32,
    "labels": torch.int64,
    "masks": torch.uint8,
    "keypoints": torch.float32,
}


@pytest.fixture(params=EXPECTED)
def name(request, publish):
    publish(request.param)
    return request.param


def configs(name):
    """Every choice of options that the dataset accepts."""
    options = datasets.info(name).valid_options
    found = {}
    for values in itertools.product(*options.values()):
        try:
            found[registry.find(name).make_config(**dict(zip(options, values, strict=True)))] = None
        except ValueError:
            continue
    return list(found)


def test_every_dataset_has_a_standin_and_expectations():
    assert set(datasets.list()) - {"shapes"} == set(STANDINS) == set(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_every_file_is_pinned_and_used(name):
    dataset = registry.find(name)
    used = {resource.file_name: resource.sha256 for config in configs(name) for resource in dataset.resources(config)}
    assert set(used) == {file["name"] for file in dataset.facts["files"]} == set(STANDINS[name]())
    assert all(re.fullmatch("[0-9a-f]{64}", sha256) for sha256 in used.values())


def test_count_and_fields(name):
    count, fields = EXPECTED[name]
    pipe = datasets.load(name)
    assert len(pipe) == count
    assert [set(sample) for sample in pipe] == [{"__key__", "image", *fields.split()}] * count
    assert plain(pipe[row] for row in range(count)) == plain(pipe)


def test_every_choice_of_options_gives_wellformed_samples(name):
    for config in configs(name):
        pipe = datasets.load(name, **config)
        samples = list(pipe.take(50))
        assert len({sample["__key__"] for sample in samples}) == len(samples) > 0, config
        for sample in samples:
            assert isinstance(sample["__key__"], str)
            assert sample["image"].shape[0] == (1 if name in GREY else 3)
            assert all(sample[field].dtype == dtype for field, dtype in DTYPES.items() if field in sample)
            if "label" in sample and config.get("compat", True) and not sample["__key__"].startswith("unlabeled"):
                assert type(sample["label"]) is int and 0 <= sample["label"] < len(pipe.categories)
            if "boxes" in sample:
                assert sample["boxes"].shape == (len(sample["labels"]), 4)
                assert (sample["boxes"][:, 2:] > sample["boxes"][:, :2]).all()


def test_files_are_fetched_once(name, site):
    first = plain(datasets.load(name))
    assert len(site.requests) == len(set(site.requests)) == len(registry.on_disk(name))
    assert plain(datasets.load(name)) == first
    assert len(site.requests) == len(registry.on_disk(name))


def test_pipe_pickles(name):
    pipe = datasets.load(name)
    copy = pickle.loads(pickle.dumps(pipe))
    assert plain(copy) == plain(pipe)
    assert copy.categories == pipe.categories


def test_changing_a_sample_does_not_change_the_dataset(name):
    pipe = datasets.load(name)
    before = plain(pipe)
    for value in (value for sample in pipe for value in sample.values() if torch.is_tensor(value)):
        value.fill_(1)
    assert plain(pipe) == before


def test_workers_give_each_sample_once(name):
    pipe = datasets.load(name)
    loaded = torch.utils.data.DataLoader(pipe, batch_size=None, num_workers=2)
    assert sorted(plain(loaded), key=lambda sample: sample["__key__"]) == sorted(
        plain(pipe), key=lambda sample: sample["__key__"]
    )


def test_batches_are_fused_and_do_not_depend_on_workers(name):
    pipe = datasets.load(name).transform(T.Compose([T.RandomResizedCrop(8), T.RandomHorizontalFlip()]))
    assert "not fused" not in pipe.explain() and "fused" in pipe.explain()
    one, other = (list(pp.Loader(pipe, 2, shuffle=True, num_workers=workers)) for workers in (0, 2))
    assert torch.equal(*(torch.cat([batch["image"] for batch in batches]) for batches in (one, other)))
    assert sorted(key for batch in one for key in batch["__key__"]) == sorted(sample["__key__"] for sample in pipe)


def test_shuffler_and_decoder_are_applied(name):
    backwards = datasets.load(name, shuffler=lambda pipe: pipe.subset(range(len(pipe))[::-1]), decoder="pil", color="L")
    assert [sample["__key__"] for sample in backwards] == [sample["__key__"] for sample in datasets.load(name)][::-1]
    assert all(isinstance(sample["image"], Image.Image) and sample["image"].mode == "L" for sample in backwards)


def test_a_read_only_copy_is_read_and_left_alone(name, home, site, tmp_path):
    expected = plain(datasets.load(name))
    root = tmp_path / "copy"
    shutil.copytree(home / name, root, ignore=shutil.ignore_patterns(".*"))
    shutil.rmtree(home)
    before, site.requests = sorted(root.rglob("*")), []
    root.chmod(0o555)
    assert plain(datasets.load(name, root=root)) == expected
    assert sorted(root.rglob("*")) == before and not site.requests and not home.exists()
