"""What the numbers in a YOLO row mean, and what its class is called, where a set's files leave room for doubt."""

import json

import numpy as np
import pytest

import pixelpipe as pp
from tests.datasets.making import picture, write_tree

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PHOTO, ROW = picture(size=(40, 20)), "0 0.25 0.5 0.25 0.5"


def dataset(root, rows, **more):
    """An image for each three rows."""
    texts = [" ".join(["0", *(f"{value:.6g}" for value in row)]) for row in rows]
    labels = {f"labels/{at:02}.txt": "\n".join(texts[at : at + 3]) for at in range(0, len(rows), 3)}
    images = {name.replace("labels", "images").replace("txt", "jpg"): PHOTO for name in labels}
    return write_tree(root, labels | images | more)


def boxes(rng, low, high):
    sizes = rng.uniform(low, high, (30, 2))
    return np.hstack([rng.uniform(sizes / 2, 1 - sizes / 2), sizes])


def inside(rng, box, count):
    return box[:2] + rng.uniform(-0.45, 0.45, (count, 2)) * box[2:]


def around(rng, box, count):
    angles = rng.uniform(0, 7) + np.arange(count) * 2 * np.pi / count
    return box[:2] + np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.35, 0.5, (count, 1)) * box[2:]


def corners(box):
    return np.r_[box[:2] - box[2:4] / 2, box[:2] + box[2:4] / 2] * [40, 20, 40, 20]


def read(pipe):
    return np.vstack([sample["boxes"] for sample in pipe])


SIZES = pytest.mark.parametrize("sizes", [(0.03, 0.1), (0.1, 0.5), (0.6, 0.9)], ids=["small", "medium", "large"])


@SIZES
@pytest.mark.parametrize(("count", "each"), [(2, 2), (5, 2), (17, 2), (4, 3), (17, 3)])
def test_keypoints_are_never_read_as_an_outline(tmp_path, sizes, count, each):
    rng = np.random.default_rng(count)
    made = boxes(rng, *sizes)
    points = [np.c_[inside(rng, box, count), rng.integers(0, 2, count)][:, :each] for box in made]
    dataset(tmp_path, [[*box, *own.ravel()] for box, own in zip(made, points, strict=True)])
    with pytest.raises(ValueError, match=rf"00\.txt, line 1: .*kpt_shape=\({count}, {each}\)"):
        pp.yolo(tmp_path)
    pipe = pp.yolo(tmp_path, kpt_shape=(count, each))
    assert read(pipe) == pytest.approx(np.array(list(map(corners, made))), abs=1e-3)
    assert pipe[0]["keypoints"].shape == (3, count, 3)


@SIZES
@pytest.mark.parametrize("count", [3, 4, 5, 8, 40])
def test_outlines_that_all_have_as_many_corners_are_read(tmp_path, sizes, count):
    rng = np.random.default_rng(count)
    outlines = [around(rng, box, count) for box in boxes(rng, *sizes)]
    expected = np.array([[*one.min(0), *one.max(0)] for one in outlines]) * [40, 20, 40, 20]
    assert read(pp.yolo(dataset(tmp_path, [one.ravel() for one in outlines]))) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "after",
    [
        [[89.6], [32.5], [141.2]],
        [[90], [45], [0]],
        [[1.2], [0.3], [-0.7]],
        [[3], [3], [5]],
        [[0.9, 1], [0.8, 1], [0.7, 1]],
        [[0.9, 1], [0.8, 2], [0.7, 3]],
        [[1, 0.9], [1, 0.8], [1, 0.7]],
        [[45.5, 0.9], [0, 0.8], [12, 0.7]],
    ],
    ids=str,
)
def test_numbers_after_a_box_that_may_be_an_angle_or_a_corner_need_row_format(tmp_path, after):
    dataset(tmp_path, [[0.25, 0.5, 0.25, 0.5, *own] for own in after])
    with pytest.raises(ValueError, match=r"angle.* row_format='box'"):
        pp.yolo(tmp_path)
    assert read(pp.yolo(tmp_path, row_format="box")).tolist() == [[5, 5, 15, 15]] * 3


@pytest.mark.parametrize("after", [[0.9, 0.25, 1], [1, 2, 5], [812, 640, 977]], ids=str)
def test_a_confidence_or_a_tracks_id_after_a_box_is_ignored(tmp_path, after):
    pipe = pp.yolo(dataset(tmp_path, [[0.25, 0.5, 0.25, 0.5, own] for own in after]))
    assert read(pipe).tolist() == [[5, 5, 15, 15]] * 3


@pytest.mark.parametrize(
    ("after", "name"), [([0.9], "confidence"), ([0.9, 1], "confidence+id"), ([0.9, 4], "confidence+id")]
)
def test_numbers_after_an_outline_need_row_format(tmp_path, after, name):
    dataset(
        tmp_path,
        [[0.25, 0.25, 0.75, 0.25, 0.75, 0.5, 0.25, 0.75, *after], [0.25, 0.5, 0.25, 0.5, *after]][: 3 - len(after)],
    )
    with pytest.raises(ValueError, match="confidence") as caught:
        pp.yolo(tmp_path)
    assert f"row_format='outline+{name}'" in str(caught.value)
    assert read(pp.yolo(tmp_path, row_format=f"outline+{name}"))[0].tolist() == [10, 5, 30, 15]


def test_row_format_settles_an_outline_that_looks_like_a_box(tmp_path):
    dataset(tmp_path, [[0.5, 0.5, 0.25, 0.5, 0.75, 1]])
    with pytest.raises(ValueError, match="row_format='outline'"):
        pp.yolo(tmp_path)
    assert read(pp.yolo(tmp_path, row_format="outline")).tolist() == [[10, 10, 30, 20]]


def folders(root, lists, row=ROW):
    files = {f"{folder}/classes.txt": names.replace(" ", "\n") for folder, names in lists.items()}
    return write_tree(
        root, files | {f"{name}/a.{end}": data for name in lists for end, data in [("jpg", PHOTO), ("txt", row)]}
    )


def names(pipe):
    return [pipe.categories[sample["labels"][0]] for sample in pipe]


@pytest.mark.parametrize("lists", [("cat dog", "dog cat"), ("cat", "dog")])
def test_folders_that_number_their_classes_differently_are_joined_by_name(tmp_path, lists):
    days, splits = (
        folders(tmp_path / one, dict(zip((one, other), lists, strict=True)))
        for one, other in [("mon", "tue"), ("train", "val")]
    )
    for root, split in ((days, None), (splits, "val")):
        with pytest.raises(ValueError, match=r"classes\.txt.* categories="):
            pp.yolo(root, split=split)
    assert names(pp.yolo(days, categories=["ant", "cat", "dog"])) == ["cat", "dog"]
    assert names(pp.yolo(splits, split="val", categories=["cat", "dog"])) == ["dog"]
    with pytest.raises(ValueError, match=r"tue/a\.txt has the class 0"):
        pp.yolo(days, categories=["cat"])


def test_a_list_that_grew_names_all_the_classes(tmp_path):
    assert pp.yolo(folders(tmp_path, {"mon": "cat", "tue": "cat dog"})).categories == ["cat", "dog"]


def notes(*pairs):
    return json.dumps({"categories": [{"id": label, "name": name} for label, name in pairs]})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"classes.txt": "vest\nhat", "notes.json": notes((2, "vest"), ("0", "hat"))}, ["hat", "N/A", "vest"]),
        ({"notes.json": notes((0, "hat"), (1, "vest"))}, ["hat", "vest"]),
        ({"classes.txt": "vest\nhat", "notes.json": "[1]"}, ["vest", "hat"]),
        ({"classes.txt": "Hut\nWeste", "data.yaml": "names: [hat, vest]"}, ["hat", "vest"]),
        ({"coco.names": "vest\nhat", "data.yaml": "names: [hat, vest]"}, ["hat", "vest"]),
        ({"classes.txt": "vest\nhat", "notes.json": notes((0, "hat"), (1, "vest"))}, r"notes\.json"),
        ({"classes.txt": "vest\nhat", "data.yaml": "names: [hat, vest]"}, "'vest' is class 1 in one, and 0"),
        ({"classes.txt": "vest\nhat", "notes.json": notes((1, "vest"))[:-1]}, "not valid JSON"),
        ({"a.names": "vest\nhat", "b.names": "hat\nvest"}, r"a\.names"),
        ({"data.yaml": "nc: 3\nnames: [hat cap, vest]"}, "3 classes, but names 2"),
        ({"obj.data": "names = mine.names", "coco.names": "person"}, r"no file 'mine\.names'"),
    ],
)
def test_names_come_from_files_that_agree(tmp_path, files, expected):
    dataset(tmp_path, [[0.25, 0.5, 0.25, 0.5]], **files)
    if isinstance(expected, list):
        assert pp.yolo(tmp_path).categories == expected
    else:
        with pytest.raises(ValueError, match=rf"{expected}.* categories="):
            pp.yolo(tmp_path)
        assert names(pp.yolo(tmp_path, categories=["x", "y"])) == ["x"]
