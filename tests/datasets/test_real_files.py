"""The publishers' own files, where the folder of test data has some."""

import gzip
import json
import shutil

import numpy as np
import pytest
import torch
import torchvision.datasets as tv
from PIL import Image

import pixelpipe as pp
from pixelpipe import datasets
from pixelpipe.datasets import registry
from pixelpipe.datasets.builtin.cifar import read_batch
from pixelpipe.formats import read_idx
from pixelpipe.storage.download import verify
from tests.datasets.making import idx, write_tree
from tests.datasets.test_torchvision import assert_same, coco_fields, numbered, voc_fields


def copy(real_data, folder, root):
    """A copy, so that stamps and indexes are not left beside the originals."""
    return write_tree(root, {file.name: file.read_bytes() for file in (real_data / folder).iterdir()})


def numbered_images(count):
    """Stands in for the images, where only the labels are at hand."""
    return idx(np.zeros((count, 1, 1), np.uint8))


def column(pipe, field):
    return torch.cat([batch[field] for batch in pp.Loader(pipe.select(field), 8192, num_workers=0)]).numpy()


@pytest.mark.parametrize(("name", "count"), [("mnist", 3), ("fashion-mnist", 2), ("kmnist", 1), ("qmnist", 3)])
def test_the_pinned_checksums_pass(real_data, tmp_path, name, count):
    root = copy(real_data, f"idx/{name}", tmp_path)
    files = [file for file in registry.find(name).facts["files"] if (root / file["name"]).exists()]
    assert len(files) == count
    for file in files:
        verify(root / file["name"], sha256=file["sha256"], size=file["bytes"])


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist", "kmnist"])
def test_the_mnist_familys_training_labels_equal_torchvisions(real_data, tmp_path, name):
    root = write_tree(copy(real_data, f"idx/{name}", tmp_path), {"train-images-idx3-ubyte": numbered_images(60_000)})
    write_tree(root, {"labels": gzip.decompress((root / "train-labels-idx1-ubyte.gz").read_bytes())})
    assert np.array_equal(column(datasets.load(name, root=root), "label"), tv.mnist.read_label_file(root / "labels"))


def test_mnists_test_set_equals_torchvisions(real_data, tmp_path):
    root = copy(real_data, "idx/mnist", tmp_path / "ours")
    unpacked = {f"MNIST/raw/{file.stem}": gzip.decompress(file.read_bytes()) for file in root.iterdir()}
    write_tree(tmp_path, unpacked | {"MNIST/raw/train-images-idx3-ubyte": b""})
    expected = numbered(tv.MNIST(tmp_path, train=False))
    assert len(expected) == 10_000
    assert_same(datasets.load("mnist", split="test", root=root), expected)


@pytest.mark.parametrize(
    ("what", "rows"), [("test", slice(None)), ("test10k", slice(10_000)), ("test50k", slice(10_000, None))]
)
def test_qmnists_labels_equal_the_publishers_table(real_data, tmp_path, what, rows):
    root = write_tree(
        copy(real_data, "idx/qmnist", tmp_path), {"qmnist-test-images-idx3-ubyte": numbered_images(60_000)}
    )
    table = np.loadtxt(root / "qmnist-test-labels.tsv.gz", np.int64)[rows]
    assert np.array_equal(column(datasets.load("qmnist", what=what, compat=False, root=root), "label"), table)
    assert np.array_equal(column(datasets.load("qmnist", what=what, root=root), "nist_writer_id"), table[:, 2])


def test_qmnists_train_is_mnists_and_nist_keeps_its_duplicates(real_data, tmp_path):
    images = {
        "qmnist-train-images-idx3-ubyte": numbered_images(60_000),
        "xnist-images-idx3-ubyte": numbered_images(402_953),
    }
    root = write_tree(copy(real_data, "idx/qmnist", tmp_path), images)
    mnist = read_idx(real_data / "idx/mnist/train-labels-idx1-ubyte.gz")
    assert np.array_equal(column(datasets.load("qmnist", root=root), "label"), mnist)
    duplicates = column(datasets.load("qmnist", what="nist", root=root), "duplicate")
    assert (len(duplicates), (duplicates > 1).sum()) == (402_953, 3)


@pytest.mark.parametrize("image_set", ["balanced", "bymerge", "byclass", "letters", "digits", "mnist"])
def test_emnists_categories_are_the_publishers(real_data, publish, image_set):
    publish("emnist")
    mapping = np.loadtxt(real_data / f"idx/emnist/emnist-{image_set}-mapping.txt", int)
    assert datasets.load("emnist", image_set=image_set).categories == [chr(row[-1]) for row in mapping]


def test_emnists_letters_count_from_zero(real_data, tmp_path):
    root = write_tree(
        copy(real_data, "idx/emnist", tmp_path), {"emnist-letters-train-images-idx3-ubyte": numbered_images(124_800)}
    )
    assert np.bincount(column(datasets.load("emnist", image_set="letters", root=root), "label")).tolist() == [4800] * 26


@pytest.mark.parametrize(
    ("name", "file", "key"),
    [
        ("cifar10", "cifar-10-batches-py/batches.meta", "label_names"),
        ("cifar100", "cifar-100-python/meta", "fine_label_names"),
    ],
)
def test_cifars_categories_are_the_publishers(real_data, name, file, key):
    names = read_batch((real_data / "cifar" / file).read_bytes(), file)[key]
    assert tuple(map(bytes.decode, names)) == datasets.info(name).categories


def test_stl10s_folds_hold_a_hundred_of_each_class(real_data, tmp_path):
    root = copy(real_data, "cifar/stl10_binary", tmp_path / "stl10_binary")
    with open(root / "train_X.bin", "wb") as sparse:
        sparse.truncate(5000 * 3 * 96 * 96)
    assert datasets.info("stl10").categories == tuple((root / "class_names.txt").read_text().split())
    for fold in (0, 9):
        assert np.bincount(column(datasets.load("stl10", fold=fold, root=root), "label")).tolist() == [100] * 10


def test_imagenets_images_and_labels(real_data):
    with pytest.warns(UserWarning, match="200 train images"):
        pipe = datasets.load("imagenet", root=real_data / "imagenet")
    folder = tv.ImageFolder(real_data / "imagenet")
    wnids = registry.find("imagenet").wnids
    assert wnids == sorted(wnids)
    assert_same(pipe, [(image, {"label": wnids.index(folder.classes[label])}) for image, label in folder])


@pytest.mark.parametrize(("annotations", "kind"), [("instances", "instances"), ("keypoints", "person_keypoints")])
def test_cocos_objects_equal_pycocotools(real_data, annotations, kind):
    images, file = real_data / "coco/val2017", real_data / f"coco/annotations/{kind}_val2017.json"
    theirs = tv.CocoDetection(images, file)
    expected = [(image, coco_fields(theirs.coco, id)) for id, (image, _) in zip(theirs.ids, theirs, strict=True)]
    builtin = datasets.load("coco", split="val", annotations=annotations, root=real_data / "coco")
    assert_same(builtin, expected)
    assert_same(pp.coco(images, file), expected)
    assert all(builtin.categories[one["id"]] == one["name"] for one in json.loads(file.read_bytes())["categories"])


def test_cocos_captions_go_with_their_images(real_data):
    records = json.loads((real_data / "coco/annotations/captions_val2017.json").read_bytes())["annotations"]
    pipe = datasets.load("coco", split="val", annotations="captions", root=real_data / "coco").select("captions")
    found = [(int(sample["__key__"][:12]), caption) for sample in pipe for caption in sample["captions"]]
    assert sorted(found) == sorted((record["image_id"], record["caption"]) for record in records)


@pytest.mark.parametrize("year", ["2007", "2012"])
def test_vocs_objects_equal_torchvisions(real_data, tmp_path, year):
    original, top = real_data / f"voc/VOCdevkit/VOC{year}", tmp_path / f"VOCdevkit/VOC{year}"
    write_tree(
        top, {"ImageSets/Main/train.txt": "\n".join(sorted(file.stem for file in original.glob("Annotations/*")))}
    )
    for folder in ("Annotations", "JPEGImages"):
        shutil.copytree(original / folder, top / folder)
    expected = [(image, voc_fields(target)) for image, target in tv.VOCDetection(tmp_path, year)]
    assert_same(datasets.load("voc", year=year, root=tmp_path), expected)
    assert_same(pp.voc(original), expected)


def test_vocs_masks_keep_their_indices(real_data):
    root = real_data / "voc/VOCdevkit/VOC2012"
    masks = sorted(root.glob("SegmentationClass/*"))
    expected = [
        (Image.open(root / f"JPEGImages/{mask.stem}.jpg"), {"segmentation": Image.open(mask)}) for mask in masks
    ]
    assert_same(pp.voc(root, task="segmentation"), expected)
