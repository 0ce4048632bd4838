import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.datasets.making import picture, under, write_tree, zipped

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PHOTO = picture(size=(40, 20))
ROW, BOX = "1 0.25 0.5 0.25 0.5\n", [5, 5, 15, 15]
NAMES = "names: [no, dog]\n"


def split(images, labels):
    return {f"{images}a.b.jpg": PHOTO, f"{labels}a.b.txt": ROW, f"{images}empty.JPG": PHOTO}


def both(images, labels, val="val"):
    """The training split has two images, and the other has one."""
    other = {images.format(val) + "v.jpg": PHOTO, labels.format(val) + "v.txt": ROW}
    return split(images.format("train"), labels.format("train")) | other


NESTED, APART = both("images/{}/", "labels/{}/"), both("{}/images/", "{}/labels/", "valid")
LAYOUTS = {
    "as written": NESTED | {"data.yaml": f"train: images/train\nval: [images/val]\ntest:\n{NAMES}"},
    "another machine's": NESTED | {"pets.yml": f"path: D:\\me\\\ntrain: images\\train\nval: /me/images/val\n{NAMES}"},
    "Ultralytics": NESTED | {"pets.yaml": "path: ../datasets/x\ntrain: images/train\nnames:\n  1: dog\n  0: no\n"},
    "Roboflow": APART | {"data.yaml": f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\n{NAMES}"},
    "a renamed split": APART | {"data.yaml": f"train: train\nval: val/images\n{NAMES}"},
    "no configuration": APART | {"classes.txt": "\ufeffno\r\ndog\r\n"},
    "labelImg": both("{}/", "{}/") | {"train/classes.txt": "no\ndog", "val/classes.txt": "no\ndog"},
    "lists": NESTED
    | {
        "data.yaml": f"train: train.txt\nval: val.txt\n{NAMES}",
        "train.txt": "./images/train/a.b.jpg\n./images/train/empty.JPG\n",
        "val.txt": "C:\\me\\images\\val\\v.jpg",
    },
    "Darknet": both("obj/", "obj/")
    | {
        "obj.data": "classes = 2\ntrain = data/train.txt\nvalid = data/test.txt\nnames = data/obj.names\n",
        "obj.names": "no\ndog\n",
        "train.txt": "data/obj/a.b.jpg\ndata/obj/empty.JPG\n",
        "test.txt": "data/obj/v.jpg\n",
    },
}


def objects(pipe):
    return [(sample["boxes"].tolist(), sample["labels"].tolist()) for sample in pipe]


def one(tmp_path, rows, config=NAMES, **options):
    write_tree(tmp_path, {"images/a.jpg": PHOTO, "labels/a.txt": rows, "data.yaml": config})
    return pp.yolo(tmp_path, **options)


@pytest.mark.parametrize("given", ["folder", "file", "zip"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_samples(tmp_path, layout, given):
    files = LAYOUTS[layout]
    path = write_tree(tmp_path / "set", files)
    if given == "file":
        path /= next((name for name in files if name.endswith(("ml", ".data"))), "")
    elif given == "zip":
        path = write_tree(tmp_path, {"set.zip": zipped(under("wrapper", files))}) / "set.zip"
    train, val = pp.yolo(path), pickle.loads(pickle.dumps(pp.yolo(path, split="valid")))
    assert (objects(train), objects(val)) == ([([BOX], [1]), ([], [])], [([BOX], [1])])
    assert train.categories == val.categories == ["no", "dog"]
    assert set(train[1]) == {"__key__", "image", "image_id", "boxes", "labels", "iscrowd", "area"}


@pytest.mark.parametrize("inner", ["train", "train/images"])
def test_one_splits_folder_has_the_datasets_names(tmp_path, inner):
    pipe = pp.yolo(write_tree(tmp_path, LAYOUTS["Roboflow"]) / inner)
    assert (objects(pipe)[0], pipe.categories) == (([BOX], [1]), ["no", "dog"])


def test_a_missing_split_is_never_taken_for_another(tmp_path):
    write_tree(tmp_path, split("images/", "labels/") | {"data.yaml": f"train: images\ntest: ../test/images\n{NAMES}"})
    with pytest.raises(FileNotFoundError, match=r"test images, '\.\./test/images', are not in"):
        pp.yolo(tmp_path, split="test")
    with pytest.raises(FileNotFoundError, match=r"no split 'trian'. Did you mean 'train'"):
        pp.yolo(tmp_path, split="trian")


def test_only_a_file_that_the_user_names_leads_out_of_its_folder(tmp_path):
    write_tree(
        tmp_path, under("far", NESTED) | {"cfg/data.yaml": f"path: {tmp_path}/far\ntrain: images/train\n{NAMES}"}
    )
    assert len(pp.yolo(tmp_path / "cfg/data.yaml")) == 2
    with pytest.raises(FileNotFoundError, match=r"give pp\.yolo that file itself"):
        pp.yolo(tmp_path / "cfg")


@pytest.mark.parametrize(
    "rows", ["\ufeff\r\n1.0\t.25  0.5 2.5e-1 0.5 \r\n\r\n", "1 0,25 0,5 0,25 0,5", "1 0.25 0.5 0.25 0.5 0.93"]
)
def test_a_row_reads_the_same_however_it_was_written(tmp_path, rows):
    assert objects(one(tmp_path, rows)) == [([BOX], [1])]


def test_boxes_and_outlines_may_be_mixed(tmp_path):
    sample = one(tmp_path, ROW + "0 0.5 0.25 1.001 0.25 1.001 0.5 0.5 0.5")[0]
    expected = torch.zeros(2, 20, 40, dtype=torch.uint8)
    expected[1, 5:10, 20:] = 1
    assert (sample["boxes"].tolist(), sample["masks"].tolist()) == ([BOX, [20, 5, 40, 10]], expected.tolist())
    assert sample["area"].tolist() == pytest.approx([100, 100.2])


@pytest.mark.parametrize(("each", "points"), [(3, "0.25 0.5 2 0.9 0.9 0"), (2, "0.25 0.5 0 0")])
def test_keypoints_are_in_pixels_and_move_with_the_image(tmp_path, each, points):
    pipe = one(tmp_path, f"{ROW.strip()} {points}\n{ROW}", f"{NAMES}kpt_shape: [2, {each}]")
    assert pipe[0]["keypoints"].tolist() == [[[10, 10, 2], [0, 0, 0]], [[0, 0, 0]] * 2]
    assert pipe.transform(T.Resize((40, 80)))[0]["keypoints"][0, 0].tolist() == [20, 20, 2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", "the class is 2, not a whole number from 0 to 1"),
        ("dog 0.5 0.5 0.1 0.1", "'dog' is not a number"),
        ("1 0.5 nan 0.1 0.1", "'nan' is not a number"),
        ("1 20 10 4 4", "4 is not a fraction"),
        ("1 0.5 0.5 -0.1 0.1", ".*neither can be negative"),
        ("1 0.5 0.5 0.1", "it has 4 number"),
        ("1 0.5 0.5 0.1 0.1 0.5 0.5 2 0.5 0.5 2", ".*give kpt_shape"),
    ],
)
def test_a_bad_row_is_named_with_the_cause(tmp_path, row, message):
    with pytest.raises(ValueError, match=rf"a\.txt, line 2: {message}"):
        one(tmp_path, ROW + row)


@pytest.mark.parametrize(
    ("config", "message"),
    [("names: [a", "not valid YAML"), ("names: {x: a}", "`names` has 'x'"), (NAMES + "kpt_shape: [2, 4]", "kpt_shape")],
)
def test_a_bad_configuration_is_named_with_the_cause(tmp_path, config, message):
    with pytest.raises(ValueError, match=rf"data\.yaml.*{message}"):
        one(tmp_path, ROW, config)


def test_a_label_file_whose_image_was_removed_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match=r"1 label file.* such as .*lost.txt"):
        pp.yolo(write_tree(tmp_path, split("images/", "labels/") | {"labels/lost.txt": ROW}))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (split("images/", "notes/"), r"notes/a\.b\.txt is not read as a label file"),
        ({"train/a.jpg": PHOTO}, "none of the 1 images .* has a label file"),
        (split("test/images/", "test/txt/"), "is not read as a label file"),
        (split("images/day/", "labels/day/") | split("images/night/", "new/night/"), "new/night/.* is not read"),
        (split("images/", "labels/") | {"labels/sub/empty.txt": ROW}, "the name and the subfolder of its image"),
        (split("", "") | {"a.b.png": PHOTO}, "share one label file"),
        (split("", "") | {"empty.txt": "0" + ROW[1:], "classes.txt": "dog\nDog"}, "'dog' and 'Dog'"),
    ],
)
def test_what_would_lose_or_mislabel_objects_is_refused(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        pp.yolo(write_tree(tmp_path, files))


def test_a_test_set_and_a_folder_of_backgrounds_need_no_labels(tmp_path):
    write_tree(tmp_path, NESTED | {"images/train/sky/b.jpg": PHOTO, "images/test/c.jpg": PHOTO})
    assert objects(pp.yolo(tmp_path))[2] == ([], [])
    with pytest.warns(UserWarning, match="none has objects"):
        assert objects(pp.yolo(tmp_path, split="test")) == [([], [])]


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("images/train", "images/night"),
        ("images/train", "images/val2017"),
        ("images/train", "night/images/val"),
        ("images/train", "images/test"),
        ("images/train", "fold1.txt"),
        ("/data/day/images/train", "/data/night/images/val"),
        ("day/images", "night/images"),
    ],
)
def test_a_folder_that_is_missing_is_not_replaced_by_one_like_it(tmp_path, train, val):
    write_tree(tmp_path, NESTED | {"data.yaml": f"train: {train}\nval: {val}\n{NAMES}"})
    with pytest.raises(FileNotFoundError, match=val):
        pp.yolo(tmp_path / "data.yaml", split="val")


@pytest.mark.parametrize("top", ["Pets-3/", "/content/pets/", "../", "./data/"])
def test_folders_that_all_splits_start_with_may_be_gone(tmp_path, top):
    config = f"test: ../test/images\ntrain: {top}train/images\nval: {top}valid/images\n{NAMES}"
    assert len(pp.yolo(write_tree(tmp_path, APART | {"data.yaml": config}), split="val")) == 1


def test_labels_follow_a_photo_upright_and_a_bad_image_costs_only_itself(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    write_tree(tmp_path, {"a.jpg": picture(size=(20, 40), exif=exif), "a.txt": ROW, "b.jpg": "?", "b.txt": ROW})
    loader = pp.Loader(pp.yolo(tmp_path).transform(T.Resize((20, 40))), 2, on_error="skip", num_workers=0)
    assert [boxes.tolist() for batch in loader for boxes in batch["boxes"]] == [[BOX]]
    assert pp.yolo(tmp_path).categories == ["0", "1"]


def test_many_labels_are_read_again_only_when_a_file_changes(tmp_path, monkeypatch):
    root = write_tree(tmp_path / "set", {f"{n:03}.jpg": PHOTO for n in range(300)} | {"000.txt": ROW})
    pp.yolo(root)
    with monkeypatch.context() as patch:
        patch.setattr("pixelpipe.readers.yolo._parse", None)
        assert pp.yolo(root)[0]["boxes"].tolist() == [BOX]
    write_tree(root, {"000.txt": "0" + ROW[1:]})
    assert pp.yolo(root)[0]["labels"].tolist() == [0]
    write_tree(root, {"000.jpg": picture(size=(80, 40))})
    assert pp.yolo(root)[0]["boxes"].tolist() == [[10, 10, 30, 30]]


@pytest.mark.parametrize(
    ("name", "chosen", "folder"),
    [
        ("crops", "train", "train"),
        ("crops/data.yaml", "val", "valid"),
        ("flowers/data.yaml", "train", "train"),
        ("flowers", "val", "valid"),
        ("darknet", None, "obj_train_data"),
    ],
)
def test_real_exports_have_the_boxes_of_a_plain_reader(real_data, name, chosen, folder):
    photos = sorted((real_data / "yolo" / name.partition("/")[0] / folder).rglob("*.jpg"))
    pipe = pp.yolo(real_data / "yolo" / name, split=chosen)
    for sample, photo in zip(pipe, photos, strict=True):
        labels = photo.with_suffix(".txt").as_posix().replace("/images/", "/labels/")
        rows = [np.array(line.split(), float) for line in photo.joinpath(labels).read_text().splitlines()]
        points = [row[1:].reshape(-1, 2) if len(row) > 5 else row[1:3] + np.outer([-0.5, 0.5], row[3:]) for row in rows]
        with Image.open(photo) as image:
            boxes = np.array([[*one.min(0), *one.max(0)] for one in points]).clip(0, 1) * (image.size * 2)
        assert sample["boxes"].tolist() == boxes.astype(np.float32).tolist()
        assert sample["labels"].tolist() == [row[0] for row in rows]
