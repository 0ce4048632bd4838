"""What is particular to single datasets, beyond what torchvision confirms."""

import io
import os
import pickle
import shutil
import tarfile
import zipfile

import pytest
import torch

from pixelpipe import datasets
from pixelpipe.datasets import registry
from pixelpipe.datasets.builtin.cifar import read_batch
from pixelpipe.image.planes import Undrawn
from tests.datasets.comparing import plain
from tests.datasets.making import picture, write_tree
from tests.datasets.standins import STANDINS


def extract(data, folder):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return write_tree(folder, {member.name: archive.extractfile(member).read() for member in archive})


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("caltech101", 101),
        ("caltech256", 257),
        ("celeba", 40),
        ("cifar100", 100),
        ("coco", 91),
        ("imagenet", 1000),
        ("voc", 21),
    ],
)
def test_categories_are_complete(name, count):
    assert len(datasets.info(name).categories) == count


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 5),
        ({"train": True}, 5),
        ({"train": False}, 10_003),
        ({"what": "test60k"}, 10_003),
        ({"split": "test10k"}, 10_000),
        ({"what": "test50k", "split": "test", "train": False}, 3),
        ({"what": "nist"}, 4),
    ],
)
def test_qmnist_takes_what_split_or_train(publish, options, count):
    publish("qmnist")
    assert len(datasets.load("qmnist", **options)) == count


def test_qmnist_without_compat_labels_with_all_columns(publish):
    publish("qmnist")
    named = [value for field, value in datasets.load("qmnist")[2].items() if field not in ("__key__", "image")]
    assert torch.equal(datasets.load("qmnist", compat=False)[2]["label"], torch.tensor(named))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("qmnist", {"what": "test", "train": True}, "conflict"),
        ("qmnist", {"what": "nist", "split": "train"}, "conflict"),
        ("qmnist", {"split": "train", "train": False}, "conflict"),
        ("qmnist", {"what": "test10k", "split": "test50k"}, "conflict"),
        ("qmnist", {"what": "test10K"}, "Did you mean 'test10k'"),
        ("voc", {"split": "test"}, "year='2007'"),
        ("coco", {"split": "test", "annotations": "instances"}, "has no instances"),
        ("stl10", {"split": "test", "fold": 0}, "drop fold="),
    ],
)
def test_options_that_cannot_go_together_are_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        registry.find(name).make_config(**options)


def test_emnists_merged_sets_have_their_own_names(publish):
    publish("emnist")
    assert "".join(datasets.load("emnist", image_set="bymerge").categories[36:]) == "abdefghnqrt"


def test_a_cifar_batch_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match=r"test_batch .*mkdir, which was not run"):
        read_batch(pickle.dumps({"data": Payload()}), "test_batch")
    assert not (tmp_path / "ran").exists()


def test_a_cifar_batch_from_python_2_is_read():
    pickled = (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01K\x03\x86"
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x03\xff\x00\x80tb"
        b"U\x06labels]K\x06au."
    )
    batch = read_batch(pickled, "test_batch")
    assert (batch["data"].content, batch["labels"]) == (b"\xff\x00\x80", [6])


def test_stl10_is_mapped_and_not_copied_into_workers(publish):
    publish("stl10")
    assert len(pickle.dumps(datasets.load("stl10", split="train+unlabeled"))) < 3 * 96 * 96


def test_dtd_has_every_attribute_that_applies(publish):
    publish("dtd")
    pipe = datasets.load("dtd")
    assert [pipe.categories[place] for place in pipe[0]["attributes"].nonzero()] == ["banded", "lined"]


def test_gtsrb_numbers_its_tracks_and_boxes_its_signs(publish):
    publish("gtsrb")
    pipe = datasets.load("gtsrb")
    assert [sample["track"] for sample in pipe.take(5)] == [0, 0, 1, 2, 3]
    assert pipe[0]["boxes"].tolist() == [[2, 1, 15, 9]]


def test_pets_without_a_head_box_have_no_boxes(publish):
    publish("oxford-iiit-pet")
    heads = [(sample["boxes"].tolist(), sample["labels"].tolist()) for sample in datasets.load("oxford-iiit-pet")]
    assert heads == [([], []), ([[2, 1, 9, 8]], [1]), ([], [])]


def test_imagenet_is_read_from_its_thousand_tars(publish, tmp_path):
    publish("imagenet")
    extract(STANDINS["imagenet"]()["ILSVRC2012_img_train.tar"], tmp_path / "copy/train")
    assert plain(datasets.load("imagenet", root=tmp_path / "copy")) == plain(datasets.load("imagenet"))


def test_imagenets_flat_validation_images_need_the_devkit(publish, tmp_path):
    publish("imagenet")
    files, root = STANDINS["imagenet"](), tmp_path / "copy"
    extract(files["ILSVRC2012_img_val.tar"], root / "val")
    with pytest.raises(FileNotFoundError, match="ILSVRC2012_devkit_t12"):
        datasets.load("imagenet", split="val", root=root)
    extract(files["ILSVRC2012_devkit_t12.tar.gz"], root)
    assert [sample["label"] for sample in datasets.load("imagenet", split="val", root=root)] == [1, 999, 0, 1]


@pytest.mark.parametrize("root", ["copy", "copy/ILSVRC/Data/CLS-LOC"])
def test_imagenets_validation_images_are_read_as_kaggle_has_them(publish, tmp_path, root):
    publish("imagenet")
    extract(STANDINS["imagenet"]()["ILSVRC2012_img_val.tar"], tmp_path / "copy/ILSVRC/Data/CLS-LOC/val")
    wnids = ["n15075141", "n01440764", "n01443537", "n01440764"]
    rows = [f"ILSVRC2012_val_{n:08},{wnid} 1 2 3 4 {wnid} 5 6 7 8 \n" for n, wnid in enumerate(wnids, 1)]
    (tmp_path / "copy/LOC_val_solution.csv").write_text("ImageId,PredictionString\n" + "".join(rows[::-1]))
    assert [sample["label"] for sample in datasets.load("imagenet", split="val", root=tmp_path / root)] == [
        999,
        0,
        1,
        0,
    ]


def test_imagenet_says_where_to_get_it(home):
    with pytest.raises(FileNotFoundError, match=f"ILSVRC2012_img_train.tar .*image-net.org.*{home}"):
        datasets.load("imagenet")


def test_caltech101_is_read_with_only_the_zip_extracted(publish, tmp_path):
    publish("caltech101")
    zipfile.ZipFile(io.BytesIO(STANDINS["caltech101"]()["caltech-101.zip"])).extractall(tmp_path / "copy")
    assert plain(datasets.load("caltech101", root=tmp_path / "copy")) == plain(datasets.load("caltech101"))


def test_a_tree_that_lacks_a_listed_image_is_refused(tmp_path):
    root = extract(STANDINS["food101"]()["food-101.tar.gz"], tmp_path)
    shutil.rmtree(root / "food-101/images/apple_pie")
    with pytest.raises(FileNotFoundError, match=r"lacks apple_pie/7\.jpg and 1 more"):
        datasets.load("food101", root=root)


def test_a_tree_with_fewer_images_than_were_published_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="has 1 train images, but 27000 were published"):
        datasets.load("eurosat", root=write_tree(tmp_path, {"2750/Forest/Forest_1.jpg": picture()}))


def test_one_years_voc_is_not_taken_for_anothers(tmp_path):
    root = extract(STANDINS["voc"]()["VOCtrainval_06-Nov-2007.tar"], tmp_path) / "VOCdevkit/VOC2007"
    assert len(datasets.load("voc", year=2007, root=root)) == 2
    with pytest.raises(FileNotFoundError, match="VOC2012"):
        datasets.load("voc", root=root)


def test_a_backup_in_a_subfolder_does_not_shadow_the_original(publish, home, tmp_path):
    publish("coco")
    expected = plain(datasets.load("coco"))
    for archive in (home / "coco").glob("*.zip"):
        zipfile.ZipFile(archive).extractall(tmp_path / "copy")
    write_tree(tmp_path / "copy", {"annotations/old/instances_train2017.json": '{"images": []}'})
    assert plain(datasets.load("coco", root=tmp_path / "copy")) == expected


def test_cocos_masks_are_not_drawn_unless_kept(publish, monkeypatch):
    publish("coco")
    drawn, draw = [], Undrawn.draw
    monkeypatch.setattr(Undrawn, "draw", lambda masks: drawn.append(masks) or draw(masks))
    assert [len(sample["boxes"]) for sample in datasets.load("coco").select("image", "boxes")] == [0, 1, 2]
    assert not drawn
    assert [len(sample["masks"]) for sample in datasets.load("coco")] == [0, 1, 2]
    assert len(drawn) == 3
