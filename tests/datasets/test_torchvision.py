"""torchvision's own classes read the stand-ins to the same images and labels, and leave trees that `root=` reads."""

import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import torch
import torchvision.datasets as tv
from pycocotools import mask as mask_tools
from torchvision.transforms.functional import pil_to_tensor

from pixelpipe import datasets
from tests.datasets.comparing import plain
from tests.datasets.making import write_tree
from tests.datasets.standins import STANDINS

ARCHIVES = ("*.tar", "*.tgz", "*.gz", "*.zip", "*.xz")


def numbered(dataset):
    return [(image, {"label": int(label)}) for image, label in dataset]


def named(dataset, name_of=lambda name: name):
    """For classes that number only the folders they find: a stand-in does not have them all."""
    return [(image, {"category": name_of(dataset.classes[label])}) for image, label in dataset]


def by_train(kind):
    return lambda root, split: numbered(kind(root, train=split == "train", download=True))


def by_split(kind):
    return lambda root, split: numbered(kind(root, split=split, download=True))


def emnist(root, split, image_set):
    dataset = tv.EMNIST(root, split=image_set, train=split == "train", download=True)
    return [(np.asarray(image).T, fields) for image, fields in named(dataset)]  # it leaves them transposed


def qmnist(root, what):
    dataset = tv.QMNIST(root, what=what, compat=False, download=True)
    return [(image, {"label": row[0], "nist_writer_id": row[2], "duplicate": row[6]}) for image, row in dataset]


def stl10(root, split, fold=None):
    return numbered(tv.STL10(root, split, fold, download=True))


def imagenet(root, split):
    dataset = tv.ImageNet(write_tree(root, STANDINS["imagenet"]()), split)
    samples = zip(dataset.samples, named(dataset, lambda names: names[0]), strict=True)
    return [sample for _, sample in sorted(samples, key=lambda pair: Path(pair[0][0]).name)]


def caltech101(root):
    dataset = tv.Caltech101(root, ["category", "annotation"], download=True)
    tv.utils.download_and_extract_archive("caltech-101.zip", root / "again")  # it unpacks only the images
    tv.utils.extract_archive(root / "again/caltech-101/Annotations.tar", dataset.root)
    return [
        (
            image.convert("RGB"),
            {"category": dataset.categories[label], "boxes": [[3, 2, 15, 9]]}
            | {"keypoints": [[[x + 3, y + 2, 2] for x, y in contour.T]]},
        )
        for image, (label, contour) in dataset
    ]


def celeba(root, split):
    dataset = tv.CelebA(root, split.replace("val", "valid"), ["attr", "identity", "bbox", "landmarks"], download=True)
    return [
        (
            image,
            {"attributes": attributes, "identity": identity, "uncropped_box": torch.cat([box[:2], box[:2] + box[2:]])}
            | {"keypoints": [[[x, y, 2] for x, y in points.view(5, 2).tolist()]]},
        )
        for image, (attributes, identity, box, points) in dataset
    ]


def pets(root, split):
    dataset = tv.OxfordIIITPet(root, split, ["category", "binary-category", "segmentation"], download=True)
    return [(image, dict(zip(("label", "species", "segmentation"), target, strict=True))) for image, target in dataset]


def coco(root, split, year, annotations):
    for name in (f"{split}{year}.zip", f"annotations_trainval{year}.zip"):
        tv.utils.download_and_extract_archive(name, root)
    file = root / "annotations" / f"{annotations.replace('keypoints', 'person_keypoints')}_{split}{year}.json"
    if annotations == "captions":
        return [(image, {"captions": captions}) for image, captions in tv.CocoCaptions(root / f"{split}{year}", file)]
    dataset = tv.CocoDetection(root / f"{split}{year}", file)
    return [(image, coco_fields(dataset.coco, id)) for id, (image, _) in zip(dataset.ids, dataset, strict=True)]


def coco_fields(api, id):
    objects, image = api.loadAnns(api.getAnnIds(id)), api.imgs[id]
    boxes = np.reshape([one["bbox"] for one in objects], (-1, 4))
    masks = [mask_tools.decode(api.annToRLE(one)) for one in objects]
    fields = {
        "image_id": id,
        "boxes": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).astype(np.float32),
        "labels": [one["category_id"] for one in objects],
        "iscrowd": [one["iscrowd"] for one in objects],
        "area": np.float32([one["area"] for one in objects]),
        "masks": np.reshape(masks, (-1, image["height"], image["width"])),
    }
    if "keypoints" in next(iter(api.anns.values())):
        fields["keypoints"] = np.reshape([one["keypoints"] for one in objects], (-1, 17, 3))
    return fields


def voc(root, split, year, task):
    if task == "segmentation":
        return [(image, {"segmentation": mask}) for image, mask in tv.VOCSegmentation(root, year, split, download=True)]
    return [(image, voc_fields(target)) for image, target in tv.VOCDetection(root, year, split, download=True)]


def voc_fields(target):
    objects = target["annotation"]["object"]
    corners = [[float(one["bndbox"][corner]) for corner in ("xmin", "ymin", "xmax", "ymax")] for one in objects]
    return {
        "boxes": np.subtract(corners, [1, 1, 0, 0]).astype(np.float32),
        "labels": [datasets.info("voc").categories.index(one["name"]) for one in objects],
        **{flag: [one.get(flag) == "1" for one in objects] for flag in ("difficult", "truncated")},
    }


def splits(*names):
    return [{"split": name} for name in names]


def grid(names, *rows):
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


ORACLES = {
    "caltech101": (caltech101, [{}]),
    "caltech256": (
        lambda root: [(image.convert("RGB"), fields) for image, fields in numbered(tv.Caltech256(root, download=True))],
        [{}],
    ),
    "celeba": (celeba, splits("train", "val", "test", "all")),
    "cifar10": (by_train(tv.CIFAR10), splits("train", "test")),
    "cifar100": (by_train(tv.CIFAR100), splits("train", "test")),
    "coco": (
        coco,
        grid(
            "split year annotations",
            ("train", "2017", "instances"),
            ("val", "2014", "keypoints"),
            ("val", "2017", "captions"),
        ),
    ),
    "dtd": (
        lambda root, split, fold: named(tv.DTD(root, split, fold, download=True)),
        grid("split fold", ("train", 1), ("val", 10)),
    ),
    "emnist": (emnist, grid("split image_set", ("train", "letters"), ("test", "byclass"), ("train", "mnist"))),
    "eurosat": (lambda root: named(tv.EuroSAT(root, download=True)), [{}]),
    "fashion-mnist": (by_train(tv.FashionMNIST), splits("train", "test")),
    "fgvc-aircraft": (
        lambda root, **options: numbered(tv.FGVCAircraft(root, **options, download=True)),
        grid("split annotation_level", ("trainval", "variant"), ("test", "family"), ("train", "manufacturer")),
    ),
    "flowers102": (by_split(tv.Flowers102), splits("train", "test")),
    "food101": (lambda root, split: named(tv.Food101(root, split, download=True)), splits("train", "test")),
    "gtsrb": (by_split(tv.GTSRB), splits("train", "test")),
    "imagenet": (imagenet, splits("train", "val")),
    "imagenette": (
        lambda root, **options: named(tv.Imagenette(root, **options, download=True), lambda names: names[0]),
        grid("split size", ("train", "full"), ("val", "160px"), ("val", "320px")),
    ),
    "kmnist": (by_train(tv.KMNIST), splits("train", "test")),
    "mnist": (by_train(tv.MNIST), splits("train", "test")),
    "oxford-iiit-pet": (pets, splits("trainval", "test")),
    "qmnist": (qmnist, grid("what", ["train"], ["test10k"], ["test50k"], ["nist"])),
    "semeion": (lambda root: numbered(tv.SEMEION(root, download=True)), [{}]),
    "stl10": (
        stl10,
        [*splits("train", "test", "unlabeled"), *grid("split fold", ("train", 0), ("train+unlabeled", 9))],
    ),
    "svhn": (by_split(tv.SVHN), splits("train", "test", "extra")),
    "usps": (by_train(tv.USPS), splits("train", "test")),
    "voc": (
        voc,
        grid(
            "split year task",
            ("train", "2012", "detection"),
            ("test", "2007", "detection"),
            ("val", "2008", "detection"),
            ("trainval", "2011", "segmentation"),
        ),
    ),
}


def serve_to_torchvision(monkeypatch, files):
    """Its downloads become copies of the stand-in, and everything after that is its own code."""

    def download(url, root, filename=None, md5=None):
        name = urlsplit(url).path.rpartition("/")[2]
        write_tree(Path(root), {filename or name: files[name if name in files else filename]})

    for module in [module for name, module in sys.modules.items() if name.startswith("torchvision.datasets.")]:
        for function in ("download_url", "download_file_from_google_drive"):
            if hasattr(module, function):
                monkeypatch.setattr(module, function, download)
    monkeypatch.setattr(tv.utils, "check_md5", lambda *arguments, **options: True)


def assert_same(pipe, expected):
    assert len(pipe) == len(expected) > 0
    categories = pipe.categories
    for sample, (image, fields) in zip(pipe, expected, strict=True):
        pixels = image[None] if isinstance(image, np.ndarray) else pil_to_tensor(image).numpy()
        assert np.array_equal(sample["image"].numpy(), pixels), sample["__key__"]
        for field, value in fields.items():
            ours = categories[sample["label"]] if field == "category" else sample[field]
            assert np.array_equal(np.asarray(ours), np.asarray(value)), (sample["__key__"], field)


def test_every_dataset_has_an_oracle():
    assert set(ORACLES) == set(STANDINS)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        pytest.param(name, options, id="-".join([name, *map(str, options.values())]))
        for name in ORACLES
        for options in ORACLES[name][1]
    ],
)
def test_archives_and_extracted_trees_match_torchvision(name, options, publish, monkeypatch, tmp_path):
    publish(name)
    serve_to_torchvision(monkeypatch, STANDINS[name]())
    root = tmp_path / "torchvision"
    root.mkdir()
    pipe = datasets.load(name, **options)
    assert_same(pipe, ORACLES[name][0](root, **options))

    for archive in [archive for pattern in ARCHIVES for archive in root.rglob(pattern)]:
        archive.unlink()
    assert plain(datasets.load(name, root=root, **options)) == plain(pipe)
