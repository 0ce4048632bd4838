"""torchvision's datasets in a Loader, against the same in a DataLoader."""

import functools
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from torch.utils.data import ConcatDataset, DataLoader, Subset, default_collate, random_split
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.chunks.context import Context
from pixelpipe.pipes.plan import Plan
from tests.image.support import exif_of, textured, to_pil
from tests.samples import MEAN, ONE_LEVEL, STD

pytestmark = pytest.mark.filterwarnings("error:pixelpipe has no")


def evaluation(size=24):
    return v1.Compose([v1.Resize(size + 4), v1.CenterCrop(size), v1.ToTensor(), v1.Normalize(MEAN, STD)])


def in_memory(kind, transform, target_transform=None, count=21):
    """The class as it is after reading its files, whose checksums stand in the way of small ones."""
    dataset = kind.__new__(kind)
    dataset.transform, dataset.target_transform = transform, target_transform
    pixels, labels = np.stack([textured(32, 28, seed=seed) for seed in range(count)]), np.arange(count) % 7
    if issubclass(kind, datasets.CIFAR10):
        dataset.data, dataset.targets = pixels.transpose(0, 2, 3, 1), labels.tolist()
    else:
        dataset.data, dataset.targets = torch.from_numpy(pixels[:, 0]), torch.from_numpy(labels)
    if kind is datasets.QMNIST:
        dataset.compat, dataset.targets = True, dataset.targets[:, None] + torch.arange(8)
    return dataset


def assert_as_in_a_dataloader(dataset, native=True, loader=None, **options):
    loader = pp.Loader(dataset, 8, **options) if loader is None else loader
    assert ("in one native call" in loader.explain()) == native
    ours, theirs = list(loader), list(DataLoader(dataset, 8))
    assert len(ours) == len(theirs)
    for (images, labels), expected in zip(ours, theirs, strict=True):
        torch.testing.assert_close(images, expected[0], atol=ONE_LEVEL, rtol=0)
        torch.testing.assert_close(labels, expected[1], atol=0, rtol=0)


@pytest.mark.parametrize(
    "transform",
    [
        evaluation(),
        v2.Compose([v2.CenterCrop(40), v2.RandomRotation((9, 9), v1.InterpolationMode.BILINEAR), v2.ToTensor()]),
        T.Compose([T.Resize((13, 17), antialias=False), T.ToTensor()]),
    ],
)
@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
def test_an_image_folder_is_fused(photos, transform):
    assert_as_in_a_dataloader(datasets.ImageFolder(photos, transform))
    assert "decode, " in pp.Pipe(datasets.ImageFolder(photos, transform)).explain()


@pytest.mark.parametrize("name", ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST"])
def test_datasets_in_memory_are_fused(name):
    dataset = in_memory(getattr(datasets, name), v1.Compose([v1.Pad(2), v1.ToTensor()]))
    assert_as_in_a_dataloader(dataset)
    assert type(pp.Pipe(dataset)[3]) is tuple
    assert type(pp.Pipe(dataset)[3][1]) is int
    if name == "QMNIST":
        dataset.compat = False
        assert_as_in_a_dataloader(dataset)


@pytest.mark.parametrize("target_transform", [lambda y: y * 2, float, lambda y: torch.eye(7)[y], lambda y: (y, y + 1)])
def test_targets_are_transformed(target_transform):
    assert_as_in_a_dataloader(in_memory(datasets.CIFAR10, v1.ToTensor(), target_transform))


def test_subsets_splits_and_sums_are_fused_through(photos):
    folder, cifar = datasets.ImageFolder(photos, evaluation()), in_memory(datasets.CIFAR10, evaluation())
    assert_as_in_a_dataloader(Subset(folder, [5, -1, 5, 0]))
    assert_as_in_a_dataloader(Subset(random_split(folder, [0.7, 0.3])[0], torch.tensor([9, 2, 30])))
    mixed = ConcatDataset([Subset(cifar, range(3, 14)), folder, [(torch.ones(3, 24, 24), 4)] * 3])
    assert_as_in_a_dataloader(random_split(mixed, [40, 27])[0])
    assert_as_in_a_dataloader(mixed, num_workers=1, processes=True)
    with pytest.raises(IndexError, match="index 53"):
        list(pp.Loader(Subset(folder, [53]), 1))


def test_the_datasets_own_list_is_read_with_its_own_conventions(tmp_path):
    (folder := tmp_path / "a").mkdir()
    picture = to_pil(textured(30, 40))
    picture.save(folder / "turned.jpg", exif=exif_of(6))
    picture.save(folder / ".hidden.png")
    for mode, suffix in [("L", "jpg"), ("CMYK", "jpeg"), ("P", "png"), ("RGBA", "png"), ("1", "bmp"), ("RGB", "webp")]:
        picture.convert(mode).save(folder / f"{mode}.{suffix}")
    deep = textured(30, 40)[0].astype(np.uint16)
    for name, values in {
        "dim.png": deep * 2,
        "bright.png": deep * deep,
        "deep.tif": deep * 2,
        "real.tif": deep / 2,
    }.items():
        Image.fromarray(values).save(folder / name)
    dataset = datasets.ImageFolder(tmp_path, v1.PILToTensor())
    dataset.samples = [(path, number) for number, (path, _) in enumerate(reversed(dataset.samples))]
    assert_as_in_a_dataloader(dataset)


class Flipped(datasets.ImageFolder):
    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return image.flip(-1), label


def test_a_subclass_or_a_custom_loader_runs_as_it_is(photos):
    assert_as_in_a_dataloader(Flipped(photos, evaluation()), native=False)
    grey = datasets.ImageFolder(photos, evaluation(), loader=lambda path: Image.open(path).convert("L").convert("RGB"))
    assert_as_in_a_dataloader(grey, native=False)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("patched", ["ImageFolder", "DatasetFolder", "Subset", "__getitems__", "pil_loader"])
def test_a_patched_dataset_runs_as_it_is(photos, monkeypatch, patched, late):
    dataset = Subset(datasets.ImageFolder(photos, evaluation()), range(9))
    loader = pp.Loader(dataset, 4, num_workers=0) if late else None
    original, read = datasets.ImageFolder.__getitem__, datasets.folder.pil_loader

    def constant(self, indices):
        return [(torch.ones(1), 9)] * len(indices)

    if patched == "pil_loader":
        monkeypatch.setattr(datasets.folder, "pil_loader", lambda path: read(path).rotate(90))
    elif patched.endswith("Folder"):
        method = functools.wraps(original)(lambda self, index: (original(self, index)[0], index))
        monkeypatch.setattr(getattr(datasets, patched), "__getitem__", method)
    else:
        monkeypatch.setattr(Subset if patched == "Subset" else datasets.ImageFolder, "__getitems__", constant, False)
    loader = loader or pp.Loader(dataset, 4, num_workers=0)
    torch.testing.assert_close(list(loader), list(DataLoader(dataset, 4)), atol=0, rtol=0)


def test_only_the_users_own_code_moves_a_native_dataset_to_processes(photos):
    folder = datasets.ImageFolder(photos, evaluation())
    loader = pp.Loader(Subset(folder, range(9)), 8, num_workers=1)
    assert "worker threads" in loader.explain()
    assert type(next(iter(loader))) is list
    folder.target_transform = lambda _: os.getpid()
    assert os.getpid() not in next(iter(loader))[1]
    folder.target_transform = None
    folder.transform.transforms.append(lambda _: torch.tensor(os.getpid()))
    with pytest.warns(UserWarning, match="no counterpart"):
        assert os.getpid() not in next(iter(loader))[0]


def test_a_pair_goes_to_a_device_and_through_a_batch_transform(photos):
    folder = datasets.ImageFolder(photos, evaluation())
    images, labels = next(iter(pp.Loader(folder, 4, device="meta")))
    assert (images.dtype, images.is_meta) == (torch.float32, True)
    images, labels = next(iter(pp.Loader(folder, 4, batch_transform=T.MixUp(num_classes=3))))
    assert labels.shape == (4, 3)


def test_a_transform_that_ends_on_a_pil_image_gives_one(photos):
    for transform in (None, v1.CenterCrop(20)):
        dataset = datasets.ImageFolder(photos, transform)
        (ours, label), theirs = pp.Pipe(dataset)[4], dataset[4]
        assert (ours.mode, ours.size, ours.tobytes(), label) == ("RGB", theirs[0].size, theirs[0].tobytes(), theirs[1])


def blur(image):
    return image.filter(ImageFilter.BoxBlur(1))


@pytest.mark.parametrize(
    ("transform", "native"),
    [
        (v1.Compose([v1.CenterCrop(30), blur, v1.Pad(1), v1.ToTensor()]), True),
        (v2.Compose([v2.CenterCrop(30), v2.RandomApply([blur], 1), v2.PILToTensor()]), True),
        (v1.Compose([v1.CenterCrop(30), v1.TenCrop(9), lambda crops: torch.stack([*map(v1.ToTensor(), crops)])]), True),
        (v1.Compose([v1.CenterCrop(30), v1.ToTensor(), lambda image: (image, image.flip(-1))]), True),
        (lambda image: evaluation()(blur(image)), False),
    ],
)
def test_code_with_no_counterpart_gets_what_it_got_from_the_dataset(photos, transform, native):
    with pytest.warns(UserWarning, match="no counterpart") as caught:
        assert_as_in_a_dataloader(datasets.ImageFolder(photos, transform), native)
    assert sum(warning.category is UserWarning for warning in caught) == 1  # Python 3.12 warns of forks


def test_changes_after_the_loader_was_made_are_followed(photos):
    folder = datasets.ImageFolder(photos, evaluation())
    subset = Subset(folder, list(range(12)))
    loader = pp.Loader(subset, 8)
    changes = [
        lambda: setattr(folder, "transform", evaluation(16)),
        lambda: setattr(folder.transform.transforms[1], "size", (9, 9)),
        lambda: folder.transform.transforms.insert(0, v1.RandomInvert(1)),
        lambda: setattr(folder.transform, "transforms", tuple(folder.transform.transforms)),
        lambda: setattr(folder.transform.transforms[2], "size", (7, 7)),
        lambda: folder.samples.reverse(),
        lambda: subset.indices.extend([40, 41, 42, 43, 44]),
    ]
    for change in changes:
        change()
        assert_as_in_a_dataloader(subset, loader=loader)
    assert_as_in_a_dataloader(subset, loader=pickle.loads(pickle.dumps(loader)))


def test_augmentation_is_keyed_and_new_in_each_epoch(photos):
    folder = datasets.ImageFolder(photos, v1.Compose([v1.RandomResizedCrop(16), v1.ToTensor()]))
    loader, alone = (pp.Loader(folder, 53, num_workers=workers, seed=0) for workers in (2, 0))
    first, second, again = (next(iter(each))[0] for each in (loader, loader, alone))
    assert torch.equal(first, again)
    assert not torch.equal(first, second)
    both = pp.Pipe(folder + folder)
    assert not torch.equal(both[0][0], both[0][0])


def test_a_bad_file_is_named_or_skipped(photos, tmp_path):
    folder = datasets.ImageFolder(shutil.copytree(photos, tmp_path / "copy"), evaluation())
    (tmp_path / "copy/class0/003.jpeg").write_text("not an image")
    with pytest.raises(pp.DecodeError, match=r"003\.jpeg"):
        list(pp.Loader(folder, 8))
    assert sum(len(labels) for _, labels in pp.Loader(folder, 8, on_error="skip")) == 52


@pytest.mark.parametrize("name", ["folder", "subset", "sum"])
def test_a_checkpoint_from_the_first_release_resumes_at_the_same_samples(photos, name):
    """Version 0.1.0 saved each state two steps into its second epoch, and went on to give the labels in `rest`."""
    saved = json.loads(Path(__file__).with_name("checkpoints-0.1.0.json").read_text())[name]
    folder = datasets.ImageFolder(photos, v1.Compose([v1.RandomResizedCrop(8), v1.ToTensor()]))
    folder.samples = [(path, number) for number, (path, _) in enumerate(folder.samples)]
    subset = Subset(folder, range(50, 10, -3))
    loader = pp.Loader({"folder": folder, "subset": subset, "sum": subset + folder}[name], 4, shuffle=True, seed=5)
    loader.load_state_dict(saved["state"])
    assert "in one native call" in loader.explain()
    assert [label for _, labels in loader for label in labels.tolist()] == saved["rest"]


def test_bytes_go_to_a_device_and_are_finished_there_with_the_same_draws(photos):
    def recipe(mean):
        return v1.Compose([v1.RandomResizedCrop(16), v1.ToTensor(), v1.Normalize(mean, STD), v1.RandomErasing()])

    folder, rows = datasets.ImageFolder(photos, recipe(MEAN)), np.arange(9)
    whole, split = (Plan(pp.Pipe(folder)._node, as_bytes) for as_bytes in (False, True))
    for mean in (MEAN, [0, 0, 0]):
        folder.transform = recipe(mean)
        expected, sent = (default_collate(plan.node.read(rows, rows, Context()).samples()) for plan in (whole, split))
        assert sent[0].dtype == torch.uint8
        torch.testing.assert_close(split.conversion(tuple(sent), rows), tuple(expected))
