"""A flip swaps the left and right keypoints that a set names, wherever its samples go."""

import json

import pytest
import torch

import pixelpipe as pp
from pixelpipe import datasets
from pixelpipe import transforms as T
from pixelpipe.readers.keypoints import mirror_order
from tests.datasets.making import picture, write_tree

FLIP = T.RandomHorizontalFlip(1)
NAMES = ["nose", "left_eye", "right_eye"]


def yolo(root, flips="flip_idx: [0, 2, 1]"):
    files = {"images/a.jpg": picture(size=(40, 40)), "labels/a.txt": "0 .5 .5 .9 .9 .5 .55 2 .55 .45 2 .45 .45 2"}
    return pp.yolo(write_tree(root, files | {"data.yaml": f"names: [face]\nkpt_shape: [3, 3]\n{flips}"}))


def coco(root, *skeletons):
    face = {"image_id": 0, "bbox": [2, 2, 36, 36], "keypoints": [20, 22, 2, 22, 18, 2, 18, 18, 2]}
    document = {
        "images": [{"id": 0, "file_name": "a.jpg"}],
        "annotations": [{**face, "category_id": n} for n in range(len(skeletons))],
        "categories": [{"id": n, "name": "face" + "s" * n, "keypoints": names} for n, names in enumerate(skeletons)],
    }
    write_tree(root, {"a.jpg": picture(size=(40, 40)), "a.json": json.dumps(document)})
    return pp.coco(root, root / "a.json")


def handedness(pipe):
    """Whether each whole face turns from its nose to its left and right eyes as it did when it was labelled."""
    batches = pp.Loader(pipe, 4, num_workers=0, collate_fn=list)
    faces = [face for batch in batches for sample in batch for face in sample["keypoints"] if face[:, 2].all()]
    return {bool(torch.det(face[1:, :2] - face[0, :2]) < 0) for face in faces}


def through_shards(pipe, root):
    pp.write_shards(pipe, root / "shards/s-%d.tar")
    return pp.webdataset(root / "shards/s-index.json")


PIPES = {
    "plain": lambda pipe, root: pipe,
    "sum": lambda pipe, root: pipe + coco(root / "more", NAMES),
    "mixture": lambda pipe, root: pp.mix([pipe, coco(root / "more", NAMES)]),
    "mosaic": lambda pipe, root: sum([pipe] * 7, pipe).mosaic(40),
    "cache": lambda pipe, root: pipe.transform(T.Resize(60)).cache(root / "cache"),
    "map": lambda pipe, root: pipe.map(dict).filter(bool),
    "shards": through_shards,
}
TRANSFORMS = {
    "horizontal": lambda: FLIP,
    "vertical": lambda: T.RandomVerticalFlip(1),
    "both": lambda: T.Compose([FLIP, T.RandomVerticalFlip(1)]),
    "at random": lambda: T.RandomApply([T.RandomHorizontalFlip(), T.RandomRotate90(), T.RandomVerticalFlip()], 0.9),
    "unfused": lambda: T.Compose([T.Lambda(torch.clone), FLIP]),
    "in a function": lambda: T.SampleLambda(lambda sample, _: FLIP(sample)),
    "scripted": lambda: torch.jit.script(T.RandomHorizontalFlip(1.0)),
}


@pytest.mark.parametrize("form", PIPES)
def test_the_pairs_go_with_the_samples(tmp_path, form):
    assert handedness(PIPES[form](yolo(tmp_path / "set"), tmp_path).transform(FLIP)) == {True}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_no_flip_leaves_a_face_mirrored(tmp_path, name):
    pipe = coco(tmp_path, NAMES)
    assert handedness(sum([pipe] * 15, pipe).transform(TRANSFORMS[name]())) == {True}


def test_other_libraries_flips_swap_them_too(tmp_path):
    A, v2 = (pytest.importorskip(name) for name in ("albumentations", "torchvision.transforms.v2"))
    pipe = sum([face := yolo(tmp_path)] * 31, face)
    chain = A.Compose([A.OneOf([A.HorizontalFlip(), A.Transpose()]), A.D4(), A.VerticalFlip(), A.RandomRotate90()])
    for transform in (chain, A.Compose([A.HorizontalFlip(p=1)]), A.HorizontalFlip(p=1), v2.RandomHorizontalFlip(1)):
        assert handedness(pipe.transform(transform)) == {True}


def test_a_flips_own_pairs_come_first(tmp_path):
    pipe = yolo(tmp_path)
    assert handedness(pipe.transform(T.RandomHorizontalFlip(1, []))) == {False}
    assert handedness(pipe.transform(T.RandomVerticalFlip(1, [(1, 2)]))) == {True}


def test_pairs_that_do_not_hold_for_every_object_end_the_job(tmp_path):
    pipes = [
        yolo(tmp_path / "a") + yolo(tmp_path / "b", "flip_idx: [1, 0, 2]"),
        yolo(tmp_path / "a") + yolo(tmp_path / "c", ""),
        coco(tmp_path / "d", NAMES, NAMES[::-1]),
        yolo(tmp_path / "a").map(lambda points: points[:, :2], field="keypoints"),
    ]
    for pipe in pipes:
        with pytest.raises(ValueError, match="keypoint_pairs="):
            list(pp.Loader(pipe.transform(FLIP), 2, num_workers=0, on_error="skip"))
        assert pipe.select("image", "boxes").transform(FLIP)[0]["boxes"].round().tolist()[0] == [2, 2, 38, 38]
    with pytest.raises(ValueError, match="flip_idx"):
        yolo(tmp_path / "e", "flip_idx: [0, 1]")


@pytest.mark.parametrize(
    "pair",
    ["left_eye right_eye", "LEye REye", "l_ear r_ear", "eye.L eye.R", "topLeft topRight", "left_leg_l right_leg_l"],
)
def test_left_and_right_are_found_in_names(pair):
    assert mirror_order(["tail", *pair.split(), "left_over"], 5) == [0, 2, 1, 3, 4]


def test_celebas_landmarks_are_paired(publish):
    publish("celeba")
    pipe = datasets.load("celeba")
    before, after = (form[0]["keypoints"][0, :, 1] for form in (pipe, pipe.transform(FLIP)))
    assert after.tolist() == before[[1, 0, 2, 4, 3]].tolist() != before.tolist()


def test_cocos_own_people_are_paired(real_data):
    (file,) = (real_data / "coco").rglob("*keypoints*.json")
    pipe = pp.coco(real_data / "coco", file).select("image", "keypoints")
    listed = T.RandomHorizontalFlip(1, [(left, left + 1) for left in range(1, 17, 2)])
    ours, expected = (torch.cat([one["keypoints"] for one in pipe.take(8).transform(flip)]) for flip in (FLIP, listed))
    assert ours.equal(expected) and ours.any()
